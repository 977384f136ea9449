//! The `grete` program: the built-in jobs, and the commands that make and package others.

fn main() -> std::process::ExitCode {
    grete::App::builtin().main()
}
