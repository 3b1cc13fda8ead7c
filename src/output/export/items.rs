//! `export --items`: the objects in a job's JSON documents, one per line, as their servers wrote them.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use forbear_common::error::{Context, Result, bail};
use forbear_content::{BodySource, JsonDocument, JsonNode, JsonPath};
use serde_json::json;
use url::Url;

use super::{CANNOT_WRITE, Export, ExportCursor, ExportFormat, OutputFile};
use crate::discover::paginate::objects;
use crate::output::content::{ContentForm, DAMAGED, LoadedDocument};
use crate::output::record::PendingRecord;
use crate::output::status::JobStatus;
use crate::output::{Count, JobView, Printable};
use crate::settings::PaginatedSites;
use crate::validate::with_source;

const UNCLEAR_LIST: &str =
    "it is not clear which list in the body holds the objects; name it, as in --items '$.results'";
/// Bounds the warnings that each name a document whose objects are missing.
const MAX_UNREADABLE_NAMED: usize = 10;

/// The paths to the objects and to each one's key. A path that is not given comes from the `[[site]]`.
#[derive(Debug)]
pub struct ObjectExport {
    pub path: Option<JsonPath>,
    pub key: Option<JsonPath>,
    pub sites: PaginatedSites,
}

/// What the export has seen so far.
#[derive(Default)]
struct ObjectLog {
    /// The hashes of the keys, so that a long key takes no more memory than a short one.
    keys: HashSet<[u8; 16]>,
    has_matched: bool,
    keyless: u64,
    /// The documents that were not of the kind asked for.
    skipped: u64,
    first_skipped: Option<String>,
    /// The JSON documents whose objects could not be taken out, and what is wrong with the first few.
    unreadable: u64,
    first_unreadable: Vec<String>,
}

/// Why a document gives no objects.
enum Skip {
    OtherKind(String),
    Unreadable(String),
}

impl ObjectExport {
    /// Returns warnings about what the output may lack.
    pub async fn write(&self, export: &Export, view: &JobView<'_>, path: &Path) -> Result<Vec<String>> {
        if export.format != ExportFormat::Jsonl {
            bail!("--items writes JSON Lines; end the name in .jsonl");
        }
        // This is read first, since a run may complete the job after the export has passed its gaps.
        let is_complete = JobStatus::of(view).await?.complete;
        let (mut cursor, mut out) = (ExportCursor::new(view, export), OutputFile::open(path)?);
        let mut log = ObjectLog::default();
        while let Some(PendingRecord { record, body }) = cursor.next_record_as(ContentForm::Raw).await? {
            let Some((loaded, _)) = body else { continue };
            let name = Printable(&record.url);
            let skip_reason = self.write_document(&record.url, &loaded, &mut log, out.writer());
            match skip_reason.context(|| name.to_string())? {
                Some(Skip::OtherKind(why)) => {
                    log.skipped += 1;
                    log.first_skipped.get_or_insert_with(|| format!("{name}: {why}"));
                }
                Some(Skip::Unreadable(why)) => {
                    log.unreadable += 1;
                    log.first_unreadable.push(format!("{name}: {why}"));
                    log.first_unreadable.truncate(MAX_UNREADABLE_NAMED);
                }
                None => {}
            }
        }
        if let Some(why) =
            log.first_unreadable.first().or(log.first_skipped.as_ref()).filter(|_| !log.has_matched)
        {
            bail!("no document has objects to export; {why}");
        }
        out.finish()?;
        Ok(log.warnings(is_complete))
    }

    /// Writes the objects of one document, or returns the reason for skipping it.
    fn write_document(
        &self,
        url: &str,
        loaded: &LoadedDocument,
        log: &mut ObjectLog,
        out: &mut impl Write,
    ) -> Result<Option<Skip>> {
        let json = match read(loaded)? {
            Ok(json) => json,
            Err(skip) => return Ok(Some(skip)),
        };
        let site = Url::parse(url).ok().and_then(|url| self.sites.find(&url));
        let path = self.path.as_ref().or(site.and_then(|(_, paginate)| paginate.items.as_ref()));
        // A site's key is compared only within that site, since two sites may both have an object 1.
        let sites_key = site.and_then(|(pattern, paginate)| Some((pattern, paginate.key.as_ref()?)));
        let key = self.key.as_ref().map(|key| ("", key)).or(sites_key);

        let found = match objects(&json, path) {
            Ok(found) => found,
            Err(why) if path.is_some() => return Ok(Some(Skip::OtherKind(why))),
            Err(_) => return Ok(Some(Skip::Unreadable(UNCLEAR_LIST.to_owned()))),
        };
        log.has_matched = true;
        for object in found {
            if key.is_none_or(|(scope, key)| log.is_new(scope, key, object)) {
                writeln!(out, "{}", object.text()).context(|| CANNOT_WRITE)?;
            }
        }
        Ok(None)
    }
}

impl ObjectLog {
    /// An object without a key cannot be shown to repeat another, so it is kept.
    fn is_new(&mut self, scope: &str, key: &JsonPath, object: JsonNode<'_>) -> bool {
        let values =
            JsonDocument::parse(object.text()).map_or_else(|_| Vec::new(), |object| values(&object, key));
        if values.is_empty() {
            self.keyless += 1;
            return true;
        }
        let hash = digest(&SHA256, json!([scope, values]).to_string().as_bytes());
        self.keys.insert(hash.as_ref().first_chunk().copied().unwrap_or_default())
    }

    fn warnings(self, is_complete: bool) -> Vec<String> {
        let (skipped, keyless) = (Count(self.skipped, "document"), Count(self.keyless, "object"));
        let unnamed = Count(self.unreadable - self.first_unreadable.len() as u64, "more document");
        let named = self.first_unreadable.iter().map(|why| format!("the export lacks any objects of {why}"));
        let warnings = [
            (unnamed.0 > 0).then(|| format!("the export lacks any objects of {unnamed}")),
            self.first_skipped.map(|why| format!("the export skipped {skipped}; the first is {why}")),
            (self.keyless > 0).then(|| format!("{keyless} had no key, so there may be duplicates")),
            (!is_complete).then(|| {
                "the job is not complete, so objects may be missing; run `forbear status` to see why"
                    .to_owned()
            }),
        ];
        named.chain(warnings.into_iter().flatten()).collect()
    }
}

/// The values other than null that `key` matches, with the escapes in strings decoded.
fn values(object: &JsonDocument, key: &JsonPath) -> Vec<String> {
    let present = object.select(key).into_iter().flatten().filter(|value| value.text() != "null");
    present.map(|value| value.scalar().unwrap_or_else(|| value.text().to_owned())).collect()
}

fn read(LoadedDocument { document, chunks, .. }: &LoadedDocument) -> Result<Result<JsonDocument, Skip>> {
    let parse = |body: &BodySource<'_>| {
        let is_json =
            forbear_content::is_labelled_json_lines(body.content_type) || forbear_content::is_json(body)?;
        is_json.then(|| JsonDocument::read(body)).transpose()
    };
    Ok(match with_source(&document.head, document.bytes, chunks, parse).context(|| DAMAGED)? {
        Some(json) if document.bytes > 0 => json.map_err(Skip::Unreadable),
        _ => Err(Skip::OtherKind("the body is not JSON".to_owned())),
    })
}
