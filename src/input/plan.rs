//! Which inputs a run reads: those it is given, and the job's own files if any has changed.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::digest::{Context as Hash, SHA256};
use forbear_common::digest;
use forbear_common::error::{Context, Result, bail};

use super::{ItemSpool, address};
use crate::model::redact::{mask_by_name, mask_malformed};
use crate::model::{Input, Layout};

const ARGUMENTS: &str = "arguments:";
const SITEMAPS: &str = "sitemaps:";
const STREAM: &str = "stream:";
const ITEMS: &str = "items:";
const FILE: &str = "file:";

#[derive(Clone, Debug)]
pub enum Source {
    Urls(Vec<String>),
    Sitemaps(Vec<String>),
    File(PathBuf),
    Spool(ItemSpool),
    /// Standard input, or a pipe with a path. It can be read only once.
    Stream(Option<PathBuf>),
}

/// An input, and where to read it.
#[derive(Clone, Debug)]
pub struct InputSource {
    pub input: Input,
    pub source: Source,
}

#[derive(Debug, Default)]
pub struct ImportPlan {
    pub readings: Vec<InputSource>,
    /// Whether the queue may hold rows that a file has lost, so that nothing is sent before it is read.
    pub edited: bool,
    pub warnings: Vec<String>,
}

/// How a job tells its files apart, and knows that one has changed.
#[derive(Debug, PartialEq, Eq)]
pub enum InputBase {
    /// By its place relative to the job's folder, so that the two can move together,
    /// and by its size and date.
    Folder(PathBuf),
    /// By its name and its contents, since each worker may have a copy somewhere else, or none.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Anywhere,
}

/// The inputs that arguments name.
pub fn named(arguments: &[OsString], base: &InputBase) -> Result<Vec<InputSource>> {
    let mut readings: Vec<InputSource> = Vec::new();
    for argument in arguments {
        let (text, path) = (argument.to_string_lossy(), Path::new(argument));
        let reading = if text == "-" {
            InputSource::once(STREAM, Some("-"), Source::Stream(None))
        } else if text.contains("://") {
            if let Some(InputSource { source: Source::Urls(urls), .. }) = readings.last_mut() {
                urls.push(text.into_owned());
                continue;
            }
            // URLs on either side of a file are inputs of their own, to keep their places in exports.
            InputSource::once(
                &format!("{ARGUMENTS}{}", readings.len()),
                None,
                Source::Urls(vec![text.to_string()]),
            )
        } else {
            let hint = if address::begins_with_host(&text) {
                " (a URL begins with https:// or http://)"
            } else {
                ""
            };
            // A file's name may well have an `@`, but seldom a colon too.
            let mask = if text.contains(':') { mask_malformed } else { mask_by_name };
            let metadata = fs::metadata(path).context(|| format!("cannot read {}{hint}", mask(&text)))?;
            match () {
                () if metadata.is_dir() => bail!("{text} is a folder; name the lists in it"),
                () if metadata.is_file() => InputSource::file(path, &text, &metadata, base)?,
                () => InputSource::once(
                    &format!("{STREAM}{text}"),
                    Some(&text),
                    Source::Stream(Some(path.into())),
                ),
            }
        };
        match readings.iter().find(|earlier| earlier.input.key == reading.input.key) {
            None => readings.push(reading),
            Some(earlier) if earlier.input.fingerprint == reading.input.fingerprint => {}
            Some(_) => {
                bail!("this job knows a list by its file name, which {text} shares with another; rename one")
            }
        }
    }
    Ok(readings)
}

impl InputSource {
    pub fn urls(urls: Vec<String>) -> InputSource {
        InputSource::once(ARGUMENTS, None, Source::Urls(urls))
    }

    pub fn sitemaps(urls: Vec<String>) -> InputSource {
        InputSource::once(SITEMAPS, None, Source::Sitemaps(urls))
    }

