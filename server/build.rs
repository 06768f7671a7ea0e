//! Makes the static release binary smaller, by packing its relocations and merging functions that are the same.

use std::env;
use std::process::Command;

/// A static binary relocates itself. With an older glibc it would pass over packed relocations, and crash.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let lists = |name: &str, wanted: &str| {
        env::var(name).is_ok_and(|list| list.split(',').any(|item| item == wanted))
    };
    let is_static_glibc = lists("CARGO_CFG_TARGET_OS", "linux")
        && lists("CARGO_CFG_TARGET_ENV", "gnu")
        && lists("CARGO_CFG_TARGET_FEATURE", "crt-static");
    if is_static_glibc && glibc_of_the_target().is_some_and(|version| version >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // Only this target is linked by Rust's own lld, which has that option.
    if is_static_glibc && lists("CARGO_CFG_TARGET_ARCH", "x86_64") && env::var_os("RUSTC_LINKER").is_none() {
        println!("cargo::rustc-link-arg-bins=-Wl,--icf=all");
    }
}

/// From the headers of the linker that Cargo is told to use, or else of this machine's compiler.
fn glibc_of_the_target() -> Option<(u32, u32)> {
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    let output = Command::new(compiler)
        .args(["-E", "-dM", "-include", "features.h", "-x", "c", "/dev/null"])
        .output()
        .ok()?;
    let macros = String::from_utf8(output.stdout).ok()?;
    let number =
        |definition: &str| macros.lines().find_map(|line| line.strip_prefix(definition)?.parse().ok());
    number("#define __GLIBC__ ").zip(number("#define __GLIBC_MINOR__ "))
}
