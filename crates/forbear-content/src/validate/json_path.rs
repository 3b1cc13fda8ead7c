//! Applies the `expect_json` rules.

use std::io;

use serde_json::Value;

use super::RuleResults;
use crate::json_tree::JsonTree;
use crate::pattern;
use crate::rules::{RuleFailure, ValidationFault};
use crate::search::{MAX_SHOWN_BYTES, shorten};
use crate::source::BodySource;

pub(super) fn apply(source: &BodySource<'_>, paths: &[String], results: &mut RuleResults) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let tree = JsonTree::load(source)?.map(|(_, tree)| tree);
    for text in paths {
        results.record("expect_json", text, first_match(&tree, text));
    }
    Ok(())
}

/// An excerpt of the first value other than `null` that the JSONPath `text` matches.
fn first_match(tree: &Result<JsonTree, RuleFailure>, text: &str) -> Result<String, RuleFailure> {
    let unusable =
        |(fault, why): &RuleFailure| (*fault, format!("the JSONPath `{text}` cannot be applied: {why}"));
    let aimed = tree.as_ref().map_or(text.into(), |tree| tree.aim(text));
    let path = pattern::json_path(&aimed).map_err(|why| (ValidationFault::InvalidShape, why))?;
    let JsonTree { root, size, .. } = tree.as_ref().map_err(unusable)?;
    size.check_cost(&aimed, root).map_err(|why| (ValidationFault::TooLarge, why))?;
    let matches = path.query(root);
    matches.iter().copied().find(|value| !value.is_null()).map(excerpt).ok_or_else(|| {
        let matched = if matches.is_empty() { "nothing" } else { "only null" };
        (
            ValidationFault::InvalidShape,
            format!("the JSONPath `{text}` matches {matched} in {}", excerpt(root)),
        )
    })
}

fn excerpt(value: &Value) -> String {
    let mut start = [0; 2 * MAX_SHOWN_BYTES];
    // The write fails once the buffer is full, so a huge value is never written out.
    let _ = serde_json::to_writer(&mut start[..], value);
    shorten(String::from_utf8_lossy(&start).trim_end_matches('\0'))
}
