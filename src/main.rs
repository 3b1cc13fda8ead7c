/// Most of what one thread allocates here another frees, which costs the system's allocator a tenth of a run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    forbear::serve_pdf_if_asked().unwrap_or_else(forbear::cli::main)
}
