//! The folder that `files` writes to. It is replaced whole, or not at all, unless it is a git repository.
//!
//! Only files that an earlier export wrote are ever deleted.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Component, Path, PathBuf};

use forbear_common::error::{Context, Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::output::file::draft::Draft;

pub const INDEX: &str = "index.jsonl";
/// A file manager leaves these in a folder that it has shown. They are deleted with the export.
pub const FILE_MANAGER_FILES: [&str; 2] = [".DS_Store", "Thumbs.db"];

pub struct OutputFolder {
    draft: Draft,
    target: PathBuf,
}

/// The files that a line of an index names. The required keys tell our index from someone else's.
#[derive(Deserialize)]
struct IndexedFiles {
    // Naming the function makes the key required, though it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    file: Option<String>,
    screenshot: Option<String>,
    #[serde(rename = "next_action")]
    _next_action: IgnoredAny,
    #[serde(rename = "history")]
    _history: IgnoredAny,
}

impl OutputFolder {
    pub fn open(path: &Path) -> Result<OutputFolder> {
        if path == Path::new("-") {
            bail!("--format files needs a folder: give -o DIR/");
        }
        let failed = || format!("cannot write {}", path.display());
        // This drops a closing slash, which would hide a file that has the same name.
        let path: PathBuf = path.components().collect();
        let target = fs::canonicalize(&path).or_else(|_| std::path::absolute(&path)).context(failed)?;
        if fs::canonicalize(".").is_ok_and(|working| working == target) {
            bail!("an export cannot replace the working folder; name a new one, such as pages/");
        }
        check_replaceable(&target)?;
        #[cfg(unix)]
        if is_mounted(&target, target.parent().unwrap_or(&target)) {
            bail!(
                "{} is a mounted volume, which cannot be replaced; name a folder inside it",
                path.display()
            );
        }
        let draft = Draft::beside(&target).context(failed)?;
        fs::create_dir(draft.path()).context(failed)?;
        Ok(OutputFolder { draft, target })
    }

    /// Where the files are written until [`OutputFolder::finish`].
    pub fn draft(&self) -> PathBuf {
        self.draft.path()
    }

    /// `files` is how many files were written to the draft.
    pub fn finish(self, files: usize) -> Result<()> {
        let OutputFolder { draft, target } = self;
        check_replaceable(&target)?;
        let replaced = draft.install(|new| {
            if count_files(new)? < files {
                return Err(io::ErrorKind::NotFound.into());
            }
            if git_entries(&target) == 0 {
                replace(new, &target)
            } else {
                refill(new, &target).map(|()| None)
            }
        });
        match replaced.context(|| format!("cannot write {}", target.display()))? {
            Some(left) => bail!("the export is written, but the earlier one is left in {}", left.display()),
            None => Ok(()),
        }
    }
}

/// Whether a name at the top of the folder is git's: `.git`, `.gitignore` and the like.
fn is_gits(entry: &fs::DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".git")
}

fn git_entries(folder: &Path) -> usize {
    fs::read_dir(folder).into_iter().flatten().flatten().filter(is_gits).count()
}

/// How many entries a folder has at any depth, apart from folders that have some, and from git's.
fn count_files(folder: &Path) -> io::Result<usize> {
    let (mut count, mut folders) = (0, vec![folder.to_owned()]);
    while let Some(next) = folders.pop() {
        for entry in fs::read_dir(&next)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                _ if next == folder && is_gits(&entry) => {}
                true if fs::read_dir(entry.path())?.next().is_some() => folders.push(entry.path()),
                _ => count += 1,
            }
        }
    }
    Ok(count)
}

/// Replaces the files and leaves the folder where it is, so that a crash cannot lose a repository in it. The
/// index lists every file at every moment, so the next export can finish what was cut short.
fn refill(new: &Path, target: &Path) -> io::Result<()> {
    remove_files(target)?;
    fs::rename(new.join(INDEX), target.join(INDEX))?;
    fs::read_dir(new)?
        .try_for_each(|entry| entry.and_then(|it| fs::rename(it.path(), target.join(it.file_name()))))
}

