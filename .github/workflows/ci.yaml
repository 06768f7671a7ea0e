name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: azure/setup-helm@v4
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: charts/check
      - uses: EmbarkStudios/cargo-deny-action@v2
        with: {command: check licenses bans sources}

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.30", "1.34"]
    env:
      HOLDFAST_TEST_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      # One scenario turns IPv6 off in a user namespace, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo test --workspace --locked
      - run: cargo test --workspace --locked --test load

  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        minors-back: [0, 1, 2]
    env:
      BACK: ${{ matrix.minors-back }}
      KUBEBUILDER_ASSETS: ${{ github.workspace }}/kubernetes
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Download the control plane
        run: |
          minor=$(curl -fsSL https://dl.k8s.io/release/stable.txt | cut -d. -f2)
          version=$(curl -fsSL "https://dl.k8s.io/release/stable-1.$((minor - BACK)).txt")
          for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
            curl -fsSL --create-dirs -o "$KUBEBUILDER_ASSETS/$program" "https://dl.k8s.io/release/$version/bin/linux/amd64/$program"
          done
          curl -fsSL https://github.com/etcd-io/etcd/releases/download/v3.5.16/etcd-v3.5.16-linux-amd64.tar.gz |
            tar --extract --gzip --strip-components 1 --directory "$KUBEBUILDER_ASSETS" etcd-v3.5.16-linux-amd64/etcd
          chmod +x "$KUBEBUILDER_ASSETS"/*
          echo "HOLDFAST_TEST_KUBERNETES=${version#v}" >> "$GITHUB_ENV"
      - run: cargo test --workspace --locked --test scenarios

  kubelet:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        # The tests of upgrades build the previous release from the history.
        with: {fetch-depth: 0}
      # The image has this toolchain under its full version, which is another name to rustup.
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: apt-get update && apt-get install -y --no-install-recommends python3-pip
      - run: tests/kubelet/run

  binary:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    env:
      TARGET: ${{ matrix.target }}
      RUSTFLAGS: ${{ startsWith(matrix.platform, 'linux') && '-C target-feature=+crt-static' || '' }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --release --locked --package holdfast --target "$TARGET"
      - name: Run the binary in its image
        if: startsWith(matrix.platform, 'linux')
        run: |
          install -D "target/$TARGET/release/holdfast" dist/holdfast
          docker build --target prebuilt --build-arg BINARY=dist/holdfast --tag holdfast .
          docker run --rm holdfast --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/holdfast

  # Needs the variable REGISTRY (an OCI registry's host and path), and the secrets REGISTRY_USER and
  # REGISTRY_PASSWORD.
  publish:
    if: github.ref_type == 'tag'
    needs: [lint, test, kubelet, binary]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-buildx-action@v3
      - uses: actions/download-artifact@v4
        with:
          pattern: "*-a??64"
          path: dist
      - name: Check the tag and the registry
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          helm show chart charts/holdfast | grep -Fx "version: ${GITHUB_REF_NAME#v}"
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
      - name: Make the packages
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          release/package dist packages "$REGISTRY/holdfast" \
            "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Publish the image
        run: |
          for arch in amd64 arm64; do install -D "dist/linux-$arch/holdfast" "dist/$arch/holdfast"; done
          docker buildx build --target prebuilt --platform linux/amd64,linux/arm64 --push \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" --tag "$REGISTRY/holdfast:${GITHUB_REF_NAME#v}" .
      - name: Publish the chart and the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm push packages/holdfast-*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes packages/*
