//! Each trouble is told once when it begins, and once when it is over.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Health;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    ScopeStalled,
    ScopeBlocked,
    RequiredItemExhausted,
    DeadlineOutOfReach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    Firing,
    Resolved,
}

/// The troubles that are open, each with whether this run has told of it.
#[derive(Debug, Default)]
pub struct Alarms {
    scopes: HashMap<Arc<str>, (AlertKind, bool)>,
    job: HashMap<AlertKind, bool>,
}

impl Alarms {
    /// Takes over a scope's trouble from an earlier run, so that its end can be told.
    pub fn inherit_scope(&mut self, scope: Arc<str>, health: Health) {
        self.scopes.extend(trouble_of(health).map(|trouble| (scope, (trouble, false))));
    }

    pub fn inherit(&mut self, trouble: AlertKind) {
        self.job.insert(trouble, false);
    }

    /// What to tell of a scope. Only a success shows that it has recovered.
    pub fn on_scope(
        &mut self,
        scope: &Arc<str>,
        health: Health,
        has_success: bool,
    ) -> Option<(AlertKind, Turn)> {
        match trouble_of(health) {
            Some(trouble) => {
                let before = self.scopes.insert(scope.clone(), (trouble, true));
                (before != Some((trouble, true))).then_some((trouble, Turn::Firing))
            }
            None if has_success => self.scopes.remove(scope).map(|(trouble, _)| (trouble, Turn::Resolved)),
            None => None,
        }
    }

    /// What to tell of a trouble of the whole job, now that it is known to be present or over.
    pub fn on_job(&mut self, trouble: AlertKind, is_present: bool) -> Option<Turn> {
        if is_present {
            (self.job.insert(trouble, true) != Some(true)).then_some(Turn::Firing)
        } else {
            self.job.remove(&trouble).map(|_| Turn::Resolved)
        }
    }

    pub fn has_told(&self, trouble: AlertKind) -> bool {
        self.job.get(&trouble) == Some(&true)
    }

    /// The job's own open troubles.
    pub fn open(&self) -> Vec<AlertKind> {
        self.job.keys().copied().collect()
    }
}

fn trouble_of(health: Health) -> Option<AlertKind> {
    match health {
        Health::Healthy | Health::Recovering => None,
        Health::Stalled => Some(AlertKind::ScopeStalled),
        Health::Blocked => Some(AlertKind::ScopeBlocked),
    }
}
