//! Reads a JSON error by the names of its fields, wherever the provider chose to nest them.

use std::time::Duration;

use serde_json::Value;

use super::Complaint;
use crate::signal::clock::Clock;
use crate::signal::span::{self, Decimal, HORIZON, MILLISECOND, SECOND, Span};
use crate::signal::text::{self, NAME_CHARS};
use crate::signal::topic;

/// Enough for any error, and a bound on the work that a list of a thousand can cause.
const MAX_FIELDS: usize = 128;

/// What a field of an error holds. Of several codes or messages, the lowest rank is reported.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Code(u8),
    Message(u8),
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
    /// What the request would cost, what is available, and how much returns each second.
    Cost,
    Available,
    RestoreRate,
    /// Only more fields.
    Wrapper,
}

impl Role {
    /// The role of a field, by its name without case or separators.
    pub(super) fn of(key: &str) -> Option<Role> {
        Some(match key {
            "errorcode" | "errcode" => Role::Code(0),
            "code" | "errorname" | "errortype" => Role::Code(1),
            "reason" | "type" => Role::Code(3),
            "status" | "errorcategory" => Role::Code(4),
            "errormessage" | "errordescription" | "errmsg" | "message" | "msg" => Role::Message(0),
            "detail" | "details" | "description" | "info" => Role::Message(1),
            "title" => Role::Message(3),
            "error" | "errors" => Role::Error,
            "retryafter" | "retryafterseconds" | "retryaftersecs" | "retryaftersec" | "retrydelay"
            | "retryin" | "retryinseconds" | "retryat" | "backoff" | "waitseconds" => Role::Wait(SECOND),
            "retryafterms" | "retryaftermillis" | "retrydelayms" | "retryinms" | "backoffms" | "waitms" => {
                Role::Wait(MILLISECOND)
            }
            "reset" | "resetat" | "resetsat" | "resetin" | "resetsin" | "resetafter" | "resettime"
            | "resetseconds" | "resetinseconds" | "resetsinseconds" => Role::Reset,
            "limit" => Role::Limit,
            "remaining" => Role::Remaining,
            "window" | "windowseconds" | "period" | "interval" => Role::Window(SECOND),
            "windowms" => Role::Window(MILLISECOND),
            "maxinflight"
            | "maxconcurrency"
            | "maxconcurrent"
            | "maxconcurrentrequests"
            | "concurrencylimit" => Role::MaxInFlight,
            "retryable" | "retriable" | "isretryable" | "shouldretry" | "istransient" => Role::Retryable,
            "scope" | "limitscope" | "limittype" => Role::Scope,
            "global" => Role::Global,
            "requestid" | "correlationid" | "traceid" => Role::RequestId,
            "requestedquerycost" => Role::Cost,
            "currentlyavailable" => Role::Available,
            "restorerate" => Role::RestoreRate,
            "extensions" | "parameters" | "meta" | "metadata" | "innererror" | "fault" | "ratelimit"
            | "quota" | "cost" | "throttlestatus" => Role::Wrapper,
            _ => return None,
        })
    }
}

pub(super) fn read(document: &Value, clock: Clock<'_>) -> Complaint {
    let mut reader = Reader {
        clock,
        complaint: Complaint::default(),
        fields_left: MAX_FIELDS,
        figures: Figures::default(),
    };
    reader.visit(Role::Message(0), document);
    reader.complaint.note_wait(reader.figures.wait());
    reader.complaint
}

struct Reader<'a> {
    clock: Clock<'a>,
    complaint: Complaint,
    fields_left: usize,
    figures: Figures,
}

impl Reader<'_> {
    /// Fields with other names are not entered: they hold data, or an echo of the request.
    fn visit(&mut self, role: Role, value: &Value) {
        let Some(left) = self.fields_left.checked_sub(1) else { return };
        self.fields_left = left;
        match value {
            Value::Null => {}
            Value::Bool(flag) => self.flag(role, *flag),
            Value::String(text) => self.scalar(role, text.trim()),
            // An `f64` prints without an exponent, which JSON's own form may have.
            Value::Number(number) => self.scalar(role, &number.as_f64().unwrap_or_default().to_string()),
            Value::Array(values) => values.iter().for_each(|value| self.visit(role, value)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    if let Some(role) = Role::of(&text::squash(key)) {
                        self.visit(role, value);
                    }
                }
            }
        }
    }

    fn flag(&mut self, role: Role, flag: bool) {
        match role {
            // The outcome is the same next time if any one of several errors is.
            Role::Retryable => {
                self.complaint.retryable = Some(flag && self.complaint.retryable != Some(false))
            }
            Role::Global => self.complaint.breadth = Some(topic::breadth(flag)),
            _ => {}
        }
    }

    fn scalar(&mut self, role: Role, text: &str) {
        let Reader { clock, complaint, figures, .. } = self;
        let until = |unit| clock.until(text, unit).map(|span| span.length);
        let count = || Decimal::parse(text).map(Decimal::floor);
        let positive = || count().filter(|&count| count > 0);
        match role {
            Role::Code(_) | Role::Error if text.contains(' ') => complaint.note_message(2, text),
            Role::Code(_) | Role::Error if says_nothing(text) => {}
            Role::Code(rank) => complaint.note_code(rank, text),
            Role::Error => complaint.note_code(2, text),
            Role::Message(rank) => complaint.note_message(rank, text),
            Role::Wait(unit) => complaint.note_wait(until(unit)),
            Role::Reset => figures.reset = until(SECOND).filter(|&reset| reset <= HORIZON),
            Role::Limit => complaint.limit = positive(),
            Role::Remaining => figures.has_allowance = count() != Some(0),
            Role::Window(unit) => complaint.window = span::window(text, unit),
            Role::MaxInFlight => complaint.max_in_flight = positive(),
            Role::Scope => complaint.scope = topic::counted(text).or(complaint.scope),
            Role::RequestId => complaint.request_id = text::clip(text, NAME_CHARS),
            Role::Cost => figures.cost = text.parse().ok(),
            Role::Available => figures.available = text.parse().ok(),
            Role::RestoreRate => figures.restore_rate = text.parse().ok(),
            Role::Retryable | Role::Global => {
                text::boolean(text).into_iter().for_each(|flag| self.flag(role, flag))
            }
            Role::Wrapper => {}
        }
    }
}

/// Whether a code only repeats that this is an error, or its HTTP status.
fn says_nothing(code: &str) -> bool {
    matches!(code, "error" | "fail" | "failed" | "about:blank")
        || matches!(code.parse(), Ok(0 | 100..600_u16))
}

/// Figures that give a wait only when taken together.
#[derive(Default)]
struct Figures {
    reset: Option<Duration>,
    has_allowance: bool,
    cost: Option<f64>,
    available: Option<f64>,
    restore_rate: Option<f64>,
}

impl Figures {
    fn wait(&self) -> Option<Duration> {
        self.reset.filter(|_| !self.has_allowance).max(self.refill())
    }

    /// How long a bucket of points takes to hold what the request costs.
    fn refill(&self) -> Option<Duration> {
        let seconds = (self.cost? - self.available?) / self.restore_rate?;
        Span::parse(&seconds.to_string(), SECOND).map(|span| span.length)
    }
}
