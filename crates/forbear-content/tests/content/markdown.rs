//! Converting a page to Markdown.

use crate::{HTML, text};

#[track_caller]
fn check(html: &str, markdown: &str) {
    assert_eq!(text(HTML, html), markdown);
}

#[test]
fn blocks_and_emphasis() {
    check(
        "<title>T</title><style>p{}</style><h1>Lamp<a href='#lamp'>¶</a></h1><p>A <em>good</em>\n<b>lamp</b>.\
         <script>x</script><template>y</template><blockquote><p>Bright<p>Cheap</blockquote><form>a</form>b",
        "# Lamp\n\nA *good* **lamp**.\n\n> Bright\n> \n> Cheap\n\na\n\nb",
    );
}

#[test]
fn lists() {
    check("<ol start=3><li>a<ul><li>b<li>c</ul><li>d</ol>", "3. a\n    - b\n    - c\n4. d");
    check(
        "<dl><dt>f(<em>x</em>)<dd>Does it.<dt>g<dd>Undoes it.</dl>",
        "**f(x)**\n\nDoes it.\n\n**g**\n\nUndoes it.",
    );
}

#[test]
fn code() {
    check("<pre>\n```\n  a_b &lt; *c*\n</pre>", "````\n```\n  a_b < *c*\n````");
    check("<div class=highlight-rust><div class=highlight><pre>f()</pre></div></div>", "```rust\nf()\n```");
    check("<p><code>a`b</code> <kbd>Ctrl</kbd>", "``a`b`` `Ctrl`");
}

#[test]
fn only_what_would_be_misread_is_escaped() {
    check("<p>snake_case (a-b) 1.5 #1 a > b & c!", "snake_case (a-b) 1.5 #1 a > b & c!");
    check("<p># _a_ *b*", r"\# \_a\_ \*b\*");
}

#[test]
fn links_and_images_are_absolute() {
    check("<a href='../a b' title=t>A</a>", "[A](https://shop.example/a%20b)");
    check("<base href='/x/'><img src=a.png alt=A>", "![A](https://shop.example/x/a.png)");
    check("<img src='data:image/gif;base64,R0' data-src='//cdn.example/a'>", "![](https://cdn.example/a)");
    check("<a href='javascript:go()'>Go</a> <img src='data:,' alt=Logo>", "Go Logo");
    check("<a href=/a><h2>Card</h2><p>Text</p></a>", "## [Card](https://shop.example/a)\n\nText");
}

#[test]
fn tables_keep_each_value_under_its_heading() {
    check(
        "<table><tr><td><th colspan=2>B<tr><td rowspan=2>a<td>b|<td>c<tr><td>d<tr><td>e</table>",
        "|  | B |  |\n| - | - | - |\n| a | b\\| | c |\n|  | d |  |\n| e |  |  |",
    );
}

#[test]
fn layout_tables_give_way_to_their_content() {
    check(
        "<table><tr><td><h1>Lamp</h1><td><table><tr><th>A<th>B<tr><td>1<td>2</table></table>",
        "# Lamp\n\n| A | B |\n| - | - |\n| 1 | 2 |",
    );
}

#[test]
fn malformed_markup_is_repaired_as_browsers_do() {
    check("<p><b>a<p>b</b> c</div></table><a href='", "**a**\n\n**b** c");
    check("", "");
}

#[test]
fn other_text_is_left_alone() {
    assert_eq!(text(Some("text/csv"), "\u{feff}a_b,*\r\n"), "a_b,*\r\n");
    assert_eq!(text(Some("text/xml"), "<a>b</a>"), "<a>b</a>");
}

#[test]
fn an_address_keeps_its_ampersands() {
    check("<a href='/?a=1&amp;b=2&c'>A</a>", "[A](https://shop.example/?a=1&b=2&c)");
    check("<img src='/?a&amp;b'>", "![](https://shop.example/?a&b)");
    // A Markdown reader would take this one for ©.
    check("<a href='/?a&amp;copy;'>A</a>", "[A](https://shop.example/?a&amp;copy;)");
}
