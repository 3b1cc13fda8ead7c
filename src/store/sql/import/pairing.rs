//! Decides which changed row is an edit of which item, among those that share a method, a URL and a body.
//!
//! As in a diff, the unchanged rows divide the list into gaps, and a row in the gap that an item has
//! left is that item's. A row that has moved must also have the item's request or `meta`. Any other
//! row is new.

use std::collections::{HashMap, VecDeque};

use crate::model::InputId;

/// An input and a line of it.
pub type RowPosition = (InputId, u64);

/// Where a row is, and hashes of the parts by which it can be recognised.
#[derive(Clone, Copy, Debug)]
pub struct RowSummary {
    pub position: RowPosition,
    pub request: Option<i64>,
    pub meta: i64,
}

/// An item that a changed row may be an edit of.
#[derive(Clone, Copy, Debug)]
pub struct Sibling {
    pub was: RowSummary,
    pub status: RowStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowStatus {
    /// The item's row is unchanged, and is now here.
    Unchanged(RowPosition),
    /// Its row is not in the files that were just read.
    Missing,
    /// Its row was removed by an earlier run.
    Removed,
}

#[derive(Clone, Copy, Debug)]
pub struct Pairing {
    pub sibling: usize,
    /// False if the match rests only on a credential or a position.
    pub is_certain: bool,
}

/// What a row and an item must have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MatchOn {
    Gap,
    Request,
    Meta,
}

use MatchOn::{Gap, Meta, Request};

/// For each row, the sibling that it is an edit of.
pub fn pair(rows: &[RowSummary], siblings: &[Sibling], is_write: bool) -> Vec<Option<Pairing>> {
    let (mut unchanged_before, mut unchanged_now): (Vec<_>, Vec<_>) = siblings
        .iter()
        .filter_map(|sibling| match sibling.status {
            RowStatus::Unchanged(now) => Some((sibling.was.position, now)),
            _ => None,
        })
        .unzip();
    unchanged_before.sort_unstable();
    unchanged_now.sort_unstable();
    let mut with_meta = HashMap::<i64, usize>::new();
    for sibling in siblings {
        *with_meta.entry(sibling.was.meta).or_default() += 1;
    }

    // A changed write is a new item only if its `meta` changed. A changed read is a new item if its request
    // changed, unless there is only one sibling.
    let last_resort: &[_] = match (is_write, siblings.len()) {
        (true, _) => &[Meta],
        (false, 1) => &[],
        (false, _) => &[Request],
    };
    let mut pairs = vec![None; rows.len()];
    let mut is_paired = vec![false; siblings.len()];
    // Each pass pairs what is left, from the strongest evidence to the weakest.
    for match_on in [&[Request, Meta][..], &[Gap, Meta], &[Gap, Request], last_resort, &[Gap]] {
        let key = |row_summary: &RowSummary, unchanged: &[RowPosition]| {
            (
                match_on
                    .contains(&Gap)
                    .then(|| unchanged.partition_point(|position| *position < row_summary.position)),
                match_on.contains(&Request).then_some(row_summary.request),
                match_on.contains(&Meta).then_some(row_summary.meta),
            )
        };
        let mut free = HashMap::<_, VecDeque<usize>>::new();
        for (index, sibling) in siblings.iter().enumerate().filter(|(index, _)| !is_paired[*index]) {
            if sibling.status == RowStatus::Missing
                || sibling.status == RowStatus::Removed && !match_on.contains(&Gap)
            {
                free.entry(key(&sibling.was, &unchanged_before)).or_default().push_back(index);
            }
        }
        for (row, pair) in rows.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            let Some(sibling) = free.get_mut(&key(row, &unchanged_now)).and_then(VecDeque::pop_front) else {
                continue;
            };
            is_paired[sibling] = true;
            let is_alone = siblings.len() == 1 && rows.len() == 1;
            let is_named = row.meta == siblings[sibling].was.meta && with_meta.get(&row.meta) == Some(&1);
            *pair = Some(Pairing { sibling, is_certain: is_alone || is_named && siblings.len() > 1 });
        }
    }
    pairs
}
