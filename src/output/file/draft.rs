//! Where an output is written until it is whole: a hidden folder beside its target.
//!
//! The folder holds the output and a lock file, which its writer keeps locked. A draft whose lock is free
//! was left by a process that was killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PREFIX: &str = ".forbear-draft-";
const OUTPUT: &str = "output";
const LOCK: &str = "forbear.lock";

/// The folders of this process's drafts. Holding the mutex keeps a signal from ending the process.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It is deleted when it is dropped.
pub struct Draft {
    folder: PathBuf,
    _lock: File,
}

impl Draft {
    /// Also deletes the abandoned drafts beside `target`.
    pub fn beside(target: &Path) -> io::Result<Draft> {
        let parent = target.parent().unwrap_or(target);
        if !parent.try_exists()? {
            return Err(io::Error::other("its folder does not exist"));
        }
        remove_abandoned(parent);
        let mut live = live();
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        // The file gets its name once it is locked, so that nobody can take this draft for an abandoned one.
        let unnamed = folder.path().join("unlocked");
        let lock = File::create_new(&unnamed)?;
        if lock.try_lock().is_ok() {
            fs::rename(unnamed, folder.path().join(LOCK))?;
        }
        let folder = folder.keep();
        live.push(folder.clone());
        Ok(Draft { folder, _lock: lock })
    }

    /// The path at which to create the file or the folder.
    pub fn path(&self) -> PathBuf {
        self.folder.join(OUTPUT)
    }

    /// Calls `install` to move the output from its path to the target. A signal waits for that.
    pub fn install<T>(&self, install: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let _live = live();
        install(&self.path()).map_err(name_deletion)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let mut live = live();
        remove(&self.folder);
        live.retain(|folder| *folder != self.folder);
    }
}

/// Says what it means when a path inside a draft is not found.
pub fn name_deletion(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("it was deleted or moved while it was being written"),
        _ => error,
    }
}

/// Deletes this process's drafts, which no destructor would do, and ends the process.
pub fn exit_without_drafts(code: i32) -> ! {
    let live = live();
    live.iter().for_each(|folder| remove(folder));
    std::process::exit(code)
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = File::options().write(true).open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            remove(&entry.path());
        }
    }
}

fn remove(folder: &Path) {
    // Another thread may still be adding files, until the output has another name.
    let discarded = folder.join("discarded");
    let _ = fs::rename(folder.join(OUTPUT), &discarded);
    // The lock file goes last, so that the next export can finish a removal that is cut short.
    let _ = fs::remove_dir_all(discarded);
    let _ = fs::remove_dir_all(folder);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_drafts_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let running = Draft::beside(&at("a.jsonl")).unwrap();
        fs::write(running.path(), "").unwrap();
        for name in [".forbear-draft-killed/output", ".forbear-draft-notes"] {
            fs::create_dir_all(at(name)).unwrap();
        }
        let kept = [at(".forbear-config"), at(".forbear-draft-1.txt"), at(".forbear-draft-notes/output")];
        for path in kept.iter().chain([&at(".forbear-draft-killed").join(LOCK)]) {
            fs::write(path, "").unwrap();
        }

        drop(Draft::beside(&at("b.jsonl")).unwrap());

        assert!(running.path().exists() && kept.iter().all(|path| path.exists()));
        drop(running);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), kept.len());
    }
}
