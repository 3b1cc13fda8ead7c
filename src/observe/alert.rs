//! Trouble that a person should hear of, and its end.

use std::sync::Arc;

use forbear_core::Time;
use forbear_core::health::{AlertKind, Turn};
use serde::Serialize;

use crate::model::Timestamp;

const MAX_NAMED: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub alert: AlertKind,
    pub status: Turn,
    pub at: Timestamp,
    /// The first of the scopes concerned. Those that turn together share one alert.
    pub scopes: Vec<Arc<str>>,
    /// One sentence, under the key that chat services show.
    pub text: String,
}

impl Alert {
    pub(super) fn new(now: Time, alert: AlertKind, status: Turn, mut scopes: Vec<Arc<str>>) -> Alert {
        let place = match &scopes[..] {
            [] => "the job".to_owned(),
            [only] => only.to_string(),
            [first, others @ ..] => format!("{first} (and {} more)", others.len()),
        };
        let text = match (alert, status) {
            (AlertKind::ScopeStalled, Turn::Firing) => format!("work is stalled at {place}"),
            (AlertKind::ScopeBlocked, Turn::Firing) => {
                format!("{place} refuses access, or has no credit left")
            }
            (AlertKind::ScopeStalled | AlertKind::ScopeBlocked, _) => {
                format!("work is moving again at {place}")
            }
            (AlertKind::RequiredItemExhausted, Turn::Firing) => {
                format!("a required item has used up its attempts or its time at {place}")
            }
            (AlertKind::RequiredItemExhausted, _) => "no required item is exhausted any more".to_owned(),
            (AlertKind::DeadlineOutOfReach, Turn::Firing) => {
                format!("the deadline is out of reach for {place}")
            }
            (AlertKind::DeadlineOutOfReach, _) => "the deadline is within reach again".to_owned(),
        };
        scopes.truncate(MAX_NAMED);
        Alert { alert, status, at: Timestamp(now), scopes, text }
    }
}
