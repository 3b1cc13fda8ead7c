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

/// The markup is that of Material for MkDocs, Sphinx, sphinx-design, sphinx-tabs and MyST.
#[test]
fn numbered_code_tabs_and_tasks_come_out_as_such() {
    let code = "```python\nif a:\n    b(1)\n```";
    let tabs = "**Linux**\n\napt\n\n**macOS**\n\nbrew";
    for (html, expected) in [
        (
            "<div class='language-python highlight'><table class=highlighttable><tr><td class=linenos><div class=linenodiv>\
             <pre><span class=normal><a href=#l1>1</a></span>\n<span class=normal>2</span></pre></div>\
             <td class=code><div><pre><code>if a:\n    b(1)\n</code></pre></div></table></div>",
            code,
        ),
        (
            "<div class=highlight-python><div class=highlight><pre><span class=linenos>1</span>if a:\n\
             <span class=linenos>2</span>    b(<span class=ln2>1</span>)\n</pre></div></div>",
            code,
        ),
        (
            "<div class=tabbed-set><input type=radio checked><input type=radio><div class=tabbed-labels><label>Linux</label>\
             <label>macOS</label></div><div class=tabbed-content><div><p>apt</div><div><p>brew</div></div></div>",
            tabs,
        ),
        (
            "<label class=sd-tab-label>Linux</label><div><p>apt</div><label class=sd-tab-label>macOS</label><div><p>brew</div>",
            tabs,
        ),
        (
            "<div role=tablist><button role=tab aria-controls=a>Linux</button><button role=tab aria-controls=b>macOS</button></div>\
             <div role=tabpanel id=a><p>apt</div><div role=tabpanel id=b hidden><p>brew</div>",
            tabs,
        ),
        (
            "<ul><li><label><input type=checkbox disabled checked><span></span></label> done\
             <li><input type=checkbox disabled> open</ul>",
            "- [x] done\n- [ ] open",
        ),
    ] {
        assert_eq!(crate::convert(crate::forms::markdown, html), expected);
        assert_eq!(crate::convert(crate::forms::article, &format!("<main>{html}</main>")), expected);
    }
}
