//! JSON Schemas for the types that cannot derive one.

use forbear_core::{Reason, State};

use super::Timestamp;

macro_rules! schema {
    ($type:ty, $name:literal, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
#[cfg(test)]
pub(crate) use schema;

/// Stands for [`State`], whose crate knows nothing of schemas.
pub enum StateName {}
/// Stands for [`Reason`].
pub enum ReasonName {}

schema!(StateName, "State", {"type": "string", "enum": State::ALL});
schema!(ReasonName, "Reason", {"type": "string", "enum": Reason::ALL});
schema!(Timestamp, "Time", {"type": "string", "format": "date-time"});

/// Stands for [`forbear_content::Evidence`].
#[cfg(test)]
pub enum Evidence {}

#[cfg(test)]
schema!(Evidence, "Evidence", {
    "type": "object",
    "properties": {"rule": {"type": "string"}, "excerpt": {"type": "string"}},
    "required": ["rule", "excerpt"]
});
