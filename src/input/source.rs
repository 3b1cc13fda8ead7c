//! Where each input is read from, and the key and fingerprint by which a job knows it again.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use aws_lc_rs::digest::{Context as Hash, SHA256};
use forbear_common::digest;
use forbear_common::error::{Context, Result, bail};

use super::address;
use super::bytes::READ_BUFFER_BYTES;
use super::spool::ItemSpool;
use super::spool_feed::SpoolFeed;
use crate::model::redact::{mask_by_name, mask_malformed};
use crate::model::{Input, Layout, SEARCHES_KEY};

// An input's key begins with one of these. Jobs store the keys.
const ARGUMENTS_KEY: &str = "arguments:";
const SITEMAPS_KEY: &str = "sitemaps:";
const STREAM_KEY: &str = "stream:";
const ITEMS_KEY: &str = "items:";
const ADDED_KEY: &str = "added:";
const ADDED_LIVE_KEY: &str = "added-live:";
const FILE_KEY: &str = "file:";

/// An input, and where to read it.
#[derive(Clone, Debug)]
pub struct InputSource {
    pub input: Input,
    pub location: InputLocation,
}

#[derive(Clone, Debug)]
pub enum InputLocation {
    Arguments {
        urls: Vec<String>,
        kind: ArgumentKind,
    },
    File(PathBuf),
    Spool(ItemSpool),
    /// A stream of a library caller's items.
    SpoolFeed(SpoolFeed),
    /// Standard input, or a pipe with a path. It can be read only once.
    Stream(Option<PathBuf>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Url,
    Sitemap,
    Query,
}

/// How a job tells its files apart, and knows that one has changed.
#[derive(Debug, PartialEq, Eq)]
pub enum InputBase {
    /// By a file's size, date and path. The path is relative to this folder, the job's, so that the
    /// job and its files can move together.
    Folder(PathBuf),
    /// By a file's name and contents, since each worker may have a copy somewhere else, or none.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Anywhere,
}

impl InputSource {
    pub fn urls(urls: Vec<String>) -> InputSource {
        InputSource::new(ARGUMENTS_KEY, None, InputLocation::Arguments { urls, kind: ArgumentKind::Url })
    }

    pub fn sitemaps(urls: Vec<String>) -> InputSource {
        InputSource::new(SITEMAPS_KEY, None, InputLocation::Arguments { urls, kind: ArgumentKind::Sitemap })
    }

    pub fn searches(queries: Vec<String>) -> InputSource {
        InputSource::new(
            SEARCHES_KEY,
            None,
            InputLocation::Arguments { urls: queries, kind: ArgumentKind::Query },
        )
    }

    /// A library caller's items. They have a fingerprint, so the job mirrors them as it does a file.
    pub fn spool(spool: ItemSpool) -> InputSource {
        let mut source = InputSource::new(ITEMS_KEY, Some("items"), InputLocation::Spool(spool.clone()));
        source.input.fingerprint = Some(spool.fingerprint);
        source
    }

    /// Items that a library caller adds. Like the rows of a command line, they never remove an item.
    pub fn added(spool: ItemSpool) -> InputSource {
        InputSource::new(ADDED_KEY, Some("added items"), InputLocation::Spool(spool))
    }

    /// Items that a library caller adds during the run.
    pub fn added_live(feed: SpoolFeed) -> InputSource {
        InputSource::new(ADDED_LIVE_KEY, Some("items added during a run"), InputLocation::SpoolFeed(feed))
    }

    pub(super) fn file(
        path: &Path,
        name: &str,
        metadata: &Metadata,
        base: &InputBase,
    ) -> Result<InputSource> {
        let unreadable = || format!("cannot read {name}");
        File::open(path).context(unreadable)?;
        // Only the folder is resolved, so a link such as `latest.txt` stays one input when it is repointed.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file_name = Path::new(path.file_name().unwrap_or_default());
        let absolute = fs::canonicalize(folder).context(unreadable)?.join(file_name);
        let (known_as, fingerprint) = match base {
            InputBase::Folder(base) => {
                (absolute.strip_prefix(base).unwrap_or(&absolute), size_and_date(metadata))
            }
            InputBase::Anywhere => (file_name, hash_of(path).context(unreadable)?),
        };
        let key = format!("{FILE_KEY}{}", known_as.display());
        let mut source = InputSource::new(&key, Some(name), InputLocation::File(absolute));
        source.input.fingerprint = Some(fingerprint);
        Ok(source)
    }

