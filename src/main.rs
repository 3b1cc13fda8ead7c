//! The `forbear` command. It also starts itself as a child process, to read PDFs.

fn main() -> std::process::ExitCode {
    forbear::serve_pdf_if_asked().unwrap_or_else(forbear::cli::main)
}
