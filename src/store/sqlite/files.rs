//! Notices when a job's files are no longer those that it opened. SQLite itself would carry on.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use forbear_common::db::sqlite::beside;
use forbear_common::error::{Result, bail};

/// The endings that give the names of the job's own file, of its log, and of the log's index.
const ENDINGS: [&str; 3] = ["", "-wal", "-shm"];

/// The default watches nothing.
#[derive(Debug, Default)]
pub struct WatchedFiles {
    files: Vec<(PathBuf, Option<FileState>)>,
    is_unlocked: bool,
}

#[derive(Debug, PartialEq)]
struct FileState {
    id: Option<(u64, u64)>,
    modified: Option<SystemTime>,
}

impl WatchedFiles {
    /// For a run, whose results are lost if they go to a file that has lost its name.
    pub fn of_run(job: &Path) -> WatchedFiles {
        WatchedFiles::new(&ENDINGS, job, false)
    }

    /// For a reader that can take no lock, and so must not trust a file that has been written to.
    pub fn of_unlocked_reader(job: &Path) -> WatchedFiles {
        WatchedFiles::new(&["", "-wal"], job, true)
    }

    fn new(endings: &[&str], job: &Path, is_unlocked: bool) -> WatchedFiles {
        let mut watched = WatchedFiles { files: Vec::new(), is_unlocked };
        for path in endings.iter().map(|ending| beside(job, ending)) {
            let state = fs::metadata(&path).ok().map(|file| watched.state(&file));
            watched.files.push((path, state));
        }
        watched
    }

    fn state(&self, file: &Metadata) -> FileState {
        FileState { id: file_id(file), modified: file.modified().ok().filter(|_| self.is_unlocked) }
    }

    pub fn check(&self) -> Result<()> {
        for (path, opened) in &self.files {
            let current = match fs::metadata(path) {
                Ok(file) => Some(self.state(&file)),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
                Err(_) => continue,
            };
            let name = path.display();
            match current {
                _ if current == *opened => {}
                _ if self.is_unlocked => bail!("the job's file {name} changed while it was read; try again"),
                None => bail!("the job's file {name} was deleted or moved during the run"),
                Some(_) => bail!("the job's file {name} was replaced during the run"),
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
pub fn file_id(file: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;

    Some((file.dev(), file.ino()))
}

/// Windows lets nobody delete or rename a file that SQLite has open.
#[cfg(not(unix))]
pub fn file_id(_: &Metadata) -> Option<(u64, u64)> {
    None
}
