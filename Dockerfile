# The default target compiles Holdfast, for amd64 or arm64, on a builder of either kind:
#
#   docker buildx build --platform linux/amd64,linux/arm64 -t IMAGE .
#
# `prebuilt` packs a static binary that you already have, and pulls nothing:
#
#   RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked -p holdfast --target x86_64-unknown-linux-gnu
#   buildah build --target prebuilt --build-arg BINARY=target/x86_64-unknown-linux-gnu/release/holdfast -t IMAGE .

FROM scratch AS runtime
LABEL org.opencontainers.image.title="Holdfast" org.opencontainers.image.licenses="Apache-2.0"
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
# Otherwise malloc keeps what the largest bodies took, in each thread's arena, which nearly doubles the peak.
ENV MALLOC_MMAP_THRESHOLD_=131072
EXPOSE 8443 8080
ENTRYPOINT ["/holdfast"]

FROM runtime AS prebuilt
ARG TARGETARCH
ARG BINARY=dist/${TARGETARCH}/holdfast
COPY --chmod=0555 ${BINARY} /holdfast

# Cross-compiling takes minutes where emulation would take an hour.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
RUN case "$TARGETARCH" in amd64) echo x86_64 ;; arm64) echo aarch64 ;; *) exit 1 ;; esac > /arch \
 && rustup target add "$(cat /arch)-unknown-linux-gnu" \
 && if [ "$(cat /arch)" != "$(uname -m)" ]; then \
      apt-get update \
      && apt-get install -y --no-install-recommends "gcc-$(tr _ - < /arch)-linux-gnu" "libc6-dev-$TARGETARCH-cross"; \
    fi
COPY . .
# With an explicit --target, the flags leave build scripts and procedural macros alone.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    target="$(cat /arch)-unknown-linux-gnu" \
 && if [ "$(cat /arch)" != "$(uname -m)" ]; then \
      export "CARGO_TARGET_$(echo "$target" | tr a-z- A-Z_)_LINKER=$(cat /arch)-linux-gnu-gcc"; \
    fi \
 && RUSTFLAGS="-C target-feature=+crt-static" \
    cargo build --release --locked --package holdfast --target "$target" \
 && mv "target/$target/release/holdfast" /holdfast \
 && rm -rf target

FROM runtime
COPY --from=build /holdfast /holdfast
