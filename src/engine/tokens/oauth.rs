//! The request to an OAuth 2 token endpoint, and its reply (RFC 6749).

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use serde_json::Value;
use url::form_urlencoded;

use super::TokenSource;
use crate::model::request::RequestSpec;
use crate::model::template::percent_encoded;
use crate::settings::OAuthClient;

/// Real tokens have a few kilobytes at most.
pub const MAX_TOKEN_BYTES: usize = 32 * 1024;

pub struct TokenRequest {
    pub spec: RequestSpec,
    /// The one in its body, which must be masked.
    pub refresh_token: Option<String>,
}

pub struct Grant {
    pub(super) header: HeaderValue,
    pub(super) lifetime: Option<Duration>,
    pub(super) refresh_token: Option<String>,
}

impl TokenSource {
    pub fn request(&self, client: &OAuthClient) -> TokenRequest {
        let refresh_token = self.refresh_token.clone().or_else(|| client.refresh_token.clone());
        let mut spec = RequestSpec::get(client.token_url.clone());
        let grant_type = if refresh_token.is_some() { "refresh_token" } else { "client_credentials" };
        let mut pairs = vec![("refresh_token", &refresh_token), ("scope", &client.scope)];
        match (&client.id, &client.secret) {
            (Some(id), Some(secret)) if !self.sends_secret_in_body => {
                let pair = format!("{}:{}", percent_encoded(id), percent_encoded(secret));
                spec.headers
                    .insert("authorization".into(), format!("Basic {}", BASE64_STANDARD.encode(pair)));
            }
            (id, secret) => pairs.extend([("client_id", id), ("client_secret", secret)]),
        }
        let given = pairs.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        spec.body = Some(
            form_urlencoded::Serializer::new(String::new())
                .append_pair("grant_type", grant_type)
                .extend_pairs(given)
                .finish(),
        );
        spec.method = Some("POST".into());
        spec.headers.insert("content-type".into(), "application/x-www-form-urlencoded".into());
        spec.headers.insert("accept".into(), "application/json".into());
        TokenRequest { spec, refresh_token }
    }
}

impl Grant {
    /// No error quotes the reply, which may hold a token.
    pub fn of_reply(body: &[u8]) -> Result<Grant, String> {
        let reply: Value = serde_json::from_slice(body).map_err(|_| "its reply is not JSON")?;
        let token = reply["access_token"].as_str().ok_or("its reply has no `access_token`")?;
        let seconds = reply["expires_in"].as_f64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        Ok(Grant {
            lifetime: seconds
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .filter(|life| !life.is_zero()),
            refresh_token: reply["refresh_token"].as_str().filter(|new| !new.is_empty()).map(Into::into),
            ..Grant::of_token(token)?
        })
    }

    pub fn of_token(token: &str) -> Result<Grant, String> {
        let token = token.trim();
        let token = token.strip_prefix("Bearer ").unwrap_or(token);
        let is_usable =
            !token.is_empty() && token.len() <= MAX_TOKEN_BYTES && !token.contains(char::is_whitespace);
        let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_usable);
        let mut header = header.ok_or("what it gives is not a token, which is one word on one line")?;
        header.set_sensitive(true);
        Ok(Grant { header, lifetime: None, refresh_token: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_refresh_token_replaces_none() {
        let refresh_token = |reply: &str| Grant::of_reply(reply.as_bytes()).unwrap().refresh_token;
        assert_eq!(refresh_token(r#"{"access_token": "a", "refresh_token": "r"}"#).as_deref(), Some("r"));
        assert_eq!(refresh_token(r#"{"access_token": "a", "refresh_token": ""}"#), None);
    }
}
