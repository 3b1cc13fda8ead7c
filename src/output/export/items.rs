//! The objects in a job's JSON documents, one a line, as their servers wrote them.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use forbear_common::error::{Context, Result, bail};
use forbear_content::{BodySource, Json, JsonPath, Node};
use serde_json::json;
use url::Url;

use super::{CANNOT_WRITE, Export, Format, Selection};
use crate::discover::paginate::objects;
use crate::output::content::{ContentForm, DAMAGED, LoadedDocument};
use crate::output::destination::Destination;
use crate::output::record::PendingRecord;
use crate::output::status::JobStatus;
use crate::output::{Count, JobView, Printable};
use crate::settings::PaginatedSites;
use crate::validate::with_source;

/// Where objects are, and what tells them apart. What is not given is taken from the sites.
#[derive(Debug)]
pub struct Items {
    pub path: Option<JsonPath>,
    pub key: Option<JsonPath>,
    pub sites: PaginatedSites,
}

#[derive(Default)]
struct Progress {
    /// Digests, so that a long key costs no more than a short one.
    keys: HashSet<u128>,
    has_matched: bool,
    keyless: u64,
    /// Documents that gave nothing, and why the first did not.
    skipped: u64,
    first_skipped: Option<String>,
}

impl Items {
    /// Returns warnings of what the output may lack.
    pub async fn write(&self, export: &Export, view: &JobView<'_>, path: &Path) -> Result<Vec<String>> {
        if export.format != Format::Jsonl {
            bail!("--items writes JSON Lines; end the name in .jsonl");
        }
        // Asked first: a run may finish the job while its earlier part is being written.
        let is_complete = JobStatus::of(view).await?.complete;
        let (mut selection, mut out) = (Selection::new(view, export), Destination::open(path)?);
        let mut progress = Progress::default();
        while let Some(PendingRecord { record, body }) = selection.next_entry(ContentForm::Raw).await? {
            let Some((opened, _)) = body else { continue };
            let name = Printable(&record.url);
            let lack = self.write_document(&record.url, &opened, &mut progress, out.writer());
            if let Some(why) = lack.context(|| name.to_string())? {
                progress.skipped += 1;
                progress.first_skipped.get_or_insert_with(|| format!("{name}: {why}"));
            }
        }
        if let Some(why) = progress.first_skipped.as_ref().filter(|_| !progress.has_matched) {
            bail!("no document has objects to export; {why}");
        }
        out.finish()?;
        Ok(progress.warnings(is_complete))
    }

    /// Returns the reason, if the document is not of the kind that is asked for.
    fn write_document(
        &self,
        url: &str,
        opened: &LoadedDocument,
        progress: &mut Progress,
        out: &mut impl Write,
    ) -> Result<Option<String>> {
        let Some(json) = read(opened)? else { return Ok(Some("the body is not JSON".to_owned())) };
        let site = Url::parse(url).ok().and_then(|url| self.sites.find(&url));
        let path = self.path.as_ref().or(site.and_then(|(_, paginate)| paginate.items.as_ref()));
        // Two sites may well both have an object 1.
        let sites_key = site.and_then(|(pattern, paginate)| Some((pattern, paginate.key.as_ref()?)));
        let key = self.key.as_ref().map(|key| ("", key)).or(sites_key);

        let found = match objects(&json, path) {
            Ok(found) => found,
            Err(why) if path.is_some() => return Ok(Some(why)),
            Err(_) => bail!("the body has no one evident list; name it, as in --items '$.results'"),
        };
        progress.has_matched = true;
        for object in found {
            if key.is_none_or(|(scope, key)| progress.is_new(scope, key, object)) {
                writeln!(out, "{}", object.text()).context(|| CANNOT_WRITE)?;
            }
        }
        Ok(None)
    }
}

impl Progress {
    /// An object without a key cannot be shown to repeat another, so it is kept.
    fn is_new(&mut self, scope: &str, key: &JsonPath, object: Node<'_>) -> bool {
        let values = Json::parse(object.text()).map_or_else(|_| Vec::new(), |object| values(&object, key));
        if values.is_empty() {
            self.keyless += 1;
            return true;
        }
        let hash = digest(&SHA256, json!([scope, values]).to_string().as_bytes());
        self.keys.insert(hash.as_ref().iter().take(16).fold(0, |all, byte| all << 8 | u128::from(*byte)))
    }

    fn warnings(self, is_complete: bool) -> Vec<String> {
        let (skipped, keyless) = (Count(self.skipped, "document"), Count(self.keyless, "object"));
        let warnings = [
            self.first_skipped.map(|why| format!("passed over {skipped}; the first is {why}")),
            (self.keyless > 0).then(|| format!("{keyless} had no key, and may repeat")),
            (!is_complete)
                .then(|| "the job is not complete, so objects may be missing; `status` says why".to_owned()),
        ];
        warnings.into_iter().flatten().collect()
    }
}

/// What `key` matches but for null, with a string's escapes decoded.
fn values(object: &Json, key: &JsonPath) -> Vec<String> {
    let present = object.select(key).into_iter().flatten().filter(|value| value.text() != "null");
    present.map(|value| value.scalar().unwrap_or_else(|| value.text().to_owned())).collect()
}

/// `None` for a body of another kind. JSON that cannot be read is an error, since it holds objects.
fn read(opened: &LoadedDocument) -> Result<Option<Json>> {
    let parse =
        |source: &BodySource<'_>| forbear_content::is_json(source)?.then(|| Json::read(source)).transpose();
    match with_source(&opened.document.head, opened.document.bytes, &opened.chunks, parse)
        .context(|| DAMAGED)?
    {
        Some(Err(why)) if opened.document.bytes > 0 => bail!("{why}"),
        json => Ok(json.and_then(|json| json.ok())),
    }
}
