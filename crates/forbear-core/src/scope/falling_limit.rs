//! Stops a slide towards zero, under a server that rejects a share of the requests whatever their pace.
//!
//! A limit that has dropped is measured within two or three cycles. A rate that falls cycle after
//! cycle is only measuring our own pace.

use serde::{Deserialize, Serialize};

/// This many falls in a row, each to under this share of the rate before, are a slide.
const SLIDE: (u32, f64) = (5, 0.97);
/// Falls that are passed over after a slide. Each further slide doubles it, up to the second figure.
const SPARED: (u32, u32) = (8, 64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FallingLimit {
    /// The rate before the falls.
    top: f64,
    falls: u32,
    /// How many falls the last slide earned the right to pass over, and how many of them remain.
    spared: u32,
    spared_left: u32,
}

impl FallingLimit {
    /// Takes a change of the estimate, and returns the rate to go back to if it is part of a slide.
    pub fn check(&mut self, before: f64, after: f64) -> Option<f64> {
        if after >= before * SLIDE.1 {
            *self = FallingLimit::default();
            return None;
        }
        if self.spared_left > 0 {
            self.spared_left -= 1;
            return Some(self.top);
        }
        (self.top, self.falls) = (self.top.max(before), self.falls.saturating_add(1));
        (self.falls >= SLIDE.0).then(|| {
            self.spared = self.spared.saturating_mul(2).clamp(SPARED.0, SPARED.1);
            (self.falls, self.spared_left) = (0, self.spared);
            self.top
        })
    }
}
