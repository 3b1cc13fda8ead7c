fn main() -> std::process::ExitCode {
    forbear::cli::main()
}
