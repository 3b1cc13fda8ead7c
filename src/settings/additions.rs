//! The headers and query values that a `[[site]]` adds when a request is sent.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::layer::{Site, Values};
use crate::error::{Context, Result, bail};
use crate::policy::redact::is_secret_name;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, Default)]
pub struct Additions {
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    /// Values among these that must show nowhere.
    pub secrets: Vec<String>,
    /// The value that the server knows us by, if one is named as a credential.
    pub credential: Option<String>,
}

impl Additions {
    pub fn of(site: &Site, environment: Environment<'_>) -> Result<Additions> {
        let mut additions = Additions::default();
        for (name, value) in additions.expand(&site.headers, environment)? {
            let header = HeaderName::try_from(&name).context(|| format!("`{name}` cannot name a header"))?;
            let value = HeaderValue::try_from(value.trim())
                .context(|| format!("the header {name} cannot be sent"))?;
            additions.headers.insert(header, value);
        }
        additions.query = additions.expand(&site.query, environment)?;
        Ok(additions)
    }

    /// Adds `other`'s values under the names that these lack.
    pub fn fill_from(&mut self, other: &Additions) {
        for (name, value) in &other.headers {
            self.headers.entry(name).or_insert_with(|| value.clone());
        }
        for pair in &other.query {
            if self.query.iter().all(|(name, _)| *name != pair.0) {
                self.query.push(pair.clone());
            }
        }
        self.credential = self.credential.take().or_else(|| other.credential.clone());
    }

    fn expand(&mut self, values: &Values, environment: Environment<'_>) -> Result<Vec<(String, String)>> {
        let mut expanded = Vec::new();
        for (name, template) in values {
            let Some(template) = template else {
                bail!(
                    "the job does not keep the secret in `{name}`; give its configuration again with --config"
                );
            };
            let mut value = String::new();
            let mut rest = template.as_str();
            while let Some((before, after)) = rest.split_once("${") {
                let Some((variable, after)) = after.split_once('}') else {
                    bail!("`{name}` has a ${{ with no }}")
                };
                let Some(secret) = environment(variable).filter(|secret| !secret.is_empty()) else {
                    bail!("`{name}` needs the environment variable {variable}, which is not set");
                };
                value.extend([before, &secret]);
                self.secrets.push(secret);
                rest = after;
            }
            value.push_str(rest);
            if is_secret_name(name) {
                self.secrets.push(value.clone());
            }
            if is_secret_name(name) || (template.contains("${") && self.credential.is_none()) {
                self.credential = Some(value.clone());
            }
            expanded.push((name.clone(), value));
        }
        Ok(expanded)
    }
}
