//! Turns one entry of a list into an [`InputRow`], which holds a checked request or the reason for none.

use std::borrow::Cow;
use std::collections::BTreeMap;

use forbear_common::digest;
use forbear_content::Rules;
use http::{HeaderName, HeaderValue, Method};
use serde_json::{Map, Value};

use super::address;
use super::fields::Fields;
use super::lines::Line;
use super::list::is_blank_or_comment;
use crate::model::batch::CUSTOM_ID;
use crate::model::json::canonical;
use crate::model::redact::SecretNames;
use crate::model::request::{FetchMode, IDEMPOTENCY_KEY, RequestSpec, fragment_of, parse_url};
use crate::model::search::{SEARCH_SCHEME, SearchRequest};
use crate::model::text::clip;
use crate::model::{InputRow, Layout};
use crate::settings::{self, FilledRow, Settings};

/// How much of an invalid row its record shows. It enters the id of such a row, so it cannot change.
const MAX_SHOWN_CHARS: usize = 200;

/// The row of a list's line, or `None` for a blank line or a comment.
pub fn of_line(line: Line, layout: &Layout, settings: &Settings) -> Option<InputRow> {
    let mut row = blank(line.number);
    let text = address::trim(&line.text);
    let spec = match line.error {
        Some(error) => Err(error),
        None if text.starts_with('#') || is_blank_or_comment(text) => return None,
        None if text.starts_with('{') => Fields::of_object(text.trim_end_matches(','), layout)
            .and_then(|fields| read_fields(fields, &mut row, settings)),
        None if layout.is_templated() => {
            let mut fields = Fields::default();
            fields.set_meta("column 1", text);
            read_fields(fields, &mut row, settings)
        }
        None => read_url(&address::complete(address::without_comment(text)), false, &mut row, settings),
    };
    Some(finished(row, spec, text, settings))
}

/// The row of a table's cells.
pub fn of_fields(line: u64, mut fields: Fields, settings: &Settings) -> InputRow {
    let mut row = blank(line);
    fields.are_cells = true;
    let text = fields.to_json().unwrap_or_default();
    let spec = read_fields(fields, &mut row, settings);
    finished(row, spec, &text, settings)
}

/// The row of an argument: a URL with its scheme, or a JSON object.
pub fn of_argument(line: u64, text: &str, is_sitemap: bool, settings: &Settings) -> InputRow {
    let mut row = InputRow { is_sitemap, ..blank(line) };
    let text = address::trim(text);
    let spec = if text.starts_with('{') {
        Fields::of_object(text, &Layout::default()).and_then(|fields| read_fields(fields, &mut row, settings))
    } else {
        read_url(text, false, &mut row, settings)
    };
    finished(row, spec, text, settings)
}

/// The row of a request that forbear itself found.
pub fn of_request(spec: RequestSpec, settings: &Settings) -> InputRow {
    let url = settings.secret_names().url_without_secrets(&spec.url).into_owned();
    let fragment = spec.url.fragment().map(|fragment| digest::key([fragment]));
    let row = valid(InputRow { url, ..blank(0) }, spec, settings);
    // A job has one found item for each identity, and each route of a page needs its own.
    InputRow { identity: row.identity ^ fragment.unwrap_or(0), ..row }
}

/// The row of one page of a search.
pub fn of_search(line: u64, search: SearchRequest, settings: &Settings) -> InputRow {
    let url = format!("{SEARCH_SCHEME}{}", search.query);
    let identity = digest::key([&url, &search.page.to_string()]);
    InputRow { identity, ..valid(InputRow { url, ..blank(line) }, search.into_spec(), settings) }
}

/// The row of a request that forbear would have made, but could not. `text` stands for its URL.
pub fn of_fault(text: &str, why: String, settings: &Settings) -> InputRow {
    invalid(blank(0), text, why, settings.secret_names())
}

/// Applies the settings to a row's request. `text` is the entry as it was written.
fn finished(row: InputRow, spec: Result<RequestSpec, String>, text: &str, settings: &Settings) -> InputRow {
    // A sitemap is always a plain GET, whatever `--request` and `--data` say.
    let apply_settings = |spec: RequestSpec| {
        if row.is_sitemap { settings.admit(&spec.url).map(|()| spec) } else { settings.complete(spec) }
    };
    match spec.and_then(|spec| apply_settings(spec).map_err(|error| error.to_string())) {
        Ok(spec) => valid(row, spec, settings),
        Err(detail) => invalid(row, text, detail, settings.secret_names()),
    }
}

