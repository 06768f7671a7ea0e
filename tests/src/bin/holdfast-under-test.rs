//! The `holdfast` binary again: Cargo keeps a binary fresh only for the tests of its own package.

fn main() -> std::process::ExitCode {
    holdfast::main()
}