    /// The file or the pipe at a path that the user gave.
    fn at_path(path: &Path, base: &InputBase) -> Result<InputSource> {
        let name = path.to_string_lossy();
        let hint =
            if address::begins_with_host(&name) { " (a URL begins with https:// or http://)" } else { "" };
        // With a colon, the name may be a mistyped URL with a password. An `@` alone is usual in a path.
        let mask = if name.contains(':') { mask_malformed } else { mask_by_name };
        let metadata = fs::metadata(path).context(|| format!("cannot read {}{hint}", mask(&name)))?;
        if metadata.is_dir() {
            bail!("{name} is a folder; name the lists in it");
        }
        if metadata.is_file() {
            return InputSource::file(path, &name, &metadata, base);
        }
        let location = InputLocation::Stream(Some(path.into()));
        Ok(InputSource::new(&format!("{STREAM_KEY}{name}"), Some(&name), location))
    }

    fn new(key: &str, name: Option<&str>, location: InputLocation) -> InputSource {
        let input = Input {
            key: key.to_owned(),
            name: name.map(Into::into),
            fingerprint: None,
            last_fingerprint: None,
            complete: false,
            layout: Layout::default(),
        };
        InputSource { input, location }
    }

    /// The input, as a message calls it.
    pub fn name(&self) -> &str {
        self.input.name.as_deref().unwrap_or("the command line")
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.location, InputLocation::Stream(_) | InputLocation::SpoolFeed(_))
    }
}

/// The inputs that command-line arguments name. A list that is named twice is one input.
pub fn named(arguments: &[OsString], base: &InputBase) -> Result<Vec<InputSource>> {
    let mut sources: Vec<InputSource> = Vec::new();
    for argument in arguments {
        let text = argument.to_string_lossy();
        let source = if text == "-" {
            InputSource::new(STREAM_KEY, Some("-"), InputLocation::Stream(None))
        } else if !text.contains("://") {
            InputSource::at_path(Path::new(argument), base)?
        } else if let Some(InputLocation::Arguments { urls, .. }) =
            sources.last_mut().map(|last| &mut last.location)
        {
            urls.push(text.into_owned());
            continue;
        } else {
            // URLs on either side of a file are inputs of their own, to keep their places in exports.
            let mut source = InputSource::urls(vec![text.to_string()]);
            source.input.key += &sources.len().to_string();
            source
        };
        match sources.iter().find(|earlier| earlier.input.key == source.input.key) {
            None => sources.push(source),
            Some(earlier) if earlier.input.fingerprint == source.input.fingerprint => {}
            Some(_) => {
                bail!("this job tells lists apart by file name, and {text} has another's name; rename one")
            }
        }
    }
    Ok(sources)
}

/// The paths of those of a job's inputs that are files.
pub fn files(known: &[Input], base: &InputBase) -> Vec<PathBuf> {
    known.iter().filter_map(|input| path_of(input, base)).collect()
}

pub(super) fn path_of(input: &Input, base: &InputBase) -> Option<PathBuf> {
    let known_as = input.key.strip_prefix(FILE_KEY)?;
    match base {
        InputBase::Folder(base) => Some(base.join(known_as)),
        InputBase::Anywhere => input.name.as_ref().map(PathBuf::from),
    }
}

fn size_and_date(metadata: &Metadata) -> String {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{} {}", metadata.len(), modified.unwrap_or_default().as_nanos())
}

fn hash_of(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
    let mut hash = Hash::new(&SHA256);
    while !file.fill_buf()?.is_empty() {
        hash.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok(digest::hex(hash.finish().as_ref()))
}
