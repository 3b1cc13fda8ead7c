//! The method and body of rows that give none.

use std::fs;
use std::path::{self, Path};

use forbear_common::error::{Context, Result, bail};
use http::Method;
use http::header::CONTENT_TYPE;

use super::ledger::is_path;
use super::{Layer, Settings};
use crate::model::request::RequestSpec;

impl Layer {
    /// Reads `@file` bodies and settles relative paths, so that a job can resume from any folder.
    pub fn loaded(mut self, folder: &Path) -> Result<Layer> {
        for part in &mut self.data {
            if let Some(name) = part.strip_prefix('@') {
                *part = self.places.blame("data", read_data(name, folder))?;
            }
        }
        let certificates = self.sites.iter_mut().map(|site| &mut site.cacert).chain([&mut self.cacert]);
        let ledger = self.ledger.as_mut().filter(|ledger| is_path(ledger));
        for path in certificates.flatten().filter(|path| !path.is_empty()).chain(ledger) {
            if let Some(whole) = path::absolute(folder.join(&path)).ok().as_deref().and_then(Path::to_str) {
                whole.clone_into(path);
            }
        }
        // A bare name is looked for on the PATH.
        if let Some(browser) = self.browser.as_mut().filter(|path| path.components().count() > 1)
            && let Ok(whole) = path::absolute(folder.join(&browser))
        {
            *browser = whole;
        }
        Ok(self)
    }

    /// The settings that enter rows as they are read.
    pub(super) fn row_shape(&self) -> impl PartialEq + use<> {
        (self.request.clone(), self.data.clone())
    }
}

/// A file's text, less its line breaks, as curl's `--data` sends it.
fn read_data(name: &str, folder: &Path) -> Result<String> {
    if name == "-" {
        bail!("--data cannot read standard input, which is for lists; name a file");
    }
    let text = fs::read_to_string(folder.join(name)).context(|| format!("cannot read the data in {name}"))?;
    Ok(text.trim_start_matches('\u{feff}').replace(['\r', '\n'], ""))
}

/// `None` for the empty name, which drops what the job remembers.
pub(super) fn parse_method(name: &str) -> Result<Option<Method>> {
    let method = (!name.is_empty()).then(|| name.to_ascii_uppercase().parse::<Method>());
    method.transpose().context(|| "--request takes an HTTP method, such as POST")
}

impl Settings {
    /// The request of an input row, whose `method` is `None` only if the row names none.
    pub fn complete(&self, mut spec: RequestSpec) -> Result<RequestSpec> {
        self.admit(&spec.url)?;
        let data = self.general.data.join("&");
        let takes_body = spec.body.is_none() && (spec.method.is_none() || spec.is_write());
        if takes_body && !data.is_empty() {
            if !self.additions(&spec.url, &spec.url).headers.contains_key(CONTENT_TYPE) {
                spec.headers.entry(CONTENT_TYPE.to_string()).or_insert_with(|| media_type(&data).to_owned());
            }
            spec.body = Some(data);
        }
        let given = parse_method(self.general.request.as_deref().unwrap_or_default())?;
        let fallback = given.or(spec.body.is_some().then_some(Method::POST));
        spec.method = spec.method.or(fallback.map(|method| method.to_string())).filter(|name| name != "GET");
        Ok(spec)
    }

    /// Whether rows read now would differ from those that the job read last time.
    pub fn reshapes_rows(&self) -> bool {
        self.reshapes_rows
    }
}

fn media_type(data: &str) -> &'static str {
    match data.trim_start().starts_with(['{', '[']) {
        true => "application/json",
        false => "application/x-www-form-urlencoded",
    }
}
