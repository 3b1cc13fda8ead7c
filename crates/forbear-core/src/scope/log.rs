//! When our recent requests started, in a bounded size.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

const SLICES: u32 = 100;

/// For each slice of a window, its last start and how many it had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct StartLog(VecDeque<(Time, u64)>);

impl StartLog {
    pub fn count(&mut self, now: Time, window: Duration) {
        let lapsed = self.0.iter().take_while(|(last, _)| *last + window <= now).count();
        self.0.drain(..lapsed);
        let width = (window / SLICES).as_micros().max(1);
        let slice = |time: Time| time.since(Time::EPOCH).as_micros() / width;
        match self.0.back_mut() {
            Some((last, starts)) if slice(*last) >= slice(now) => {
                (*last, *starts) = (now.max(*last), starts.saturating_add(1))
            }
            _ => self.0.push_back((now, 1)),
        }
    }

    /// When the `n`th last request started, or a little later. `None` if it is too old to be here.
    pub fn nth_last(&self, n: u64) -> Option<Time> {
        let mut counted = 0_u64;
        let slice = self.0.iter().rev().find(|(_, starts)| {
            counted = counted.saturating_add(*starts);
            counted >= n
        });
        slice.map(|(last, _)| *last)
    }
}
