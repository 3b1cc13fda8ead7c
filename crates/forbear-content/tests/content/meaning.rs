//! Text that is derived from a page may lose layout, and never changes meaning.

use forbear_content::Validation;
use serde_json::json;

use crate::forms::{article, markdown, text};
use crate::{HTML, convert, holds, validate_by};

/// Checks pages, with their text and their Markdown. `=` means that the Markdown is the same as the text.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let mut faults = Vec::new();
    for &(page, as_text, as_markdown) in cases {
        let expected = [as_text, if as_markdown == "=" { as_text } else { as_markdown }];
        let found = [convert(text, page), convert(markdown, page)];
        if found != expected {
            faults.push(format!("{page}: {found:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn raised_and_lowered_text_stays_apart_where_it_matters() {
    check(&[
        ("10<sup>6</sup> $19<sup>99</sup> 10<sup>-3</sup>", "10^6 $19^99 10^-3", "="),
        ("x<sup>2</sup>y 2<sup>n+1</sup> 2<sup>2<sup>n</sup></sup>", "x^2 y 2^(n+1) 2^(2^n)", "="),
        ("101<sub>2</sub> x<sub>i</sub> log<sub>2</sub>8", "101_2 x_i log2 8", r"101\_2 x\_i log2 8"),
        (
            "H<sub>2</sub>O 1<sup>st</sup> Acme<sup>®</sup> <sup>$</sup>19<sup>.99</sup>",
            "H2O 1st Acme® $19.99",
            "=",
        ),
        ("1<sup>1</sup>/<sub>2</sub> <sup>3</sup>&frasl;<sub>4</sub>", "1 1/2 3⁄4", "="),
        (
            "<sup>1</sup>2020 and 19<small>99</small> but 1<b>0</b>0",
            "1 2020 and 19 99 but 100",
            "1 2020 and 19 99 but 1**0**0",
        ),
        ("In 2020.<sup><a href=/n>3</a></sup>", "In 2020.^3", "In 2020.^[3](https://shop.example/n)"),
        ("<h1>10<sup>6</h1>7", "10^6\n\n7", "# 10^6\n\n7"),
    ]);
    let prose = "A sentence, which is long enough to be taken for an article, counts 10<sup>6</sup> lamps. ";
    let page = format!("<nav><a href=/>Home</a></nav><article><p>{}</article>", prose.repeat(9));
    assert!(convert(article, &page).starts_with(&prose.replace("<sup>6</sup>", "^6")));
}

#[test]
fn a_span_means_what_its_style_says() {
    check(&[
        (
            r#"10<span class="a" style="color: red; Vertical-Align: super"><span>6</span>0</span>7"#,
            "10^60 7",
            "=",
        ),
        ("V<span style=vertical-align:sub>max</span>", "V_max", r"V\_max"),
        ("<span style='text-decoration:line-through red!important'>$20</span> $15", "~~$20~~ $15", "="),
        ("<p><span style=text-decoration:line-through>a<p>b</span>", "~~a~~\n\nb", "="),
        ("19<span style=vertical-align:top>99</span> <span style=display:none>7</span>5", "19 99 7 5", "="),
        ("20<span style='vertical-align:baseline;text-decoration:none'>19</span>", "2019", "="),
    ]);
}

#[test]
fn cents_stay_apart_from_their_price_and_other_split_numbers_stay_whole() {
    check(&[
        ("$19<span class=cents>99</span>", "$19 99", "="),
        ("<span>€</span> <span>1,299</span><span>00</span>", "€ 1,299 00", "="),
        ("$19.<span>99</span> $1,2<span>50</span> $1<span>500</span>", "$19.99 $1,250 $1500", "="),
        ("$5 in 20<span>19</span>, $1<span>50 million</span>", "$5 in 2019, $150 million", "="),
    ]);
    for rule in ["$150", "$1 50"] {
        assert!(holds(HTML, "$1<span>50</span>", rule), "{rule}");
    }
}

#[test]
fn formulas_quotations_and_corrections_keep_their_marks() {
    check(&[
        (
            "<math><semantics><msup> <mn>10</mn> <mn>6</mn> </msup><annotation>10^6</annotation></semantics></math>",
            "10^6",
            "=",
        ),
        (
            "<math><mn>2</mn><mspace/><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow></mfrac></math>",
            "2 1/(a+1)",
            "=",
        ),
        (
            "<math><msqrt><mn>2</mn></msqrt><mo>+</mo><mroot><mn>8</mn><mn>3</mn></mroot></math>",
            "√(2)+8^(1/3)",
            "=",
        ),
        ("<ruby>漢<rp>(<rt>kan<rp>)</rp>字<rt>ji</ruby>!", "漢(kan)字(ji)!", "="),
        ("<pre>x = <del>1</del><ins>2</ins></pre>", "x = ~~1~~2", "```\nx = ~~1~~2\n```"),
        ("He said <q>no</q>.", "He said “no”.", "="),
        ("<del>20</del><ins>15</ins>", "~~20~~15", "~~20~~ 15"),
        ("Now<s> $20 </s>$15<s></s>", "Now ~~$20~~ $15", "="),
        ("<del><p>a</p><p>b</p></del>c", "~~a~~\n\n~~b~~\n\nc", "="),
        ("<button>1</button><button>2</button><select><option>3<option>4</select>", "1 2\n3\n4", "1 2 3 4"),
        ("<label><input>S</label><label><input>M</label>", "S M", "="),
    ]);
}

#[test]
fn values_keep_their_columns_and_items_their_numbers() {
    check(&[
        (
            "<table><tr><th colspan=2px>A<th>B<tr><td rowspan=2>1<td>2<br>3<td>4</tr><tr><td>5<td>6</table>",
            "A\t\tB\n1\t2 3\t4\n\t5\t6",
            "| A |  | B |\n| - | - | - |\n| 1 | 2  <br>3 | 4 |\n|  | 5 | 6 |",
        ),
        ("<ol reversed><li>a<li><p>b</ol>", "2. a\n\n1. b", "="),
        ("<ol start=5><li>a<li value=9>b<li>c</ol>", "5. a\n9. b\n10. c", "="),
        ("<ol><li>1<li>2</ol>", "1\n2", "1. 1\n2. 2"),
        ("<h2>1<br>2</h2><dl><dt>3<dd>4</dl>", "1\n2\n\n3\n4", "## 1<br>2\n\n**3**\n\n4"),
    ]);
}

#[test]
fn the_lines_of_code_are_neither_joined_nor_doubled() {
    for lines in [
        "<div>a</div><div>  b</div><div><br></div><div>c</div>",
        "<code><div>a\n</div><div>  b\n</div><div>\n</div><div>c\n</div></code>",
        "<div>a</div>\n<div>  b</div>\n\n<div>c</div>\n",
        "<div><p>a<br></p></div><div><p><span>  </span>b</p></div><br>c",
        "a<br>  b<br><br>c",
        "<span style=display:block>a</span><span style=display:block>  b\n</span>\n\nc",
        "<ol><li>a<li>  b<li>\n<li>c</ol>",
        "<table>\n <tr>\n  <td>a</td>\n </tr>\n <tr><td>  b<tr><td>\n<tr><td>c</table>",
    ] {
        check(&[(&format!("<pre>{lines}</pre>"), "a\n  b\n\nc", "```\na\n  b\n\nc\n```")]);
    }
    check(&[("<code><div>a</div><div>b</div></code>", "a\nb", "```\na\nb\n```")]);
}

#[test]
fn a_rule_matches_what_is_typed_or_exported_and_never_a_joined_number() {
    for (page, matching, other) in [
        ("10<sup>6</sup> m<sup>2</sup>", &["10^6 m2", "10⁶ m²", "10^6 m^2", "10"][..], "106"),
        (r#"10<span style="vertical-align:super">6</span>"#, &["10^6", "10⁶"], "106"),
        ("10⁶ m²", &["10^6 m2", "10⁶"], "106"),
        ("10<b>⁶</b>7", &["10^6 7"], "67"),
        ("10<sup>-3</sup>", &["10^-3"], "10-3"),
        ("$19<sup>99</sup>", &["$19", "$19^99"], "1999"),
        ("$19.<sup>99</sup>", &["$19.99"], "1999"),
        ("1½ cups", &["1½", "½ cups"], "11"),
        (
            "H<sub>2</sub>O, V<sub>max</sub>, 1<sup>st</sup>, 2<sup>e</sup>",
            &["H2O, Vmax, 1st, 2e", "H₂O"],
            "H 2",
        ),
        ("Price<sup><a href=#n>1</a></sup>: 40", &["Price", "Price1: 40"], "Price 1"),
        ("Was <s>20</s>15", &["Was 20", "15", "~~20~~"], "2015"),
        ("<ruby>漢<rt>kan</rt>字<rt>ji</rt></ruby>", &["漢字", "kan"], "漢kan"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", &["1/2"], "12"),
    ] {
        for rule in matching {
            assert!(holds(HTML, page, rule), "{rule} in {page}");
        }
        assert!(!holds(HTML, page, other), "{other} in {page}");
    }
    let rules = json!({"expect_regex": ["10⁶"], "expect_css": ["tr"]});
    let Validation::Accepted { evidence, .. } = validate_by(HTML, "<table><td>10<sup>6</sup><td>7", rules)
    else {
        panic!("rejected");
    };
    assert_eq!([&evidence[0].excerpt, &evidence[1].excerpt], ["10^6 7"; 2]);
}
