//! The child process that parses one PDF. It reads standard input, and writes JSON to standard output.

use std::io::{self, BufWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, ExitCode};
use std::sync::atomic::Ordering;
use std::{env, thread};

use pdf_extract::{Document, PlainTextOutput};

use super::{CAN_SERVE, PdfText, SUBCOMMAND};

/// Lets forbear read the text of PDFs, by starting this program again for each.
///
/// A bad file can crash or hang a PDF parser, so forbear runs one only in a process of its own. Call this
/// first in `main`, and return the exit code if there is one. In a program that does not, PDFs are
/// fetched and kept, but have no text and so meet no rule.
///
/// ```
/// use std::process::ExitCode;
///
/// fn main() -> ExitCode {
///     forbear::serve_pdf_if_asked().unwrap_or_else(|| {
///         // The program's own work.
///         ExitCode::SUCCESS
///     })
/// }
/// ```
#[must_use]
pub fn serve_if_asked() -> Option<ExitCode> {
    CAN_SERVE.store(true, Ordering::Relaxed);
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|first| first == SUBCOMMAND)?;
    let len = arguments.next()?.to_str()?.parse().ok()?;
    Some(serve(len).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn serve(len: u64) -> io::Result<()> {
    #[cfg(unix)]
    limit_this_process(len);
    let mut file = Vec::new();
    io::stdin().take(len).read_to_end(&mut file)?;
    thread::Builder::new().spawn(|| {
        // The input closes only when the parent has died, and a reader must not outlive its parent.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    })?;
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, &extract(&file))?;
    out.flush()
}

#[cfg(unix)]
fn limit_this_process(len: u64) {
    use rlimit::Resource;

    // These stop a PDF that makes the parser loop, or allocate without end.
    const BASE_MEMORY_BYTES: u64 = 1 << 30;
    const MEMORY_PER_FILE_BYTE: u64 = 4;
    const MAX_CPU_SECONDS: u64 = 30;
    let memory = len.saturating_mul(MEMORY_PER_FILE_BYTE).saturating_add(BASE_MEMORY_BYTES);
    for (resource, limit) in [(Resource::AS, memory), (Resource::CPU, MAX_CPU_SECONDS), (Resource::CORE, 0)] {
        // This fails where the limit is lower already, or where the system has no such limit.
        let _ = resource.set(limit, limit);
    }
}

fn extract(file: &[u8]) -> PdfText {
    let mut document = Document::load_mem(file).map_err(|_| "the PDF is damaged")?;
    // Many files are encrypted only to forbid printing or editing, and open with no password.
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| "the PDF needs a password")?;
    }
    let pages: Vec<_> = document.get_pages().into_keys().map(|number| page(&document, number)).collect();
    if pages.iter().flatten().all(String::is_empty) {
        let is_whole = !pages.is_empty() && pages.iter().all(Option::is_some);
        let why = if is_whole {
            "the PDF holds no text; it may be a scan"
        } else {
            "the PDF's pages cannot be read"
        };
        return Err(why.to_owned());
    }
    let unreadable = |number| format!("[Page {number} cannot be read.]");
    let pages = pages.into_iter().zip(1..).map(|(text, number)| text.unwrap_or_else(|| unreadable(number)));
    Ok(pages.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n")
}

/// The parser panics on fonts and operators that it does not know. That loses only this page.
fn page(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let read = || pdf_extract::output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(read)).ok()?.ok()?;
    text.retain(|c| !c.is_control() || c.is_whitespace());
    Some(text.trim().to_owned())
}
