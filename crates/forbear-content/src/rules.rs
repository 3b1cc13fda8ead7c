//! What a body must hold. Rules are stored with each item, so they serialise as briefly as they can.

use serde::{Deserialize, Serialize};

/// The evidence required of a body. Every rule must be met.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// Text that a reader must be able to see. Case matters; white space and Unicode forms do not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<String>,
}

impl Rules {
    /// Whether nothing is required.
    pub fn is_empty(&self) -> bool {
        self.expect.is_empty()
    }

    /// These rules, then those of `other` that add to them.
    #[must_use]
    pub fn and(&self, other: &Rules) -> Rules {
        Rules { expect: union(&self.expect, &other.expect) }
    }
}

fn union<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
    first.iter().chain(second.iter().filter(|rule| !first.contains(rule))).cloned().collect()
}
