//! How our values are written in columns, and read back.

use std::borrow::Cow;
use std::sync::Arc;

use forbear_common::error::{Context, Result, bail};
use forbear_core::{Outcome, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a column can hold. Truth is an integer.
#[derive(Debug)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(&'a [u8]),
}

pub trait ToValue {
    fn to_value(&self) -> Result<Value<'_>>;
}

pub trait FromValue: Sized {
    fn from_value(value: Value<'_>) -> Result<Self>;
}

/// Both directions for a type, given the variant that holds it.
macro_rules! column_type {
    ($($type:ty),+ => $variant:ident, |$ours:ident| $to:expr, |$stored:ident| $from:expr) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Result<Value<'_>> {
                let $ours = self;
                Ok(Value::$variant($to))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'_>) -> Result<Self> {
                let Value::$variant($stored) = value else { bail!("{MISFIT}") };
                Ok($from)
            }
        }
    )+};
}

const MISFIT: &str = "a value does not fit its column in the job";

fn fit<T, U: TryFrom<T>>(number: T) -> Result<U> {
    let Ok(number) = number.try_into() else { bail!("{MISFIT}") };
    Ok(number)
}

column_type!(i64, u64, u32, u16 => Integer, |number| fit(*number)?, |number| fit(number)?);
column_type!(bool => Integer, |truth| i64::from(*truth), |number| number != 0);
column_type!(f64 => Real, |number| *number, |number| number);
column_type!(String, Arc<str> => Text, |text| Cow::Borrowed(text), |text| text.into());
column_type!(Vec<u8> => Blob, |bytes| bytes, |bytes| bytes.to_vec());

impl ToValue for str {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Text(self.into()))
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Result<Value<'_>> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Result<Value<'_>> {
        self.as_ref().map_or(Ok(Value::Null), T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'_>) -> Result<Self> {
        if matches!(value, Value::Null) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

pub struct Json<T>(pub T);

impl<T: Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Text(serde_json::to_string(&self.0).context(|| MISFIT)?.into()))
    }
}

impl<T: DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: Value<'_>) -> Result<Self> {
        let Value::Text(text) = value else { bail!("{MISFIT}") };
        serde_json::from_str(&text).map(Json).context(|| MISFIT)
    }
}

/// An outcome's `state`, `reason` and `not_before`.
pub fn outcome_columns(outcome: Outcome) -> (&'static str, Option<&'static str>, Option<i64>) {
    (outcome.state.name(), outcome.reason.map(|reason| reason.name()), outcome.not_before.map(Time::micros))
}
