//! Where an export goes. A file is replaced whole, or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use forbear_common::error::{Context, Result};
use tempfile::TempPath;

pub struct Destination {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file that is being written, its name, and the name that it will take.
    draft: Option<(File, TempPath, PathBuf)>,
}

impl Destination {
    /// `-` is standard output.
    pub fn open(path: &Path) -> Result<Destination> {
        Destination::try_open(path).context(|| format!("cannot write {}", path.display()))
    }

    fn try_open(path: &Path) -> io::Result<Destination> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(fs::Metadata::is_file) && is_database(path) {
            return Err(io::Error::other("it is a database, such as a job or a ledger"));
        }
        let (writer, draft): (Box<dyn Write + Send>, _) = if path == Path::new("-") {
            (Box::new(io::stdout()), None)
        } else if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // A device or a pipe must be written to, not replaced.
            (Box::new(File::create(path)?), None)
        } else {
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let folder = target.parent().unwrap_or(&target);
            let (file, name) = tempfile::Builder::new()
                .prefix(".forbear-")
                .make_in(folder, |name| File::create_new(name))?
                .into_parts();
            existing.map_or(Ok(()), |existing| file.set_permissions(existing.permissions()))?;
            (Box::new(file.try_clone()?), Some((file, name, target)))
        };
        Ok(Destination { writer: BufWriter::with_capacity(64 * 1024, writer), draft })
    }

    pub fn writer(&mut self) -> &mut impl Write {
        &mut self.writer
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush().context(|| "cannot write the export")?;
        let Some((file, name, target)) = self.draft else { return Ok(()) };
        let replaced = file.sync_all().and_then(|()| Ok(name.persist(&target)?));
        replaced.context(|| format!("cannot write {}", target.display()))
    }
}

fn is_database(path: &Path) -> bool {
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3\0"
}
