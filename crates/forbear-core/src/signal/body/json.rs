//! Reads a JSON error by the names of its fields, wherever the provider chose to nest them.

use std::time::Duration;

use serde_json::Value;

use super::{ErrorDetails, Rank};
use crate::signal::category;
use crate::signal::clock::ServerClock;
use crate::signal::duration::{self, Decimal, MAX_WINDOW, MILLISECOND, SECOND, StatedDuration};
use crate::signal::text::{self, MAX_NAME_CHARS};

/// Bounds the work that a long list of errors can cause. One error has far fewer fields.
const MAX_FIELDS: usize = 128;

/// The rank of an `error` field, and of a sentence in a code field: between the ranks in `FieldRole::of`.
const ERROR_FIELD_RANK: Rank = 2;

/// What a field of an error holds.
#[derive(Clone, Copy)]
pub(super) enum FieldRole {
    Code(Rank),
    Message(Rank),
    /// A code if it is one word, and otherwise a message.
    Error,
    Wait(Duration),
    Reset,
    Limit,
    Remaining,
    Window(Duration),
    MaxInFlight,
    Retryable,
    Scope,
    Global,
    RequestId,
    /// The points that the request would cost.
    Cost,
    /// The points that are left.
    Available,
    /// The points that are restored each second.
    RestoreRate,
    /// An object that holds further fields.
    Wrapper,
}

impl FieldRole {
    /// The role of a field, by its name without case or separators.
    pub(super) fn of(key: &str) -> Option<Self> {
        Some(match key {
            "errorcode" | "errcode" => Self::Code(0),
            "code" | "errorname" | "errortype" => Self::Code(1),
            "reason" | "type" => Self::Code(3),
            "status" | "errorcategory" => Self::Code(4),
            "errormessage" | "errordescription" | "errmsg" | "message" | "msg" => Self::Message(0),
            "detail" | "details" | "description" | "info" => Self::Message(1),
            "title" => Self::Message(3),
            "error" | "errors" => Self::Error,
            "retryafter" | "retryafterseconds" | "retryaftersecs" | "retryaftersec" | "retrydelay"
            | "retryin" | "retryinseconds" | "retryat" | "backoff" | "waitseconds" => Self::Wait(SECOND),
            "retryafterms" | "retryaftermillis" | "retrydelayms" | "retryinms" | "backoffms" | "waitms" => {
                Self::Wait(MILLISECOND)
            }
            "reset" | "resetat" | "resetsat" | "resetin" | "resetsin" | "resetafter" | "resettime"
            | "resetseconds" | "resetinseconds" | "resetsinseconds" => Self::Reset,
            "limit" => Self::Limit,
            "remaining" => Self::Remaining,
            "window" | "windowseconds" | "period" | "interval" => Self::Window(SECOND),
            "windowms" => Self::Window(MILLISECOND),
            "maxinflight"
            | "maxconcurrency"
            | "maxconcurrent"
            | "maxconcurrentrequests"
            | "concurrencylimit" => Self::MaxInFlight,
            "retryable" | "retriable" | "isretryable" | "shouldretry" | "istransient" => Self::Retryable,
            "scope" | "limitscope" | "limittype" => Self::Scope,
            "global" => Self::Global,
            "requestid" | "correlationid" | "traceid" => Self::RequestId,
            "requestedquerycost" => Self::Cost,
            "currentlyavailable" => Self::Available,
            "restorerate" => Self::RestoreRate,
            "extensions" | "parameters" | "meta" | "metadata" | "innererror" | "fault" | "ratelimit"
            | "quota" | "cost" | "throttlestatus" => Self::Wrapper,
            _ => return None,
        })
    }
}

pub(super) fn read(document: &Value, clock: ServerClock<'_>) -> ErrorDetails {
    let mut reader = JsonErrorReader {
        clock,
        details: ErrorDetails::default(),
        fields_left: MAX_FIELDS,
        figures: WaitFigures::default(),
    };
    reader.visit(FieldRole::Message(0), document);
    reader.details.add_wait(reader.figures.wait());
    reader.details
}

struct JsonErrorReader<'a> {
    clock: ServerClock<'a>,
    details: ErrorDetails,
    fields_left: usize,
    figures: WaitFigures,
}