fn blank(line: u64) -> InputRow {
    InputRow {
        line,
        id: None,
        identity: 0,
        fingerprint: 0,
        url: String::new(),
        request: Err(String::new()),
        rules: Rules::default(),
        required: true,
        priority: 0,
        claims: Vec::new(),
        meta: None,
        is_sitemap: false,
    }
}

/// A fragment never enters the id of an input row, and tells rows apart only if they may be rendered.
fn valid(row: InputRow, mut spec: RequestSpec, settings: &Settings) -> InputRow {
    let fragment = spec.url.fragment().filter(|_| !spec.is_write() && !row.is_sitemap).map(str::to_owned);
    spec.url.set_fragment(None);
    let lane = settings.first_route(&spec, row.meta.as_deref()).name;
    let identity = if spec.is_batch { row.identity } else { spec.identity_under(settings.secret_names()) };
    let mut fingerprint = row.fingerprint_with(&spec);
    if let Some(fragment) = fragment {
        if settings.mode(&spec) != FetchMode::Fetch {
            spec.url.set_fragment(Some(&fragment));
            fingerprint = row.fingerprint_with(&spec);
        } else if forbear_content::is_route(&fragment) {
            // The item is warned of it, and a later run may render it.
            spec.url.set_fragment(Some(&fragment));
        }
    }
    InputRow { identity, fingerprint, request: Ok((spec, lane)), ..row }
}

fn invalid(row: InputRow, text: &str, detail: String, names: &SecretNames) -> InputRow {
    let url = if row.url.is_empty() { shown(text, names) } else { clip(&row.url, MAX_SHOWN_CHARS) };
    let fingerprint = digest::key([canonical(text)]);
    InputRow { identity: digest::key([&url]), fingerprint, url, request: Err(detail), ..row }
}

/// Parses a URL, which may be relative to `--base-url`, and notes in `row` how records show it.
fn read_url(
    text: &str,
    is_batch: bool,
    row: &mut InputRow,
    settings: &Settings,
) -> Result<RequestSpec, String> {
    let (names, is_relative) = (settings.secret_names(), address::is_relative(text));
    let whole = if is_relative { settings.with_base(text, is_batch) } else { None };
    let hint = if is_relative && whole.is_none() { "; if it is relative, give --base-url" } else { "" };
    let text = whole.as_deref().unwrap_or(text);
    let mut url = address::check(text).and_then(|()| parse_url(text, None)).map_err(|why| {
        row.url = shown(text, names);
        format!("this is not a URL: {why}{hint}")
    })?;
    url.set_fragment(fragment_of(text));
    row.url = match names.url_without_secrets(&url) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => text.to_owned(),
    };
    Ok(RequestSpec::get(url))
}

/// Moves the fields into `row`, and returns the request that they describe.
fn read_fields(mut fields: Fields, row: &mut InputRow, settings: &Settings) -> Result<RequestSpec, String> {
    let filled = fill_template(&mut fields, settings);
    // Errors in the URL, the rules and the request wait until the end, so that the record of an invalid
    // row still has its id and its `meta`.
    row.id = fields.take_nonempty("id");
    let url =
        fields.take::<String>("url", "a string").and_then(|url| url.ok_or("the row has no `url`".to_owned()));
    let url =
        filled.as_ref().map_or(url, |filled| filled.as_ref().map(|it| it.url.clone()).map_err(String::clone));
    let url = url.map(|url| address::complete(&url).into_owned());
    let batch_identity = url.as_ref().ok().and_then(|url| batch_identity(url, &fields, settings));
    let is_batch = batch_identity.is_some();
    row.identity = batch_identity.unwrap_or_default();
    let spec = url.and_then(|url| read_url(&url, is_batch, row, settings));
    row.claims = fields.take_texts("claims")?;
    row.required = fields.take_flag("required")?.unwrap_or(true);
    row.priority = fields.take_whole("priority")?.unwrap_or(0);
    let rules = read_rules(&mut fields);
    let request = read_request(&mut fields, settings.secret_names());
    let mode = fields.take_nonempty("mode");
    row.meta = fields.to_json();
    if matches!(filled, Some(Err(_))) {
        row.url = shown(row.meta.as_deref().unwrap_or("{}"), settings.secret_names());
    }

    let mode = mode.map(|mode| serde_json::from_value(mode.to_ascii_lowercase().into())).transpose();
    let mode = mode.map_err(|_| "`mode` must be fetch, render, auto or screenshot")?;
    row.rules = rules?;
    let (method, headers, body) = request?;
    let mut spec = RequestSpec { method, headers, body, mode, is_batch, ..spec? };
    if let Some(Ok(FilledRow { data, headers, .. })) = filled {
        spec.headers.extend(headers);
        settings.add_data(&mut spec, data);
    }
    Ok(spec)
}

