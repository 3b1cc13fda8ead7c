use forbear_content::{Rules, Validation, ValidationFault};
use serde_json::{Value, json};

use super::{HTML, validate_by};

const PAGE: &str = r#"<title>Lamp</title><meta property="og:image" content=" /a.png ">
    <script type="application/ld+json">{"@graph": [{"@type": "WebSite", "name": "Shop"},
        {"@type": ["Product"], "name": "Lamp", "offers": [{"price": 40.10}, {"price": "45"}]}]}</script>
    <script>var stock = {"count": 7}; // SKU 0</script>
    <p class=price></p><p class=price>1&nbsp;299 <b>€</b></p><p>SKU <b>0042</b>, 3 m²</p>
    <ul><li>red<li>blue</ul><a href="mailto:a@b.example">Write</a>"#;

fn read(
    content_type: Option<&str>,
    body: &str,
    fields: &[&str],
) -> Result<String, (ValidationFault, String)> {
    match validate_by(content_type, body, json!({"fields": fields})) {
        Validation::Accepted { fields, .. } => Ok(fields.unwrap_or_default()),
        Validation::Rejected { fault, detail, .. } => Err((fault, detail)),
    }
}

#[test]
fn each_kind_of_expression_reads_a_page() {
    for (field, expected) in [
        ("x=css:.price", json!("1 299 €")),
        ("x=css:title", json!("Lamp")),
        ("x[]=css:li", json!(["red", "blue"])),
        ("x=css:meta[property='og:image']@content", json!("/a.png")),
        ("x=css:a[href$='@b.example']", json!("Write")),
        ("x=jsonld:Product.name", json!("Lamp")),
        ("x[]=jsonld:offers.price", json!([40.1, "45"])),
        ("x=jsonld:$.offers[1].price", json!("45")),
        (r"x=regex:SKU (\d+)", json!("0042")),
        (r"x=regex:\d m\S", json!("3 m²")),
        (r#"x=regex:"count": (\d+)"#, json!("7")),
        ("x?=css:.absent", Value::Null),
        ("x?=$.not_json", Value::Null),
        ("x[]?=css:.absent", json!([])),
    ] {
        let found: Value = serde_json::from_str(&read(HTML, PAGE, &[field]).unwrap()).unwrap();
        assert_eq!(found["x"], expected, "{field}");
    }
}

#[test]
fn json_keeps_its_digits_and_its_types() {
    let body = r#"{"id": 123456789012345678901, "price": 1.50, "tags": ["a"], "gone": false, "parts": [{"n": 1}, {"n": 2}]}"#;

    let found = read(
        Some("application/json"),
        body,
        &["id=$.id", "price=$.price", "tags=$.tags", "gone=$.gone", "n[]=$.parts[*].n"],
    );

    assert_eq!(
        found.unwrap(),
        r#"{"id":123456789012345678901,"price":1.50,"tags":["a"],"gone":false,"n":[1,2]}"#
    );
}

#[test]
fn a_required_field_is_evidence() {
    for (content_type, body, field) in [
        (HTML, PAGE, "x=css:.absent"),
        (HTML, PAGE, "x[]=css:.absent"),
        (HTML, PAGE, "x=$.a"),
        (Some("application/json"), r#"{"a": null}"#, "x=$.a"),
    ] {
        let (fault, detail) = read(content_type, body, &[field]).unwrap_err();
        assert!(
            fault == ValidationFault::ExpectedContentMissing && detail.contains("field `x` is missing"),
            "{detail}"
        );
    }
    let long = json!({"a": "x".repeat(2 << 20)}).to_string();
    assert_eq!(read(Some("application/json"), &long, &["x?=$.a"]).unwrap_err().0, ValidationFault::TooLarge);
}

#[test]
fn a_bad_definition_is_named() {
    for fields in [
        &["price"][..],
        &["=$.a"],
        &["$.a[?@.b==1]"],
        &["x=.price"],
        &["x=css:"],
        &["x=css:a["],
        &["x=regex:("],
        &["x=$.a", "x?=$.b"],
    ] {
        let rules =
            Rules { fields: fields.iter().map(|text| text.to_string()).collect(), ..Rules::default() };
        assert!(rules.check().unwrap_err().contains("field"), "{fields:?}");
    }
}

#[test]
fn any_white_space_may_follow_a_name() {
    for field in ["x =css:title", "x\t=css:title", "x\u{a0}=css:title", "x\t?\t=css:title"] {
        assert_eq!(read(HTML, PAGE, &[field]).unwrap(), r#"{"x":"Lamp"}"#, "{field:?}");
    }
}
