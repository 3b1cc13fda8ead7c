//! Numbers the items of lists as they stream by.

use crate::markup::{self, Tag};

/// Lists that lie deeper than this are counted with the ones around them.
const MAX_DEPTH: usize = 512;

#[derive(Default)]
pub(super) struct ListNumbers {
    open: Vec<List>,
    /// The number of items in each reversed list so far.
    counted: Vec<i64>,
    /// The same from an earlier pass. A reversed list starts at its length.
    known: Vec<i64>,
}

struct List {
    is_ordered: bool,
    /// The next item's number, if the page has set one. Otherwise the order of the lines tells it.
    next: Option<i64>,
    /// Its place in `counted`, if it is reversed.
    reversed: Option<usize>,
}

impl ListNumbers {
    /// What to read the page with again, if it had a reversed list.
    pub(super) fn for_second_pass(self) -> Option<ListNumbers> {
        let is_needed = self.known.is_empty() && !self.counted.is_empty();
        is_needed.then(|| ListNumbers { known: self.counted, ..ListNumbers::default() })
    }

    /// Records `tag`, and returns the number to write for it.
    pub(super) fn advance(&mut self, tag: &Tag) -> Option<i64> {
        let number = |name| markup::integer(tag.attribute(name)?);
        match &*tag.name {
            b"ol" | b"ul" if tag.is_end => drop(self.open.pop()),
            b"ol" | b"ul" if self.open.len() < MAX_DEPTH => {
                let reversed = tag.attribute("reversed").map(|_| self.counted.len());
                self.counted.extend(reversed.map(|_| 0));
                let next = number("start").or(reversed.and_then(|at| self.known.get(at).copied()));
                self.open.push(List { is_ordered: tag.name == b"ol", next, reversed });
            }
            b"li" if !tag.is_end => {
                let list = self.open.last_mut().filter(|list| list.is_ordered)?;
                if let Some(at) = list.reversed {
                    self.counted[at] += 1;
                }
                let own = number("value").or(list.next)?;
                list.next = Some(own.saturating_add(if list.reversed.is_some() { -1 } else { 1 }));
                return Some(own);
            }
            _ => {}
        }
        None
    }
}
