//! Converts Python's manual, whose 530 real pages are full of headings, code and tables.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use dom_query::Document;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::convert;
use crate::forms::{article, markdown};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(folder).expect("python3.11-doc is installed").flatten().map(|entry| entry.path());
    let paths = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "html")).collect()
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The text of each heading, code block and table, as a Markdown reader finds them.
#[derive(Default)]
struct MarkdownBlocks {
    headings: Vec<String>,
    code: Vec<String>,
    tables: Vec<String>,
}

fn read(markdown: &str) -> MarkdownBlocks {
    let (mut blocks, mut text) = (MarkdownBlocks::default(), String::new());
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_) | Tag::Table(_)) => text.clear(),
            Event::Text(piece) | Event::Code(piece) => text.push_str(&piece),
            Event::End(TagEnd::Heading(_)) => blocks.headings.push(letters(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.code.push(text.trim().to_owned()),
            Event::End(TagEnd::Table) => blocks.tables.push(letters(&text)),
            _ => {}
        }
    }
    blocks
}

#[test]
#[ignore = "needs python3.11-doc"]
fn markdown_keeps_every_heading_code_block_and_table() {
    let pages = pages(Path::new("/usr/share/doc/python3.11/html"));
    assert!(pages.len() >= 500, "only {} pages", pages.len());
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for pages in pages.chunks(pages.len().div_ceil(cores)) {
            scope.spawn(|| assert_nothing_is_lost(pages));
        }
    });
}

fn assert_nothing_is_lost(pages: &[PathBuf]) {
    let mut losses = Vec::new();
    for path in pages {
        let html = fs::read_to_string(path).expect("a page");
        let (page, found) = (Document::from(&*html), read(&convert(markdown, &html)));
        let mut check = |selector, found: &[String], simplify: fn(&str) -> String| {
            let mut found = found.iter();
            let mut wanted = page.select(selector).iter().map(|element| simplify(&element.text()));
            if let Some(lost) = wanted.find(|wanted| !found.any(|found| found == wanted)) {
                losses.push(format!("{}: {selector}: {lost:.80}", path.display()));
            }
        };
        check("h1, h2, h3, h4, h5, h6", &found.headings, letters);
        check("pre", &found.code, |code| code.trim().to_owned());
        // The manual's other tables lay out its indexes in columns.
        check("table.docutils", &found.tables, letters);
    }
    assert!(losses.is_empty(), "{}", losses.join("\n"));
}

#[test]
#[ignore = "needs python3.11-doc"]
fn an_article_keeps_every_signature_and_code_block_and_no_footer() {
    let pages = pages(Path::new("/usr/share/doc/python3.11/html"));
    thread::scope(|scope| {
        for pages in pages.chunks(pages.len().div_ceil(2)) {
            scope.spawn(move || pages.iter().for_each(|path| assert_article_is_whole(path)));
        }
    });
}

fn assert_article_is_whole(path: &Path) {
    let html = fs::read_to_string(path).expect("a page");
    let (page, article) = (Document::from(&*html), convert(article, &html));
    assert!(!article.contains("Please donate") && !article.contains("Previous topic"), "{}", path.display());
    let texts = Parser::new(&article).filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(letters(&text)),
        _ => None,
    });
    let found: String = texts.collect();
    let mut rest = &found[..];
    for wanted in page.select("[role=main] :is(dt.sig, pre)").iter().map(|element| letters(&element.text())) {
        let at = rest.find(&wanted).unwrap_or_else(|| panic!("{} lacks {wanted:.80}", path.display()));
        rest = &rest[at + wanted.len()..];
    }
}
