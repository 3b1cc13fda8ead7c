//! Telling what kind of list some bytes are, and what all kinds yield.

use std::io;

use super::address;
use super::array::Values;
use super::bytes::{self, Bytes, Unpacked};
use super::fields::Fields;
use super::lines::{LONGEST_LINE, Line, Lines};
use super::table::{self, HEAD_ROWS};
use crate::model::Layout;

pub enum Entry {
    /// Nothing, as of a table's empty row.
    Blank,
    /// A URL, a JSON object, a comment or an empty line.
    Line(Line),
    Fields(u64, Fields),
}

pub trait List: Send {
    fn next_entry(&mut self) -> io::Result<Option<Entry>>;

    /// Whether the next entry has yet to arrive.
    fn would_wait(&self) -> bool;
}

impl List for Lines {
    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        Ok(self.next()?.map(Entry::Line))
    }

    fn would_wait(&self) -> bool {
        Lines::would_wait(self)
    }
}

pub fn open(bytes: Bytes, name: &str, layout: &Layout, may_stall: bool) -> io::Result<Box<dyn List>> {
    let mut lines = match bytes::unpack(bytes)? {
        Unpacked::Workbook(bytes) => return table::of_workbook(bytes, layout),
        Unpacked::Text(bytes) => Lines::new(bytes, may_stall),
    };
    let (mut head, mut size, mut last_line) = (Vec::<Line>::new(), 0, 0);
    let (mut has_content, mut has_url) = (false, false);
    // A pipe's first URL is fetched without waiting to see what follows it.
    while head.len() < HEAD_ROWS && size < 4 * LONGEST_LINE && !(has_url && lines.would_wait()) {
        if !has_content && Values::begin(lines.upcoming()?) {
            return Ok(Box::new(Values::new(lines, last_line + 1)));
        }
        let Some(line) = lines.next()? else { break };
        last_line = line.number;
        let text = address::trim(&line.text);
        if !has_content && is_remark(text) {
            continue;
        }
        if !has_content && is_markup(text) {
            return Err(io::Error::other(
                "it is HTML, XML or rich text, not a list; a sitemap is given by its URL, with --sitemap",
            ));
        }
        if !has_content && text.starts_with('{') {
            lines.put_back(vec![line]);
            return Ok(Box::new(lines));
        }
        has_content |= !text.starts_with('#');
        has_url |= text.split(table::DELIMITERS).any(address::is_url);
        size += text.len();
        head.push(line);
    }
    let name = name.to_ascii_lowercase();
    let is_named_table = [".csv", ".tsv"].iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
    table::of_text(lines, head, is_named_table, layout)
}

/// Whether a line is empty, or a comment in any kind of list. In a table, `#12` may be a value.
pub fn is_remark(text: &str) -> bool {
    let is_comment = |rest: &str| {
        rest.starts_with([' ', '#']) || rest.starts_with("http") || !rest.contains(table::DELIMITERS)
    };
    // A list copied from Markdown brings its fences.
    text.is_empty()
        || text.starts_with("```")
        || text.starts_with("// ")
        || text.strip_prefix('#').is_some_and(is_comment)
}

fn is_markup(text: &str) -> bool {
    ["<?xml", "<!doctype", "<html", "{\\rtf"]
        .iter()
        .any(|mark| text.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark)))
}
