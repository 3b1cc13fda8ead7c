//! Carries what another release has stored in a scope's state, and this one does not know, through a rewrite.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

/// The fields that tell the entries of a list apart, wherever in the list they move.
const IDENTITIES: [&str; 2] = ["process", "name"];

/// A state as it was stored and as it was read, if reading has lost anything.
#[derive(Clone, Debug, Default)]
pub(super) struct Foreign(Option<Arc<(Value, Value)>>);

/// It has no bearing on what a state allows.
impl PartialEq for Foreign {
    fn eq(&self, _: &Foreign) -> bool {
        true
    }
}

impl Foreign {
    pub fn find(json: &[u8], state: &impl Serialize) -> Foreign {
        // This runs in every round, so the usual case builds no tree. A float may come back with other digits.
        let shape = |byte: &&u8| !byte.is_ascii_digit();
        let own = serde_json::to_vec(state).unwrap_or_default();
        if own.iter().filter(shape).eq(json.iter().filter(shape)) {
            return Foreign(None);
        }
        let stored = serde_json::from_slice(json).ok().filter(Value::is_object);
        Foreign(stored.zip(serde_json::to_value(state).ok()).map(Arc::new))
    }

    pub fn write(&self, state: &impl Serialize) -> serde_json::Result<String> {
        let Some((stored, read)) = self.0.as_deref() else { return serde_json::to_string(state) };
        let mut changed = serde_json::to_value(state)?;
        restore(stored, read, &mut changed);
        Ok(changed.to_string())
    }
}

/// Puts into `changed` what `stored` had and `read` lacks. What was removed since it was read stays away.
fn restore(stored: &Value, read: &Value, changed: &mut Value) {
    match (stored, read, changed) {
        (_, _, changed) if *changed == *read => changed.clone_from(stored),
        (Value::Object(stored), Value::Object(read), Value::Object(changed)) => {
            for (name, value) in stored {
                match (read.get(name), changed.get_mut(name)) {
                    (Some(read), Some(changed)) => restore(value, read, changed),
                    (None, None) => drop(changed.insert(name.clone(), value.clone())),
                    _ => {}
                }
            }
        }
        (Value::Array(stored), Value::Array(read), Value::Array(changed)) => {
            for entry in changed.iter_mut().filter(|entry| entry.is_object()) {
                let same = stored.iter().zip(read).find(|(_, read)| identity(read) == identity(entry));
                if let Some((stored, read)) = same {
                    restore(stored, read, entry);
                }
            }
        }
        _ => {}
    }
}

fn identity(entry: &Value) -> &Value {
    IDENTITIES.iter().find_map(|name| entry.get(name)).unwrap_or(entry)
}
