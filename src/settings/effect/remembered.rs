//! Tells of a failing rule that the user did not give for this run, and so may not know of.

use forbear_content::{Field, Rules};

use crate::model::Notice;
use crate::settings::Settings;
use crate::settings::rules::{rules_of, tidied};

/// Each rule as its flag, its value, and the way in which the detail of a failure quotes it.
fn listed(rules: Rules) -> Vec<(&'static str, String, String)> {
    let Rules { expect, expect_regex, expect_css, expect_json, reject, min_chars, expect_sha256, fields } =
        rules;
    let lists = [
        ("--expect", '"', expect),
        ("--expect-regex", '`', expect_regex),
        ("--expect-css", '`', expect_css),
        ("--expect-json", '`', expect_json),
        ("--reject", '"', reject),
    ];
    let texts = lists.into_iter().flat_map(|(flag, quote, texts)| {
        texts.into_iter().map(move |text| (flag, format!("'{text}'"), format!("{quote}{text}{quote}")))
    });
    let hashes =
        expect_sha256.into_iter().map(|hash| ("--expect-sha256", hash.clone(), format!("and not {hash}")));
    let fields = fields.iter().filter_map(|text| {
        Some(("--field", format!("'{text}'"), format!("the field `{}`", Field::parse(text).ok()?.name)))
    });
    texts
        .chain(hashes)
        .chain(fields)
        .chain(min_chars.map(|min| ("--min-chars", min.to_string(), format!("asks for {min} characters"))))
        .collect()
}

impl Settings {
    /// `details` are those of items that have failed a rule.
    pub fn remembered_rules_among(&self, details: &[String]) -> Vec<Notice> {
        let has_failed = |(.., quoted): &(_, _, String)| details.iter().any(|detail| detail.contains(quoted));
        let given = listed(rules_of!(self.given));
        let remembered = listed(rules_of!(self.general)).into_iter().filter(|rule| !given.contains(rule));
        let general = remembered.filter(has_failed).map(|(flag, value, _)| {
            let nothing = if flag == "--min-chars" { "0" } else { "''" };
            Notice::new(
                format!("The failing rule {flag} {value} is remembered from an earlier run of this job."),
                format!("To drop it, run again with {flag} {nothing}. Another {flag} replaces it."),
            )
        });
        // A file's sites replace all that the job remembers.
        let sites = self.sites.iter().filter(|_| self.given.sites.is_empty());
        let of_sites = sites.flat_map(|(site, _)| listed(rules_of!(site))).filter(has_failed).map(|(flag, value, _)| {
            Notice::new(
                format!("The failing rule {flag} {value} is remembered from a [[site]] of an earlier configuration file."),
                "To drop it, run again with a forbear.toml that lacks it. The file may be empty.",
            )
        });
        general.chain(of_sites).collect()
    }
}
