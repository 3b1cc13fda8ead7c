//! Sets the cursor, page number or offset in a request. All else stays as the user wrote it.

use forbear_content::{JsonDocument, JsonNode};
use serde_json::Value;
use url::form_urlencoded;

use crate::model::request::RequestSpec;
use crate::settings::ParameterPlace;

pub struct PageParameter<'a> {
    request: &'a RequestSpec,
    name: &'a str,
    carrier: Carrier<'a>,
}

/// The part of the request that holds the parameter.
enum Carrier<'a> {
    Query,
    Form,
    /// The body, and the names that lead to the parameter in it.
    Json(JsonDocument, Vec<&'a str>),
    /// The same for the `variables` in the URL of a GraphQL request.
    UrlVariables(JsonDocument, Vec<&'a str>),
}

impl<'a> PageParameter<'a> {
    /// Without a `place`, the parameter stays where the request has it. A new one goes into a JSON body
    /// if there is one, and else into the query.
    pub fn of(request: &'a RequestSpec, name: &'a str, place: Option<ParameterPlace>) -> PageParameter<'a> {
        let body = request.body.as_deref().unwrap_or_default();
        let in_url = |name| value_in(request.url.query().unwrap_or_default(), name);
        let is_in_query = in_url(name).is_some();
        if !is_in_query
            && in_url("query").is_some_and(|query| query.contains('{') && query.contains(&format!("${name}")))
            && let Ok(variables) = JsonDocument::parse(in_url("variables").as_deref().unwrap_or("{}"))
        {
            return PageParameter { request, name, carrier: Carrier::UrlVariables(variables, vec![name]) };
        }
        let carrier = match JsonDocument::parse(body) {
            _ if place.map_or(is_in_query, |place| place == ParameterPlace::Query) => Carrier::Query,
            Ok(json) => {
                let query = json.root().get("query").and_then(JsonNode::scalar).unwrap_or_default();
                let is_graphql = query.contains('{') || json.root().get("variables").is_some();
                let variables = (is_graphql && !name.starts_with("variables.")).then_some("variables");
                Carrier::Json(json, variables.into_iter().chain(name.split('.')).collect())
            }
            Err(_) if place.is_some() || value_in(body, name).is_some() => Carrier::Form,
            Err(_) => Carrier::Query,
        };
        PageParameter { request, name, carrier }
    }

    /// The request with `step` added to the number. A request that has no number counts as having `start`.
    pub fn advanced(&self, start: u64, step: u64) -> Result<RequestSpec, String> {
        let (current, is_string) = match &self.carrier {
            Carrier::Query => (value_in(self.request.url.query().unwrap_or_default(), self.name), false),
            Carrier::Form => (value_in(self.request.body.as_deref().unwrap_or_default(), self.name), false),
            Carrier::Json(json, names) | Carrier::UrlVariables(json, names) => {
                let current = names.iter().try_fold(json.root(), |object, name| object.get(name));
                (
                    current.and_then(JsonNode::scalar),
                    current.is_some_and(|current| current.text().starts_with('"')),
                )
            }
        };
        let next = current
            .filter(|current| !current.is_empty())
            .map_or(Some(start), |current| current.parse().ok())
            .and_then(|current| current.checked_add(step))
            .ok_or_else(|| format!("the request's `{}` is not a number to count on from", self.name))?;
        self.set(
            JsonDocument::parse(&if is_string { format!("\"{next}\"") } else { next.to_string() })?.root(),
        )
    }

    /// The request with the parameter set to `value`.
    pub fn set(&self, value: JsonNode<'_>) -> Result<RequestSpec, String> {
        let mut request = self.request.clone();
        let in_pairs = |pairs: Option<&str>| -> Result<String, String> {
            let value = value.scalar().ok_or("the cursor is neither a string nor a number")?;
            Ok(with_value(pairs.unwrap_or_default(), self.name, &value))
        };
        match &self.carrier {
            Carrier::Query => request.url.set_query(Some(&in_pairs(self.request.url.query())?)),
            Carrier::Form if request.body.is_none() => {
                return Err(format!("the request has no body to carry `{}`", self.name));
            }
            Carrier::Form => request.body = Some(in_pairs(self.request.body.as_deref())?),
            Carrier::Json(json, names) => {
                let body = with_member(Some(json.root()), names, value.text());
                let missing = || format!("the request's body has no object to carry `{}`", self.name);
                request.body = Some(body.ok_or_else(missing)?);
            }
            Carrier::UrlVariables(json, names) => {
                let variables = with_member(Some(json.root()), names, value.text());
                let variables = variables.ok_or("the request's `variables` is no object")?;
                let query = with_value(self.request.url.query().unwrap_or_default(), "variables", &variables);
                request.url.set_query(Some(&query));
            }
        }
        Ok(request)
    }
}

/// The request without those parameters of its query that `is_dropped` selects.
pub fn without(request: &RequestSpec, is_dropped: impl Fn(&str) -> bool) -> RequestSpec {
    let pairs = request.url.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs.filter(|pair| !is_dropped(pair.split('=').next().unwrap_or_default())).collect();
    let mut request = request.clone();
    request.url.set_query(Some(&kept.join("&")));
    request
}

/// The value of `name` in a query or a form.
fn value_in(pairs: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(pairs.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn with_value(pairs: &str, name: &str, value: &str) -> String {
    let new = form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
    let others = pairs.split('&').filter(|old| !old.is_empty());
    let mut all: Vec<_> = others.map(|old| if value_in(old, name).is_some() { &new } else { old }).collect();
    if value_in(pairs, name).is_none() {
        all.push(&new);
    }
    all.join("&")
}

/// The JSON of `object` with `value` put at the path `names`. Missing objects on the way are created.
fn with_member(object: Option<JsonNode<'_>>, names: &[&str], value: &str) -> Option<String> {
    let Some((&name, deeper)) = names.split_first() else { return Some(value.to_owned()) };
    let object = object.filter(|object| !object.is_blank());
    let old = object.and_then(|object| object.get(name));
    let new = with_member(old, deeper, value)?;
    let members = object.map_or(Some(Vec::new()), JsonNode::members)?;
    let written: Vec<_> = members
        .iter()
        .map(|(key, kept)| (key.as_str(), if key == name { &new } else { kept.text() }))
        .chain(old.is_none().then_some((name, new.as_str())))
        .map(|(key, text)| format!("{}:{text}", Value::from(key)))
        .collect();
    Some(format!("{{{}}}", written.join(",")))
}