    /// A library caller's items, which the job mirrors as it does a file.
    pub fn spool(spool: ItemSpool) -> InputSource {
        let fingerprint = Some(spool.fingerprint.clone());
        let InputSource { input, source } = InputSource::once(ITEMS, Some("items"), Source::Spool(spool));
        InputSource { input: Input { fingerprint, ..input }, source }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stream(_))
    }

    /// A file is read as it was before, but for what is said anew. Any change counts as an edit.
    fn recall_layout(&mut self, known: &[Input]) {
        let Input { key, layout, fingerprint: Some(fingerprint), .. } = &mut self.input else { return };
        if let Some(last) = known.iter().find(|input| input.key == *key) {
            *layout = layout.over(&last.layout);
        }
        if *layout != Layout::default() {
            fingerprint.push_str(&serde_json::to_string(layout).unwrap_or_default());
        }
    }

    fn once(key: &str, name: Option<&str>, source: Source) -> InputSource {
        InputSource {
            input: Input {
                key: key.to_owned(),
                name: name.map(Into::into),
                fingerprint: None,
                opened_as: None,
                complete: false,
                layout: Layout::default(),
            },
            source,
        }
    }

    fn file(path: &Path, name: &str, metadata: &Metadata, base: &InputBase) -> Result<InputSource> {
        // The folder is resolved and the name is not, so a link such as `latest.txt` stays one input.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let whole = fs::File::open(path)
            .and_then(|_| fs::canonicalize(folder))
            .context(|| format!("cannot read {name}"))?;
        let whole = whole.join(path.file_name().unwrap_or_default());
        let (place, fingerprint) = match base {
            InputBase::Folder(base) => {
                let modified = metadata
                    .modified()
                    .ok()
                    .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
                (
                    whole.strip_prefix(base).unwrap_or(&whole),
                    format!("{} {}", metadata.len(), modified.unwrap_or_default().as_nanos()),
                )
            }
            InputBase::Anywhere => (
                Path::new(path.file_name().unwrap_or_default()),
                hash_of(path).context(|| format!("cannot read {name}"))?,
            ),
        };
        let input = Input {
            key: format!("{FILE}{}", place.display()),
            name: Some(name.to_owned()),
            fingerprint: Some(fingerprint),
            opened_as: None,
            complete: false,
            layout: Layout::default(),
        };
        Ok(InputSource { input, source: Source::File(whole) })
    }
}

fn hash_of(path: &Path) -> io::Result<String> {
    let (mut file, mut hash) = (BufReader::with_capacity(1 << 16, fs::File::open(path)?), Hash::new(&SHA256));
    while !file.fill_buf()?.is_empty() {
        hash.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok(digest::hex(hash.finish().as_ref()))
}

/// The name of a given list that looks unrelated to those that the job has.
pub fn first_new_list<'a>(given: &'a [InputSource], known: &[Input]) -> Option<&'a str> {
    let repeats_all = known.iter().all(|input| given.iter().any(|reading| reading.input.key == input.key));
    let mut new = given.iter().filter(|reading| known.iter().all(|input| input.key != reading.input.key));
    new.find_map(|reading| reading.input.name.as_deref()).filter(|_| !repeats_all)
}

impl ImportPlan {
    pub fn new(given: Vec<InputSource>, known: &[Input], base: &InputBase) -> Result<ImportPlan> {
        let mut plan = ImportPlan::default();
        for input in known.iter().filter(|input| given.iter().all(|reading| reading.input.key != input.key)) {
            let Some(path) = path_of(input, base) else { continue };
            let name = input.name.as_deref().unwrap_or_default();
            match fs::metadata(&path) {
                Ok(metadata) if *base == InputBase::Anywhere && metadata.is_file() => {
                    // An old copy, or another list of that name, must not replace the rows unasked.
                    let reading = InputSource::file(&path, name, &metadata, base)?;
                    let both = input.opened_as.as_deref().zip(reading.input.fingerprint.as_deref());
                    if both.is_some_and(|(last, now)| last.starts_with(now)) {
                        plan.readings.push(reading);
                    } else {
                        plan.warnings.push(format!(
                            "{name} differs from the job's list and is ignored; to take it in, \
                             name it: `forbear run {name}`"
                        ));
                    }
                }
                _ if *base == InputBase::Anywhere => {}
                Ok(metadata) => plan.readings.push(InputSource::file(&path, name, &metadata, base)?),
                Err(error) => plan
                    .warnings
                    .push(format!("cannot read {name} ({error}), so the job keeps the rows that it had")),
            }
        }
        plan.readings.extend(given);
        plan.readings.iter_mut().for_each(|reading| reading.recall_layout(known));

        let is_file = |reading: &InputSource| reading.input.fingerprint.is_some();
        let last_time = |reading: &InputSource| known.iter().find(|input| input.key == reading.input.key);
        let files = || plan.readings.iter().filter(|reading| is_file(reading));
        plan.edited = files()
            .any(|file| last_time(file).is_some_and(|last| last.fingerprint != file.input.fingerprint));
        // A row can move between files or stand in two, so they are read all together or not at all.
        if !plan.edited && files().all(|file| last_time(file).is_some_and(|last| last.complete)) {
            plan.readings.retain(|reading| !is_file(reading));
        }
        Ok(plan)
    }
}

/// Where the files among a job's inputs are.
pub fn files(known: &[Input], base: &InputBase) -> Vec<PathBuf> {
    known.iter().filter_map(|input| path_of(input, base)).collect()
}

fn path_of(input: &Input, base: &InputBase) -> Option<PathBuf> {
    let place = input.key.strip_prefix(FILE)?;
    match base {
        InputBase::Folder(base) => Some(base.join(place)),
        InputBase::Anywhere => input.name.as_ref().map(PathBuf::from),
    }
}