/// Returns where the earlier export is left, if it cannot be deleted.
fn replace(new: &Path, target: &Path) -> io::Result<Option<PathBuf>> {
    let Ok(earlier) = fs::metadata(target) else { return fs::rename(new, target).map(|()| None) };
    fs::set_permissions(new, earlier.permissions())?;
    exchange(new, target)?;
    // `new` now holds the earlier export. Any other file that has come into it must not go with the draft.
    let mut left = None;
    if remove_export(new).is_err() {
        let aside = left.insert(new.parent().unwrap_or(new).with_added_extension("earlier"));
        fs::rename(new, aside)?;
    }
    Ok(left)
}

#[cfg(unix)]
fn is_mounted(folder: &Path, parent: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let device = |path| fs::metadata(path).ok().map(|folder| folder.dev());
    device(folder).is_some_and(|own| Some(own) != device(parent))
}

fn check_replaceable(target: &Path) -> Result<()> {
    let shown = target.display();
    match fs::symlink_metadata(target) {
        Err(_) => Ok(()),
        Ok(existing) if !existing.is_dir() => bail!("{shown} is not a folder"),
        Ok(_) if holds_only_an_export(target).context(|| format!("cannot read {shown}"))? => Ok(()),
        Ok(_) => bail!("{shown} holds files that are not from an export; move them, or name a new folder"),
    }
}

fn holds_only_an_export(folder: &Path) -> io::Result<bool> {
    let mut exported = 0;
    let counted = visit_exported_files(folder, |_| {
        exported += 1;
        Ok(())
    });
    match counted {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => {
            Ok(false)
        }
        counted => counted.and_then(|()| Ok(exported == count_files(folder)?)),
    }
}

fn remove_export(folder: &Path) -> io::Result<()> {
    remove_files(folder)?;
    fs::remove_dir(folder)
}

/// Removes the exported files, and the folders that this leaves empty.
fn remove_files(folder: &Path) -> io::Result<()> {
    visit_exported_files(folder, |path| {
        fs::remove_file(&path)?;
        let _ = path.ancestors().skip(1).take_while(|inner| *inner != folder).try_for_each(fs::remove_dir);
        Ok(())
    })
}

/// Visits the plain files of a folder that its index lists, then a file manager's files, then the index.
fn visit_exported_files(folder: &Path, mut visit: impl FnMut(PathBuf) -> io::Result<()>) -> io::Result<()> {
    let plain_file = |name: &str| {
        // No part of the path may lead out of the folder, as `..` or a link would.
        let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let mut kinds = Path::new(name).ancestors().map(|part| fs::symlink_metadata(folder.join(part)));
        let is_plain =
            kinds.next()?.is_ok_and(|it| it.is_file()) && kinds.all(|it| it.is_ok_and(|it| it.is_dir()));
        (is_inside && is_plain && !name.starts_with(".git")).then(|| folder.join(name))
    };
    if let Some(index) = plain_file(INDEX) {
        let lines = serde_json::Deserializer::from_reader(BufReader::new(File::open(index)?));
        for line in lines.into_iter() {
            let IndexedFiles { file, screenshot, .. } = line?;
            for path in file.iter().chain(&screenshot).filter_map(|name| plain_file(name)) {
                visit(path)?;
            }
        }
    }
    FILE_MANAGER_FILES.into_iter().chain([INDEX]).filter_map(plain_file).try_for_each(visit)
}

/// Swaps two folders: in one step where the file system can, and otherwise in three.
fn exchange(draft: &Path, target: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, draft, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    let aside = draft.with_added_extension("old");
    fs::rename(target, &aside)?;
    if let Err(error) = fs::rename(draft, target) {
        return fs::rename(&aside, target).and(Err(error));
    }
    fs::rename(&aside, draft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_has_lost_a_file_is_not_put_in_place() {
        let parent = tempfile::tempdir().unwrap();
        let folder = OutputFolder::open(&parent.path().join("pages")).unwrap();
        fs::write(folder.draft().join(INDEX), "").unwrap();

        assert!(format!("{:#}", folder.finish(2).unwrap_err()).contains("deleted"));

        assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
    }
}
