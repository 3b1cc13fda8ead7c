use html5gum::IoReader;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

#[rustfmt::skip]
const SCRAPS: &[&str] = &[
    "<p>", "</p>", "<p", "</p", "<a", "<a href=\"x\">", "<br/>", "<P", "<svg", "<x-y:1", "<script>", "</script>",
    "<title", "</title>", "<", "</", ">", ">", ">", "/", "/>", " ", " ", " a", " b=\"", " c='", "=", "\"", "'",
    "=\"a>b\"", "\t", "\r", "\n", "\x0b", "\x0c", "\0", "é", "&amp;", "&not", "&", "<!--", "-->", "<![CDATA[", "]]>",
];

/// Writes down what it is shown.
#[derive(Default)]
struct Transcript(String);

impl Visitor for Transcript {
    fn tag(&mut self, tag: &Tag) -> ControlFlow<(), Option<State>> {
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
    let (mut transcript, stopped) = (Transcript::default(), Cell::new(false));
    let mut gatherer = Gatherer::new(&mut transcript, syntax, &stopped);
    Tokenizer::new_with_emitter(IoReader::new(page), &mut gatherer).try_for_each(|turn| turn)?;
    Ok(transcript.0)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_shortcut_reads_as_the_tokenizer_does(
        scraps in prop::collection::vec(select(SCRAPS), 0..30),
        syntax in select(&[Syntax::Html, Syntax::Xml][..]),
        cut in any::<prop::sample::Index>(),
    ) {
        let page = format!("<i>{}", scraps.concat()).into_bytes();
        let (first, second) = page.split_at(cut.index(page.len()));
        let mut transcript = Transcript::default();
        scan(first.chain(second), syntax, &mut transcript)?;
        prop_assert_eq!(transcript.0, by_the_tokenizer_alone(&page, syntax)?);
    }
}
