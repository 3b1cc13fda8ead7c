//! Checks that the fast path reads markup exactly as the tokenizer does.

use html5gum::IoReader;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "<p>", "</p>", "<p", "</p", "<a", "<a href=\"x\">", "<br/>", "<P", "<svg", "<x-y:1", "<script>", "</script>",
    "<title", "</title>", "<", "</", ">", ">", ">", "/", "/>", " ", " ", " a", " b=\"", " c='", "=", "\"", "'",
    " d=\"e\"", " f='g h'", " i-_:1=\"\"", " J=\"k\"", "<a d=\"", "\">", "<a i", "<a i>", "<a i/>",
    "=\"a>b\"", "\t", "\r", "\n", "\x0b", "\x0c", "\0", "é", "&amp;", "&not", "&", "<!--", "-->", "<![CDATA[", "]]>",
];

/// Records every tag and text that it receives.
#[derive(Default)]
struct TokenLog(String);

impl MarkupVisitor for TokenLog {
    fn tag(&mut self, tag: &Tag) -> AfterTag {
        let Tag { name, is_end, self_closing, attributes } = tag;
        self.0 += &format!("«{} {is_end} {self_closing} {attributes:?}»", name.escape_ascii());
        ControlFlow::Continue(content_state(name).filter(|_| !is_end))
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        self.0 += text;
        ControlFlow::Continue(())
    }

    fn wants_attributes(&self, tag: &[u8]) -> bool {
        tag == b"a"
    }
}

fn by_the_tokenizer_alone(page: &[u8], syntax: Syntax) -> io::Result<String> {
    let (mut log, stopped) = (TokenLog::default(), Cell::new(false));
    let mut assembler = TokenAssembler::new(&mut log, syntax, &stopped);
    Tokenizer::new_with_emitter(IoReader::new(page), &mut assembler).try_for_each(|turn| turn)?;
    Ok(log.0)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_fast_path_reads_as_the_tokenizer_does(
        fragments in prop::collection::vec(select(FRAGMENTS), 0..30),
        syntax in select(&[Syntax::Html, Syntax::Xml][..]),
        cut in any::<prop::sample::Index>(),
    ) {
        let page = format!("<i>{}", fragments.concat()).into_bytes();
        let (first, second) = page.split_at(cut.index(page.len()));
        let mut log = TokenLog::default();
        scan(first.chain(second), syntax, &mut log)?;
        prop_assert_eq!(log.0, by_the_tokenizer_alone(&page, syntax)?);
    }
}
