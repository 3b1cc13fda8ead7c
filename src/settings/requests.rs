//! `--request` and `--data`: the method and body of rows that have none of their own.

use forbear_common::error::{Context, Result};
use http::Method;
use http::header::CONTENT_TYPE;

use super::{Layer, RowTemplate, Settings};
use crate::model::request::RequestSpec;

/// The empty name gives `None`, and so drops the method that the job remembers.
pub(super) fn parse_method(name: &str) -> Result<Option<Method>> {
    let method = (!name.is_empty()).then(|| name.to_ascii_uppercase().parse::<Method>());
    method.transpose().context(|| "--request takes an HTTP method, such as POST")
}

impl Settings {
    /// Fills in the method and body that an input row lacks. In `spec`, a `method` of `None` means that
    /// the row names none. In the result it means GET.
    pub fn complete(&self, mut spec: RequestSpec) -> Result<RequestSpec> {
        self.admit(&spec.url)?;
        if self.row_template.is_none() {
            self.add_data(&mut spec, self.general.data.join("&"));
        }
        self.collections.at(&spec.url.clone(), None).since().inspect(|since| since.add_start(&mut spec.url));
        let given = parse_method(self.general.request.as_deref().unwrap_or_default())?;
        let fallback = given.or(spec.body.is_some().then_some(Method::POST));
        spec.method = spec.method.or(fallback.map(|method| method.to_string())).filter(|name| name != "GET");
        Ok(spec)
    }

    /// Makes `data` the body of a row that can take one and has none, or with `--get`, adds it to the query.
    pub fn add_data(&self, spec: &mut RequestSpec, data: String) {
        if data.is_empty() {
            return;
        }
        if self.general.get == Some(true) {
            let query = spec
                .url
                .query()
                .filter(|own| !own.is_empty())
                .map_or(data.clone(), |own| format!("{own}&{data}"));
            spec.url.set_query(Some(&query));
        } else if spec.body.is_none() && (spec.method.is_none() || spec.is_write()) {
            if !self.additions(&spec.url, &spec.url).headers.contains_key(CONTENT_TYPE) {
                spec.headers.entry(CONTENT_TYPE.to_string()).or_insert_with(|| media_type(&data).to_owned());
            }
            spec.body = Some(data);
        }
    }

    pub fn row_template(&self) -> Option<&RowTemplate> {
        self.row_template.as_ref()
    }

    /// Whether a setting that makes rows into requests has changed since the last run, so that the lists must be read again.
    pub fn reshapes_rows(&self) -> bool {
        self.reshapes_rows
    }
}

impl Layer {
    /// The settings that make rows into requests, apart from the templates and `--base-url`.
    pub(super) fn row_shape(&self) -> impl PartialEq + use<> {
        let starts = self.sites.iter().filter_map(|site| {
            let since = site.since.as_ref()?;
            Some((site.pattern.as_str().to_owned(), since.param.clone(), since.start.clone()?))
        });
        (self.request.clone(), self.data.clone(), self.get == Some(true), starts.collect::<Vec<_>>())
    }
}

pub(super) fn media_type(data: &str) -> &'static str {
    let is_json = data.trim_start().starts_with(['{', '[']) && !data.trim_start().starts_with("{{");
    if is_json { "application/json" } else { "application/x-www-form-urlencoded" }
}
