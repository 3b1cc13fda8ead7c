//! Stores the result of validating a response for each item.
//!
//! A failure never erases or replaces an accepted document.

use std::collections::HashMap;

use forbear_common::error::Result;
use forbear_core::{Outcome, Time};

use super::batch::{chosen, each};
use super::branches::{self, Source};
use super::db::{AsJson, Db};
use super::found::{self, Parent};
use super::queue::QueueWriter;
use super::versions::{self, Outgoing};
use super::{chains, items, responses};
use crate::model::body::Body;
use crate::model::{
    Discoveries, Failed, Findings, ItemResult, NextPage, Refreshed, RequestId, ResponseHead, ResponseId,
};
use crate::store::{RunInfo, SendFilter};

type Fetched<'a> = (RequestId, &'a (ResponseHead, Body), &'a [ItemResult]);
/// One item's result, with the response that it is for.
type Judged<'a> = (ResponseId, &'a ItemResult);

/// Stores responses that have just arrived, and drops those that they make useless.
pub fn store_fetched(
    db: &dyn Db,
    queue: &mut QueueWriter,
    fetched: &[Fetched<'_>],
    refreshed: &mut Refreshed,
) -> Result<()> {
    let sql = "SELECT response FROM requests WHERE id = ? AND response NOTNULL";
    let earlier = db.first_each(sql, each!(fetched, |(request, ..)| [request]), |row| row.get(0))?;
    let new: Vec<_> = fetched.iter().map(|(request, (head, body), _)| (*request, head, body)).collect();
    let stored: Vec<_> = fetched.iter().zip(responses::insert_all(db, &new)?).collect();
    db.change_each(
        "UPDATE requests SET response = ?, failure = NULL, due = NULL WHERE id = ?",
        each!(stored, |((request, ..), response)| [response, request]),
    )?;
    let mut judged = Vec::new();
    for &((_, _, results), response) in &stored {
        for result in *results {
            match restarts_a_chain(db, result)? {
                Some(findings) => {
                    chains::begin_staged(db, result.item, response, findings.clone())?;
                    add_discoveries(db, queue, &[(response, result)], true)?;
                }
                None => judged.push((response, result)),
            }
        }
    }
    let Applied { judged, comparisons, outgoing } = apply(db, judged, true)?;
    comparisons.into_iter().for_each(|is_same| refreshed.count(is_same));
    add_discoveries(db, queue, &judged, false)?;
    responses::drop_unused(db, earlier.into_iter().flatten().chain(outgoing))
}

/// The findings of an accepted first page, if its item already has a chain of pages.
fn restarts_a_chain<'a>(db: &dyn Db, item_result: &'a ItemResult) -> Result<Option<&'a Findings>> {
    let is_paginated = !matches!(item_result.discoveries.next_page, NextPage::NotPaginated);
    Ok(if is_paginated && chains::has_pages(db, item_result.item)? {
        item_result.result.as_ref().ok()
    } else {
        None
    })
}

