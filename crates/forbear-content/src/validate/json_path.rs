//! The rules that ask for a value in JSON.

use std::io;

use serde_json::Value;

use super::{Fault, Findings};
use crate::json_tree::Tree;
use crate::pattern;
use crate::search::{MAX_SHOWN, shorten};
use crate::source::BodySource;

pub(super) fn apply(source: &BodySource<'_>, paths: &[String], findings: &mut Findings) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let tree = Tree::load(source)?.map(|(_, tree)| tree);
    for text in paths {
        match (pattern::json_path(text), &tree) {
            (Err(why), _) => findings.failed(Fault::InvalidShape, why),
            (_, Err((fault, why))) => {
                findings.failed(*fault, format!("the JSONPath `{text}` cannot be applied: {why}"))
            }
            (Ok(path), Ok(Tree { root, extent })) => {
                if let Err(why) = extent.allows(text, root) {
                    findings.failed(Fault::TooLarge, why);
                    continue;
                }
                let matches = path.query(root);
                match matches.iter().find(|value| !value.is_null()) {
                    Some(value) => findings.met("expect_json", text, excerpt(value)),
                    None => {
                        let matched = if matches.is_empty() { "nothing" } else { "only null" };
                        let why = format!("the JSONPath `{text}` matches {matched} in {}", excerpt(root));
                        findings.failed(Fault::InvalidShape, why);
                    }
                }
            }
        }
    }
    Ok(())
}

fn excerpt(value: &Value) -> String {
    let mut start = [0; 2 * MAX_SHOWN];
    // The write fails once the buffer is full, which spares writing out a huge value.
    let _ = serde_json::to_writer(&mut start[..], value);
    shorten(String::from_utf8_lossy(&start).trim_end_matches('\0'))
}
