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

/// Has the schema of [`State`], whose crate does not depend on schemars.
pub enum StateName {}
/// Has the schema of [`Reason`].
pub enum ReasonName {}

schema!(StateName, "State", {"type": "string", "enum": State::ALL});
schema!(ReasonName, "Reason", {"type": "string", "enum": Reason::ALL});
schema!(Timestamp, "Time", {"type": "string", "format": "date-time"});

/// Has the schema of [`forbear_content::Evidence`].
#[cfg(test)]
pub enum EvidenceSchema {}

#[cfg(test)]
schema!(EvidenceSchema, "Evidence", {
    "type": "object",
    "properties": {"rule": {"type": "string"}, "excerpt": {"type": "string"}},
    "required": ["rule", "excerpt"]
});