fn add_discoveries(
    db: &dyn Db,
    queue: &mut QueueWriter,
    judged: &[Judged<'_>],
    is_staged: bool,
) -> Result<()> {
    let leading: Vec<_> = judged.iter().filter(|(_, result)| !result.discoveries.is_empty()).collect();
    let parents = Parent::of_each(db, &leading.iter().map(|(_, result)| result.item).collect::<Vec<_>>())?;
    let mut found = Vec::new();
    for ((response, result), parent) in leading.into_iter().zip(&parents) {
        let Discoveries { items, next_page, children, keeps_children, .. } = &result.discoveries;
        let is_staged = is_staged || parent.is_staged;
        match next_page {
            NextPage::Next(next) => chains::extend(db, queue, parent, next, None, is_staged)?,
            NextPage::Missing(next, failed) => {
                chains::extend(db, queue, parent, next, Some(failed), is_staged)?
            }
            NextPage::NotPaginated | NextPage::End => {}
        }
        let source = if *keeps_children { Source::GrowingList(*response) } else { Source::Page(*response) };
        children.iter().try_for_each(|child| branches::add(db, queue, parent.root, child, source))?;
        found.extend(items.iter().map(|item| (parent, item)));
    }
    found::add_all(db, queue, found)
}

/// Stores new results for old responses. They decide what is usable. They do not undo a failure that
/// came after the response, and an item whose request is due to be sent again stays pending.
pub fn store_revalidated(
    db: &dyn Db,
    run: RunInfo,
    queue: &mut QueueWriter,
    validated: &[(RequestId, ResponseId, &[ItemResult])],
) -> Result<()> {
    let sql = "SELECT failure, due NOTNULL AS is_due FROM requests WHERE id = ? AND (failure NOTNULL OR due NOTNULL)";
    let later = db.first_each(sql, each!(validated, |(request, ..)| [request]), |row| {
        let is_due: bool = row.get("is_due")?;
        let stays =
            |failed: &Failed| !is_due || run.sends == SendFilter::None && failed.outcome.state.resumes();
        let kept = row.optional_json("failure")?.filter(stays);
        Ok((kept.unwrap_or(Failed { outcome: Outcome::PENDING, detail: None }), is_due))
    })?;
    let later: HashMap<_, _> =
        validated.iter().zip(later).filter_map(|((_, response, _), it)| Some((*response, it?))).collect();
    let judged =
        validated.iter().flat_map(|(_, response, results)| results.iter().map(|result| (*response, result)));
    let Applied { judged, .. } = apply(db, judged.collect(), false)?;
    add_discoveries(db, queue, &judged, false)?;
    let mut kept = Vec::new();
    for (response, result) in judged {
        if matches!(result.discoveries.next_page, NextPage::End) {
            chains::end_at(db, result.item)?;
        }
        kept.extend(
            later
                .get(&response)
                .filter(|(_, is_due)| *is_due || result.result.is_ok())
                .map(|(it, _)| (result.item, it)),
        );
    }
    items::set_outcomes(db, "seq = ?", &kept)
}

/// Records that servers say these responses are unchanged. Returns how many items succeed by that.
pub fn confirm(db: &dyn Db, unchanged: &[(RequestId, ResponseId, Time)]) -> Result<u64> {
    let waiting = "request = ? AND document = ? AND state = 'pending' AND usable";
    let items = db.all_each(
        &format!("SELECT seq FROM items WHERE {waiting}"),
        each!(unchanged, |(request, response, _)| [request, response]),
        |row| row.get::<i64>(0),
    )?;
    let items = items.concat();
    db.change_each("UPDATE items SET state = 'success' WHERE seq = ?", each!(items, |item| [item]))?;
    db.change_each(
        "UPDATE responses SET checked_at = ? WHERE id = ?",
        each!(unchanged, |(_, response, at)| [at, response]),
    )?;
    db.change_each(
        "UPDATE requests SET failure = NULL, due = NULL WHERE id = ?",
        each!(unchanged, |(request, ..)| [request]),
    )?;
    Ok(items.len() as u64)
}

struct Applied<'a> {
    /// The results whose items' rows have not changed since they were validated.
    judged: Vec<Judged<'a>>,
    /// For each document that was replaced, whether the new one has the same bytes.
    comparisons: Vec<bool>,
    /// Those documents, and their spares.
    outgoing: Vec<ResponseId>,
}

fn apply<'a>(db: &dyn Db, mut judged: Vec<Judged<'a>>, is_new: bool) -> Result<Applied<'a>> {
    let replacing: Vec<_> = judged
        .iter()
        .filter(|(response, it)| it.result.is_ok() && it.replaces(*response))
        .map(|(_, it)| it.item)
        .collect();
    let mut outgoing: HashMap<_, _> = replacing.iter().zip(Outgoing::of_each(db, &replacing)?).collect();
    let accepted: Vec<_> =
        judged.iter().filter_map(|(response, it)| Some((response, it, it.result.as_ref().ok()?))).collect();
    let mut accepted = db
        .change_each(
            "UPDATE items SET state = 'success', document = ?1, findings = ?2, usable = TRUE,
                 spare = CASE WHEN ?3 THEN NULL WHEN document = ?1 THEN spare ELSE document END
             WHERE seq = ?4 AND fingerprint = ?5 AND state = 'pending'",
            each!(accepted, |(response, it, findings)| [
                response,
                findings_column(findings),
                is_new,
                it.item,
                it.fingerprint
            ]),
        )?
        .into_iter();
    let rejected: Vec<_> =
        judged.iter().filter_map(|(response, it)| Some((response, it, it.result.as_ref().err()?))).collect();
    let mut rejected = db
        .change_each(
            "UPDATE items SET state = ?1, reason = ?2, detail = ?3, usable = usable OR ?4,
                 findings = iif(?4, ?5, findings), document = iif(?4 AND document = ?8, spare, document)
             WHERE seq = ?6 AND fingerprint = ?7 AND state = 'pending'",
            each!(rejected, |(response, it, (reason, detail))| [
                reason.final_outcome().state.name(),
                reason.name(),
                detail,
                it.earlier.is_some(),
                it.earlier.as_ref().and_then(findings_column),
                it.item,
                it.fingerprint,
                response
            ]),
        )?
        .into_iter();
    let took: Vec<_> = judged
        .iter()
        .filter_map(|(_, it)| if it.result.is_ok() { accepted.next() } else { rejected.next() })
        .collect();
    judged = chosen(judged, took);
    let replaced: Vec<_> =
        judged.iter().filter_map(|(response, it)| Some((outgoing.remove(&it.item)??, *response))).collect();
    let comparisons =
        versions::replace(db, &replaced.iter().map(|(old, new)| (old, *new)).collect::<Vec<_>>())?;
    let outgoing = replaced.iter().flat_map(|(old, _)| old.spare.into_iter().chain([old.response])).collect();
    Ok(Applied { judged, comparisons, outgoing })
}

/// Empty findings are stored as NULL.
fn findings_column(findings: &Findings) -> Option<AsJson<&Findings>> {
    (*findings != Findings::default()).then_some(AsJson(findings))
}