impl JsonErrorReader<'_> {
    /// Reads `value`. Fields without a role are skipped, because they hold data or an echo of the request.
    fn visit(&mut self, role: FieldRole, value: &Value) {
        let Some(left) = self.fields_left.checked_sub(1) else { return };
        self.fields_left = left;
        match value {
            Value::Null => {}
            Value::Bool(flag) => self.read_flag(role, *flag),
            Value::String(text) => self.read_scalar(role, text.trim()),
            // An `f64` prints without an exponent, which JSON's own form may have.
            Value::Number(number) => self.read_scalar(role, &number.as_f64().unwrap_or_default().to_string()),
            Value::Array(values) => {
                for value in values {
                    self.visit(role, value);
                }
            }
            Value::Object(fields) => {
                for (key, value) in fields {
                    if let Some(role) = FieldRole::of(&text::normalize_key(key)) {
                        self.visit(role, value);
                    }
                }
            }
        }
    }

    fn read_flag(&mut self, role: FieldRole, flag: bool) {
        match role {
            // Of several errors, one that is not retryable makes the whole response not retryable.
            FieldRole::Retryable => {
                self.details.retryable = Some(flag && self.details.retryable != Some(false))
            }
            FieldRole::Global => self.details.global_scope = Some(category::global_scope(flag)),
            _ => {}
        }
    }

    fn read_scalar(&mut self, role: FieldRole, text: &str) {
        let JsonErrorReader { clock, details, figures, .. } = self;
        let until = |unit| clock.until(text, unit).map(|stated| stated.length);
        let count = || Decimal::parse(text).map(Decimal::floor);
        let positive = || count().filter(|&count| count > 0);
        match role {
            FieldRole::Code(_) | FieldRole::Error if text.contains(' ') => {
                details.add_message(ERROR_FIELD_RANK, text)
            }
            FieldRole::Code(_) | FieldRole::Error if is_generic(text) => {}
            FieldRole::Code(rank) => details.add_code(rank, text),
            FieldRole::Error => details.add_code(ERROR_FIELD_RANK, text),
            FieldRole::Message(rank) => details.add_message(rank, text),
            FieldRole::Wait(unit) => details.add_wait(until(unit)),
            FieldRole::Reset => figures.reset = until(SECOND).filter(|&reset| reset <= MAX_WINDOW),
            FieldRole::Limit => details.limit = positive(),
            FieldRole::Remaining => figures.has_allowance = count() != Some(0),
            FieldRole::Window(unit) => details.window = duration::window(text, unit),
            FieldRole::MaxInFlight => details.max_in_flight = positive(),
            FieldRole::Scope => details.scope = category::counted(text).or(details.scope),
            FieldRole::RequestId => details.request_id = text::clip(text, MAX_NAME_CHARS),
            FieldRole::Cost => figures.cost = text.parse().ok(),
            FieldRole::Available => figures.available = text.parse().ok(),
            FieldRole::RestoreRate => figures.restore_rate = text.parse().ok(),
            FieldRole::Retryable | FieldRole::Global => {
                if let Some(flag) = text::boolean(text) {
                    self.read_flag(role, flag);
                }
            }
            FieldRole::Wrapper => {}
        }
    }
}

/// Whether a code says only that this is an error, or repeats an HTTP status.
fn is_generic(code: &str) -> bool {
    matches!(code, "error" | "fail" | "failed" | "about:blank")
        || matches!(code.parse(), Ok(0 | 100..600_u16))
}

/// Figures that give a wait only when taken together.
#[derive(Default)]
struct WaitFigures {
    reset: Option<Duration>,
    has_allowance: bool,
    cost: Option<f64>,
    available: Option<f64>,
    restore_rate: Option<f64>,
}

impl WaitFigures {
    fn wait(&self) -> Option<Duration> {
        self.reset.filter(|_| !self.has_allowance).max(self.refill())
    }

    /// How long a bucket of points takes to refill to the request's cost.
    fn refill(&self) -> Option<Duration> {
        let seconds = (self.cost? - self.available?) / self.restore_rate?;
        StatedDuration::parse(&seconds.to_string(), SECOND).map(|stated| stated.length)
    }
}
