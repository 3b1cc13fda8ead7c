//! The result of `find`: the passages of a job that best match some words, ranked by BM25.

use std::collections::HashSet;
use std::ops::Range;

use forbear_common::error::Result;
use schemars::JsonSchema;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::UNTRUSTED;
use super::calls::FindCall;
use super::document::Document;
use super::report::{clip_field, json_chars, sources_of, usable};
use crate::model::Timestamp;
use crate::model::claim::can_support;
use crate::output::JobView;

/// Sentences are ranked in groups of about this size.
const WINDOW_BYTES: usize = 500;
/// Converting a larger body would keep the caller waiting.
const MAX_SEARCHED_BYTES: u64 = 32 << 20;
// The usual parameters of BM25.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

#[derive(Serialize, JsonSchema)]
pub struct Findings {
    job: String,
    /// The ids of the sources with a document that was not searched: one without text, a very large one, or a login
    /// or error page.
    unsearched: Vec<String>,
    notice: &'static str,
    /// The best comes first.
    passages: Vec<FoundPassage>,
}

#[derive(Serialize, JsonSchema)]
struct FoundPassage {
    /// The id of its source.
    id: String,
    url: String,
    fetched_at: Timestamp,
    /// The `offset` at which `read` finds it in the form `text`.
    text_offset: usize,
    untrusted: FoundText,
}

#[derive(Serialize, JsonSchema)]
struct FoundText {
    title: Option<String>,
    heading: Option<String>,
    text: String,
}

/// A group of sentences that holds one of the words.
struct Window {
    passage: FoundPassage,
    words: usize,
    /// How often it has each of the words sought. Its heading counts as a part of it.
    counts: Vec<u32>,
}

impl Findings {
    /// Looks in the main content, and then in whole pages if that has none of the words.
    pub async fn of(job: &str, view: &JobView<'_>, call: &FindCall) -> Result<Findings> {
        let in_main = Findings::within(job, view, call, |document| document).await?;
        if !in_main.passages.is_empty() {
            return Ok(in_main);
        }
        Findings::within(job, view, call, Document::whole).await
    }

    async fn within(
        job: &str,
        view: &JobView<'_>,
        call: &FindCall,
        part: fn(Document) -> Document,
    ) -> Result<Findings> {
        let (terms, max_chars) = (call.terms(terms)?, call.max_chars.checked()?);
        let (mut matches, mut unsearched, mut all_windows, mut all_words) = (Vec::new(), Vec::new(), 0, 0);
        let mut searched_bodies = HashSet::new();
        for item in sources_of(view).await? {
            let Some(stored) = usable(&item, view).filter(|it| !searched_bodies.contains(&it.sha256)) else {
                continue;
            };
            let is_searched = can_support(&item.findings.warnings) && stored.bytes <= MAX_SEARCHED_BYTES;
            let document = if is_searched { Document::of(&item, stored, view).await?.ok() } else { None };
            let Some(document) = document.map(part) else {
                unsearched.push(item.id.clone());
                continue;
            };
            searched_bodies.insert(stored.sha256.clone());
            // Counting characters from the start for each passage would take quadratic time.
            let (mut counted_bytes, mut counted_chars) = (0, 0);
            for (range, heading) in windows(&document) {
                let text = &document.text[range.clone()];
                let words: Vec<_> = self::terms(text)
                    .into_iter()
                    .chain(heading.map(self::terms).unwrap_or_default())
                    .collect();
                let counts: Vec<_> =
                    terms.iter().map(|term| words.iter().filter(|it| *it == term).count() as u32).collect();
                (all_windows, all_words) = (all_windows + 1, all_words + words.len());
                counted_chars += document.text
                    [std::mem::replace(&mut counted_bytes, range.start)..range.start]
                    .chars()
                    .count();
                if counts.iter().any(|count| *count > 0) {
                    let untrusted = FoundText {
                        title: document.title.as_deref().map(clip_field),
                        heading: heading.map(clip_field),
                        text: text.to_owned(),
                    };
                    let (id, url, fetched_at) =
                        (item.id.clone(), clip_field(&item.url), Timestamp(stored.head.fetched_at));
                    let passage = FoundPassage { id, url, fetched_at, text_offset: counted_chars, untrusted };
                    matches.push(Window { passage, words: words.len(), counts });
                }
            }
        }
        let passages = rank(matches, all_windows, all_words).take(call.limit()?).collect();
        let mut findings = Findings { job: job.to_owned(), unsearched, notice: UNTRUSTED, passages };
        while json_chars(&findings) > max_chars
            && (findings.passages.len() > 1 || !findings.unsearched.is_empty())
        {
            if findings.passages.len() > 1 {
                drop(findings.passages.pop())
            } else {
                drop(findings.unsearched.pop())
            }
        }
        Ok(findings)
    }
}

/// The words of a text in lower case, without their commonest English endings.
fn terms(text: &str) -> Vec<String> {
    let stem = |word: &str| {
        let word = word.to_lowercase();
        let stem = ["ing", "ed", "es", "s", "e"]
            .iter()
            .find_map(|end| word.strip_suffix(end).filter(|it| it.len() > 2));
        stem.unwrap_or(&word).to_owned()
    };
    text.unicode_words()
        .flat_map(|word| word.split(['.', '_', '\'', '’']))
        .filter(|it| !it.is_empty())
        .map(stem)
        .collect()
}

/// Groups of neighbouring sentences under one heading.
fn windows(document: &Document) -> Vec<(Range<usize>, Option<&str>)> {
    let mut windows: Vec<(Range<usize>, Option<usize>)> = Vec::new();
    for sentence in &document.sentences {
        match windows.last_mut() {
            Some((range, heading))
                if sentence.follows && *heading == sentence.heading && range.len() < WINDOW_BYTES =>
            {
                range.end = sentence.range.end;
            }
            _ => windows.push((sentence.range.clone(), sentence.heading)),
        }
    }
    windows
        .into_iter()
        .map(|(range, heading)| (range, heading.map(|index| &*document.headings[index].text)))
        .collect()
}

fn rank(matches: Vec<Window>, all_windows: usize, all_words: usize) -> impl Iterator<Item = FoundPassage> {
    let (total, mean_words) = (all_windows as f64, all_words as f64 / all_windows.max(1) as f64);
    let rarities: Vec<_> = (0..matches.first().map_or(0, |first| first.counts.len()))
        .map(|term| matches.iter().filter(|it| it.counts[term] > 0).count() as f64)
        .map(|holders| ((total - holders + 0.5) / (holders + 0.5)).ln_1p())
        .collect();
    let score = |window: &Window| -> f64 {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * window.words as f64 / mean_words);
        window
            .counts
            .iter()
            .zip(&rarities)
            .map(|(&count, rarity)| rarity * f64::from(count) / (f64::from(count) + damping))
            .sum()
    };
    let mut scored: Vec<_> = matches.into_iter().map(|window| (score(&window), window.passage)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, passage)| passage)
}
