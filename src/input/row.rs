//! One line of input: a URL, or a JSON object with one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use forbear_content::Rules;
use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::digest;
use crate::policy::redact::{mask_malformed, url_without_secrets};
use crate::policy::request::{IDEMPOTENCY_KEY, RequestSpec, parse_url};
use crate::settings::{self, Settings, one_or_many};
use crate::store::Row;

/// How much of a bad line its record shows.
const SHOWN: usize = 200;

#[derive(Default, Deserialize)]
struct Texts(#[serde(deserialize_with = "one_or_many")] Vec<String>);

/// An object's fields. Values stay as written, so that `meta` comes back digit for digit.
struct Fields(BTreeMap<String, Box<RawValue>>);

impl Fields {
    fn take<T: DeserializeOwned>(&mut self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let Some(value) = self.0.remove(name) else { return Ok(None) };
        serde_json::from_str(value.get()).map_err(|_| format!("`{name}` must be {expected}"))
    }

    fn take_texts(&mut self, name: &str) -> Result<Vec<String>, String> {
        Ok(self.take::<Texts>(name, "a string or a list of strings")?.unwrap_or_default().0)
    }

    /// A string as it reads, or any other value as it is written.
    fn take_text(&mut self, name: &str) -> Option<String> {
        let value = self.0.remove(name)?;
        serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
    }
}

/// The row of a line, or `None` for a blank line or a comment.
pub fn parse(line: u64, text: &str, settings: &Settings) -> Option<Row> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() || text.starts_with('#') {
        return None;
    }
    let mut row = blank(line);
    let spec = if text.starts_with('{') { read_object(text, &mut row) } else { read_url(text, &mut row) };
    Some(match spec.and_then(|spec| settings.complete(spec).map_err(|error| error.to_string())) {
        Ok(spec) => valid(row, spec, settings),
        Err(detail) => invalid(row, text, detail),
    })
}

/// The row of a URL that `--sitemap` gives.
pub fn of_sitemap(line: u64, text: &str, settings: &Settings) -> Row {
    let mut row = Row { is_sitemap: true, ..blank(line) };
    let admit =
        |spec: RequestSpec| settings.admit(&spec.url).map(|()| spec).map_err(|error| error.to_string());
    match read_url(text, &mut row).and_then(admit) {
        Ok(spec) => valid(row, spec, settings),
        Err(detail) => invalid(row, text, detail),
    }
}

/// The row of a request that forbear itself found.
pub fn of_request(spec: RequestSpec, settings: &Settings) -> Row {
    valid(Row { url: url_without_secrets(&spec.url).into_owned(), ..blank(0) }, spec, settings)
}

/// The row of a line that is of no use.
pub fn unreadable(line: u64, text: &str, detail: String) -> Row {
    invalid(blank(line), text, detail)
}

fn blank(line: u64) -> Row {
    let (id, identity, fingerprint, url, rules, priority, claims, meta) = Default::default();
    Row {
        line,
        id,
        identity,
        fingerprint,
        url,
        request: Err(String::new()),
        rules,
        required: true,
        priority,
        claims,
        meta,
        is_sitemap: false,
    }
}

fn valid(row: Row, spec: RequestSpec, settings: &Settings) -> Row {
    let Row { id, rules, required, priority, claims, meta, is_sitemap, .. } = &row;
    let fields = serde_json::to_vec(&(&spec, id, rules, required, priority, claims, meta, is_sitemap));
    let lane = settings.route(&spec.url, settings.credential(&spec, &spec.url)).name;
    Row { identity: spec.identity(), fingerprint: digest::key(fields), request: Ok((spec, lane)), ..row }
}

fn invalid(row: Row, text: &str, detail: String) -> Row {
    let url = if row.url.is_empty() { shown(text) } else { clip(&row.url) };
    let fingerprint = digest::key([text]);
    Row { identity: digest::key([&url]), fingerprint, url, request: Err(detail), ..row }
}

fn read_url(text: &str, row: &mut Row) -> Result<RequestSpec, String> {
    let url = parse_url(text, None).map_err(|why| {
        row.url = shown(text);
        format!("this is not a URL: {why}")
    })?;
    row.url = match url_without_secrets(&url) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => text.to_owned(),
    };
    Ok(RequestSpec::get(url))
}

fn read_object(text: &str, row: &mut Row) -> Result<RequestSpec, String> {
    let mut fields = Fields(
        serde_json::from_str(text)
            .map_err(|error| format!("this is not valid JSON, at column {}", error.column()))?,
    );
    // All that says which item this is comes first, so that a bad row's record has it too.
    row.id = fields.take_text("id").filter(|id| !id.is_empty());
    let url =
        fields.take::<String>("url", "a string").and_then(|url| url.ok_or("the row has no `url`".to_owned()));
    let spec = url.and_then(|url| read_url(url.trim(), row));
    row.claims = fields.take_texts("claims")?;
    row.required = fields.take("required", "true or false")?.unwrap_or(true);
    row.priority = fields.take("priority", "a whole number")?.unwrap_or(0);
    let rules = read_rules(&mut fields);
    let request = read_request(&mut fields);
    let mode = fields.take_text("mode").filter(|mode| mode != "fetch");
    row.meta = (!fields.0.is_empty()).then(|| serde_json::to_string(&fields.0).unwrap_or_default());

    if mode.is_some() {
        return Err("this forbear does not support the row's `mode`".to_owned());
    }
    row.rules = rules?;
    let (method, headers, body) = request?;
    Ok(RequestSpec { method, headers, body, ..spec? })
}

fn read_rules(fields: &mut Fields) -> Result<Rules, String> {
    let rules = settings::tidied(Rules {
        expect: fields.take_texts("expect")?,
        expect_regex: fields.take_texts("expect_regex")?,
        expect_css: fields.take_texts("expect_css")?,
        expect_json: fields.take_texts("expect_json")?,
        reject: fields.take_texts("reject")?,
        min_chars: fields.take("min_chars", "a whole number")?,
    });
    rules.check().map(|()| rules)
}

type RequestParts = (Option<String>, BTreeMap<String, String>, Option<String>);

fn read_request(fields: &mut Fields) -> Result<RequestParts, String> {
    // These leave the fields before anything can fail, lest a credential come back under `meta`.
    let given = fields.take::<Map<String, Value>>("headers", "an object");
    let is_json = fields.0.get("body").is_some_and(|body| body.get().starts_with(['{', '[']));
    let body = fields.take_text("body");
    let key = fields.take_text("idempotency_key").filter(|key| !key.is_empty());

    let method = fields.take::<String>("method", "a string")?.map(|name| name.to_ascii_uppercase());
    if method.as_ref().is_some_and(|name| name.parse::<Method>().is_err()) {
        return Err("`method` is not an HTTP method".to_owned());
    }
    let mut headers = BTreeMap::new();
    for (name, value) in
        given?.into_iter().flatten().chain(key.map(|key| (IDEMPOTENCY_KEY.to_owned(), key.into())))
    {
        let value = value.as_str().map_or_else(|| value.to_string(), |value| value.trim().to_owned());
        if HeaderName::try_from(&name).is_err() || HeaderValue::try_from(&value).is_err() {
            return Err(format!("the header `{}` cannot be sent", shown(&name)));
        }
        headers.insert(name.to_ascii_lowercase(), value);
    }
    if is_json {
        headers.entry("content-type".to_owned()).or_insert("application/json".to_owned());
    }
    Ok((method, headers, body))
}

fn shown(text: &str) -> String {
    clip(&mask_malformed(text))
}

fn clip(text: &str) -> String {
    text.chars().take(SHOWN).collect()
}
