//! Which changed row is an edit of which item, among those that share a method, a URL and a body.
//!
//! As in a diff, the unchanged rows divide the list into gaps, and a row in the gap that an item has
//! left is that item's. A row that has moved needs a likeness too. Any other row is new.

use std::collections::{HashMap, VecDeque};

use crate::model::InputId;

/// An input and a line of it.
pub type Spot = (InputId, u64);

/// Where a row stands, and hashes of the parts by which it can be recognised.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub spot: Spot,
    pub request: Option<i64>,
    pub meta: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Sibling {
    pub was: Look,
    pub whereabouts: Whereabouts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// Its row is unchanged.
    At(Spot),
    /// Its row has just gone.
    Missing,
    /// Its row went earlier.
    Removed,
}

#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub sibling: usize,
    /// Whether more than a credential or a position tells this item from the others.
    pub is_certain: bool,
}

/// What a row and an item must have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Gap,
    Request,
    Meta,
}

use Likeness::{Gap, Meta, Request};

/// For each row, the sibling that it is an edit of.
pub fn pair(rows: &[Look], siblings: &[Sibling], is_write: bool) -> Vec<Option<Pair>> {
    let (mut spots_before, mut spots_now): (Vec<_>, Vec<_>) = siblings
        .iter()
        .filter_map(|sibling| match sibling.whereabouts {
            Whereabouts::At(now) => Some((sibling.was.spot, now)),
            _ => None,
        })
        .unzip();
    spots_before.sort_unstable();
    spots_now.sort_unstable();
    let mut with_meta = HashMap::<i64, usize>::new();
    siblings.iter().for_each(|sibling| *with_meta.entry(sibling.was.meta).or_default() += 1);

    // A write is new only with new `meta`. A read is new with a new request, unless it is the only one.
    let last_resort: &[_] = match (is_write, siblings.len()) {
        (true, _) => &[Meta],
        (false, 1) => &[],
        (false, _) => &[Request],
    };
    let mut pairs = vec![None; rows.len()];
    let mut is_paired = vec![false; siblings.len()];
    for likeness in [&[Request, Meta][..], &[Gap, Meta], &[Gap, Request], last_resort, &[Gap]] {
        let key = |look: &Look, unchanged: &[Spot]| {
            (
                likeness.contains(&Gap).then(|| unchanged.partition_point(|spot| *spot < look.spot)),
                likeness.contains(&Request).then_some(look.request),
                likeness.contains(&Meta).then_some(look.meta),
            )
        };
        let mut free = HashMap::<_, VecDeque<usize>>::new();
        for (index, sibling) in siblings.iter().enumerate().filter(|(index, _)| !is_paired[*index]) {
            if sibling.whereabouts == Whereabouts::Missing
                || sibling.whereabouts == Whereabouts::Removed && !likeness.contains(&Gap)
            {
                free.entry(key(&sibling.was, &spots_before)).or_default().push_back(index);
            }
        }
        for (row, pair) in rows.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            let Some(sibling) = free.get_mut(&key(row, &spots_now)).and_then(VecDeque::pop_front) else {
                continue;
            };
            is_paired[sibling] = true;
            let is_alone = siblings.len() == 1 && rows.len() == 1;
            let is_named = row.meta == siblings[sibling].was.meta && with_meta.get(&row.meta) == Some(&1);
            *pair = Some(Pair { sibling, is_certain: is_alone || is_named && siblings.len() > 1 });
        }
    }
    pairs
}