/// The row's request as `--url` makes it. A value that goes into a credential is taken out of `meta`.
fn fill_template(fields: &mut Fields, settings: &Settings) -> Option<Result<FilledRow, String>> {
    // A row with a URL of its own comes from the command line.
    let template = settings
        .row_template()
        .filter(|_| fields.meta_keys().next().is_some() || fields.get("url").is_none())?;
    let filled = template.fill(|name| fields.filling(name)).map_err(|error| error.to_string());
    template.credentials(settings.secret_names()).for_each(|name| fields.withhold(name));
    Some(filled)
}

/// The identity of a row of OpenAI's batch format. It has the `custom_id`, so equal bodies are separate samples.
/// It leaves out the base and the JSON's layout, so that changing those does not pay for the answers again.
fn batch_identity(url: &str, fields: &Fields, settings: &Settings) -> Option<i64> {
    if !address::is_relative(url) {
        return None;
    }
    let (name, body) = (fields.text_or_meta(CUSTOM_ID)?, fields.get("body").filter(|body| *body != "null")?);
    Some(digest::key([CUSTOM_ID, &name, &settings.secret_names().mask_by_name(url), &canonical(body)]))
}

fn read_rules(fields: &mut Fields) -> Result<Rules, String> {
    let rules = settings::tidied(Rules {
        expect: fields.take_texts("expect")?,
        expect_regex: fields.take_texts("expect_regex")?,
        expect_css: fields.take_texts("expect_css")?,
        expect_json: fields.take_texts("expect_json")?,
        reject: fields.take_texts("reject")?,
        min_chars: fields.take_whole("min_chars")?,
        expect_sha256: fields.take_texts("expect_sha256")?,
        fields: Vec::new(),
    });
    rules.check().map(|()| rules)
}

/// A method, headers and a body.
type RequestParts = (Option<String>, BTreeMap<String, String>, Option<String>);

fn read_request(fields: &mut Fields, names: &SecretNames) -> Result<RequestParts, String> {
    // These are taken before anything can fail, or a credential in them would be left in `meta`.
    let given = fields.take::<Map<String, Value>>("headers", "an object");
    let is_json = fields.get("body").is_some_and(|body| body.starts_with(['{', '[']));
    let body = fields.take_text("body");
    let key = fields.take_nonempty("idempotency_key");

    let method = fields.take::<String>("method", "a string")?.map(|name| name.to_ascii_uppercase());
    if method.as_ref().is_some_and(|name| name.parse::<Method>().is_err()) {
        return Err("`method` is not an HTTP method".to_owned());
    }
    let mut headers = BTreeMap::new();
    let key_header = key.map(|key| (IDEMPOTENCY_KEY.to_owned(), key.into()));
    for (name, value) in given?.into_iter().flatten().chain(key_header) {
        let value = value.as_str().map_or_else(|| value.to_string(), |value| value.trim().to_owned());
        if HeaderName::try_from(&name).is_err() || HeaderValue::from_bytes(value.as_bytes()).is_err() {
            return Err(format!("the header `{}` cannot be sent", shown(&name, names)));
        }
        headers.insert(name.to_ascii_lowercase(), value);
    }
    if is_json {
        headers.entry("content-type".to_owned()).or_insert("application/json".to_owned());
    }
    Ok((method, headers, body))
}

fn shown(text: &str, names: &SecretNames) -> String {
    clip(&names.mask_malformed(text), MAX_SHOWN_CHARS)
}
