//! What any gateway's reply comes to.

use forbear_core::signal::ResponseClass;
use forbear_core::{Reason, Time};
use http::HeaderMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::GatewayService;

/// Characters that are kept of a code, a title or a message.
const LONGEST_WORDS: usize = 400;
/// No request costs this, and sums of less cannot overflow.
const IMPLAUSIBLE_COST: f64 = 1e12;
/// A page that says more than this is not merely asking for JavaScript.
const SHELL_BYTES: usize = 500;

/// What a reply's body says, in no provider's words.
#[derive(Debug, Default)]
pub struct ReplyFields {
    pub has_failed: bool,
    /// Set where the provider's code or words say more than its status.
    pub class: Option<ResponseClass>,
    /// Whether the failure is the target's, and says nothing of the gateway.
    pub blames_target: bool,
    pub code: Option<String>,
    pub message: Option<String>,
    pub retryable: Option<bool>,
    pub target_status: Option<u16>,
    pub credits: Option<f64>,
    pub final_url: Option<String>,
    pub cached_at: Option<Time>,
    pub title: Option<String>,
    pub markdown: Option<String>,
    pub snapshot_url: Option<String>,
    pub warning: Option<String>,
}

#[derive(Debug)]
pub struct GatewayReply {
    pub class: ResponseClass,
    /// Whether the gateway turned the request down before doing any work on it.
    pub is_refused: bool,
    /// Whether the page is empty, or says little but that it wants JavaScript.
    pub looks_like_shell: bool,
    pub fields: ReplyFields,
}

impl GatewayReply {
    pub(super) fn of(
        said: Option<ReplyFields>,
        service: GatewayService,
        status: u16,
        headers: &HeaderMap,
    ) -> GatewayReply {
        let (is_json, mut said) = (said.is_some(), said.unwrap_or_default());
        let credits = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
        let is_plausible = |credits: &f64| (0.0..IMPLAUSIBLE_COST).contains(credits);
        said.credits = said.credits.filter(is_plausible).or(credits("x-credits-used").filter(is_plausible));
        for words in [&mut said.code, &mut said.message, &mut said.title, &mut said.warning] {
            words.take_if(|words| words.trim().is_empty());
        }

        let has_target_failed = said.target_status.is_some_and(|status| status >= 400);
        let wanted = if service == GatewayService::Screenshot { &said.snapshot_url } else { &said.markdown };
        let class = match (status, said.class) {
            (200..300, Some(class)) if said.has_failed => class,
            (200..300, _) if has_target_failed => ResponseClass::Permanent(Reason::TargetError),
            (200..300, _) if said.has_failed => ResponseClass::Permanent(Reason::NotRetryable),
            (200..300, _) if !is_json => ResponseClass::Permanent(Reason::InvalidJson),
            (200..300, _) if wanted.is_none() => ResponseClass::Permanent(Reason::InvalidShape),
            (200..300, _) => ResponseClass::Accept,
            (_, class) => class.unwrap_or_else(|| by_status(status)),
        };
        said.blames_target |= class == ResponseClass::Permanent(Reason::TargetError);
        let class = match (class, said.retryable) {
            (
                ResponseClass::Throttled | ResponseClass::TooConcurrent | ResponseClass::Transient(_),
                Some(false),
            ) => ResponseClass::Permanent(if has_target_failed && status < 300 {
                Reason::TargetError
            } else {
                Reason::NotRetryable
            }),
            (ResponseClass::Permanent(Reason::TargetError | Reason::NotRetryable), Some(true)) => {
                ResponseClass::Transient(Reason::ServerError)
            }
            _ => class,
        };
        let is_shell = |page: &String| {
            page.len() < SHELL_BYTES && (page.trim().is_empty() || page.to_lowercase().contains("javascript"))
        };
        GatewayReply {
            class,
            is_refused: matches!(status, 400..=404 | 413 | 429)
                && credits("x-credits-reserved").is_none_or(|reserved| reserved == 0.0),
            looks_like_shell: said.markdown.as_ref().is_some_and(is_shell),
            fields: said,
        }
    }

    /// As much of a provider's words as is worth keeping. Mask them first, or half a secret could stay.
    pub fn clip(words: &str) -> String {
        crate::model::text::clip(words.trim(), LONGEST_WORDS)
    }
}

/// The status is the gateway's own, so a 404 is no word on the page, and a redirect would take the key along.
fn by_status(status: u16) -> ResponseClass {
    match status {
        401 => ResponseClass::Permanent(Reason::Unauthorized),
        402 => ResponseClass::Permanent(Reason::CreditExhausted),
        403 => ResponseClass::Permanent(Reason::Forbidden),
        408 => ResponseClass::Transient(Reason::Timeout),
        429 => ResponseClass::Throttled,
        425 | 500 | 502..=504 | 520..=524 | 529 => ResponseClass::Transient(Reason::ServerError),
        _ => ResponseClass::Permanent(Reason::NotRetryable),
    }
}

/// A field that counts as absent if it has another type, so that one oddity does not cost a paid reply.
#[derive(Default)]
pub struct Loose<T>(pub Option<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Loose<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Loose(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).ok()))
    }
}
