//! Checks the rows that lists of every kind give.

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::Rows;
use super::lines::MAX_LINE_BYTES;
use crate::model::{InputRow, Layout};
use crate::settings::{GivenSettings, SavedSettings, Settings};

fn read_with(name: &str, bytes: impl AsRef<[u8]>, layout: &Layout) -> Result<Vec<InputRow>, String> {
    let settings = Settings::resolve(GivenSettings::default(), SavedSettings::default(), &|_| None).unwrap();
    let bytes = Box::new(Cursor::new(bytes.as_ref().to_vec()));
    let mut reader = Rows::of_list(bytes, name, layout, false).map_err(|error| error.to_string())?;
    let mut rows = Vec::new();
    loop {
        match reader.batch(3, &settings).map_err(|error| error.to_string())? {
            batch if batch.is_empty() => return Ok(rows),
            batch => rows.extend(batch),
        }
    }
}

#[track_caller]
fn read(name: &str, bytes: impl AsRef<[u8]>) -> Vec<InputRow> {
    read_with(name, bytes, &Layout::default()).unwrap()
}

#[track_caller]
fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> String {
    read_with(name, bytes, &Layout::default()).unwrap_err()
}

/// Each row's URL as it would be sent, or why it would not.
fn urls(rows: &[InputRow]) -> Vec<&str> {
    rows.iter()
        .map(|row| row.request.as_ref().map_or_else(String::as_str, |(spec, _)| spec.url.as_str()))
        .collect()
}

fn fingerprints(rows: &[InputRow]) -> Vec<i64> {
    rows.iter().map(|row| row.fingerprint).collect()
}

fn columns(pairs: &[(&str, &str)]) -> Layout {
    Layout {
        sheet: None,
        columns: pairs.iter().map(|&(field, name)| (field.into(), name.into())).collect(),
        ..Layout::default()
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A workbook of named sheets, each the XML inside `<worksheet>`. The link `link` leads to
/// `https://a.com/linked`.
fn workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let relation = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{KINDS}/{kind}" Target="{target}"/>"#)
    };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |path: &str, root: &str, inside: &str| {
        zip.start_file(path, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
            .unwrap();
        write!(zip, r#"<{root} xmlns:r="{KINDS}">{inside}</{root}>"#).unwrap();
    };
    let (mut list, mut relations) = (String::new(), String::new());
    for (name, xml) in sheets {
        list += &format!(r#"<sheet name="{name}" r:id="{name}"/>"#);
        relations += &relation(name, "worksheet", &format!("worksheets/{name}.xml"));
        add(&format!("xl/worksheets/{name}.xml"), "worksheet", xml);
        let link = relation("link", "hyperlink", "https://a.com/linked");
        add(&format!("xl/worksheets/_rels/{name}.xml.rels"), "Relationships", &link);
    }
    add("_rels/.rels", "Relationships", &relation("book", "officeDocument", "xl/workbook.xml"));
    add("xl/workbook.xml", "workbook", &format!("<sheets>{list}</sheets>"));
    add("xl/_rels/workbook.xml.rels", "Relationships", &relations);
    zip.finish().unwrap().into_inner()
}

/// A sheet of comma-separated rows, in which `=` begins a formula.
fn sheet(rows: &str) -> String {
    let cell = |text: &str| match text.strip_prefix('=') {
        Some(formula) => format!(r#"<c t="str"><f>{formula}</f><v>label</v></c>"#),
        None if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        None => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let rows = rows.lines().map(|row| format!("<row>{}</row>", row.split(',').map(cell).collect::<String>()));
    format!("<sheetData>{}</sheetData>", rows.collect::<String>())
}

const TABLE: &str = "id,url,required,note\n1,https://a.com/café au lait,yes,x\n2,https://a.com/b,no,y\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = read("list.csv", TABLE);
    assert_eq!(urls(&clean), ["https://a.com/caf%C3%A9%20au%20lait", "https://a.com/b"]);
    assert_eq!((clean[1].id.as_deref(), clean[1].required, clean[1].line), (Some("2"), false, 3));
    assert_eq!(clean[1].meta.as_deref(), Some(r#"{"note":"y"}"#));

    let objects = [
        r#"{"note": "x", "id": 1, "URL": "a.com/caf\u00e9 au lait", "required": "TRUE"}"#,
        r#"{"id": "2", "link": "https://a.com/b", "Required": 0, "note": "\u0079"}"#,
    ];
    let texts = [
        format!("\u{feff}{TABLE}"),
        TABLE.replace('\n', "\r\n"),
        TABLE.replace('\n', "\r"),
        TABLE.replace(',', ";"),
        TABLE.replace(',', "\t"),
        TABLE.replace(',', ", "),
        TABLE.replace('\n', ",\n,,,\n\n# a remark, with a comma\n"),
        TABLE.replace("url", "Link").replace("id", " ID ").replace("yes", "1").replace(",no,", ",FALSE,"),
        TABLE.replace("url", "Website").replace("https://", ""),
        format!("sep=|\n{}", TABLE.replace(',', "|")),
        format!("Links\nExported from,https://app.com/\n\n{TABLE}"),
        "note,required,url,id\n\"x\",y,\"https://a.com/café au lait\",1\ny,n,https://a.com/b,2".to_owned(),
        format!("```csv\n{TABLE}```\n"),
        objects.join("\n"),
        format!("// exported\n{}", objects.join(",\n")),
        format!("[{}]", objects.join(",")),
        format!("\n[\n{}\n]\n", objects.join(",\n").replace(", ", ",\n  ")),
        objects.join("\n").replace('{', "{\n"),
    ];
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let others = [
        utf16(&texts[0], u16::to_le_bytes),
        utf16(TABLE, u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(TABLE).0.into_owned(),
        workbook(&[("Notes", sheet("Read me")), ("Data", sheet(&format!("Our sources\n{TABLE}")))]),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(others) {
        let shown = String::from_utf8_lossy(&bytes);
        assert_eq!(fingerprints(&read("list.csv", &bytes)), fingerprints(&clean), "{shown}");
        assert_eq!(fingerprints(&read("-", gzip(&bytes))), fingerprints(&clean), "{shown}");
    }
}

#[test]
fn a_text_list_keeps_its_commas_and_defaults_to_https() {
    let rows = read("urls.txt", "https://a.com/1,2\na.com/x;y  # why\n<http://a.com/z>\nwiki.internal/p\n");
    assert_eq!(
        urls(&rows),
        ["https://a.com/1,2", "https://a.com/x;y", "http://a.com/z", "https://wiki.internal/p"]
    );
    assert_eq!(urls(&read("list.csv", "URL\nhttps://a.com/1,2\n")), ["https://a.com/1,2"]);

    for line in ["notes.txt", "ann@a.com", "1.5", "see a.com", "https://a.com https://b.com"] {
        assert!(read("urls.txt", line)[0].request.is_err(), "{line}");
    }
}

#[test]
fn a_table_without_a_header_loses_no_row() {
    let rows = read("list.csv", "Lamp,https://a.com/1\nDesk,https://a.com/2\n");
    assert_eq!(urls(&rows), ["https://a.com/1", "https://a.com/2"]);
    assert_eq!(rows[0].meta.as_deref(), Some(r#"{"column 1":"Lamp"}"#));
}

#[test]
fn joined_files_lose_no_row_to_their_repeated_header() {
    let rows = read("list.csv", "id,url,a,b\n1,a.com/1,,\nid,url,a,b\n2,a.com/2,,\n");
    assert_eq!(urls(&rows), ["https://a.com/1", "https://a.com/2"]);
}

#[test]
fn whole_numbers_are_read_as_spreadsheets_write_them() {
    for text in ["-3", "-3.0", "−3,00", "-3E+00", "(3)", "3-", "-３"] {
        assert_eq!(super::names::parse_whole(text), Some(-3), "{text}");
    }
    for text in ["3.000", "3,000", "3.5", "NaN", "inf", "1e300", ""] {
        assert_eq!(super::names::parse_whole(text), None, "{text}");
    }
}

#[test]
fn a_column_is_a_field_only_if_its_value_fits_or_it_is_chosen() {
    let table = "url,priority,method,mode,claims,SKU\nhttps://a.com/,high,post,air,\"a, b\",7\n";
    let row = read("list.csv", table).remove(0);
    assert_eq!(row.meta.unwrap(), r#"{"priority":"high","method":"post","mode":"air","SKU":"7"}"#);
    assert_eq!(row.claims, ["a", "b"]);

    let row =
        read_with("list.csv", table, &columns(&[("method", "method"), ("id", "sku")])).unwrap().remove(0);
    assert_eq!((row.id.as_deref(), row.request.unwrap().0.method.as_deref()), (Some("7"), Some("POST")));
    let rows = read_with("list.csv", table, &columns(&[("priority", "2")])).unwrap();
    assert_eq!(urls(&rows), ["`priority` must be a whole number"]);
    assert!(read_with("list.csv", table, &columns(&[("url", "Site")])).unwrap_err().contains("`Site`"));
}

#[test]
fn meta_keeps_its_order_and_its_digits_but_order_makes_no_row_different() {
    let rows = read(
        "items.jsonl",
        r#"{"url":"a.com","z":1.50,"a":{"y":1,"x":2}}
           {"a":{"x":2, "y":1},"url":"a.com","z":1.50}
           {"a":{"x":1, "y":2},"url":"a.com","z":1.50}"#,
    );
    assert_eq!(rows[0].meta.as_deref(), Some(r#"{"z":1.50,"a":{"y":1,"x":2}}"#));
    assert_eq!(rows[0].fingerprint, rows[1].fingerprint);
    assert_ne!(rows[0].fingerprint, rows[2].fingerprint);
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused_by_its_cause() {
    assert!(refusal("a.csv", "Site,Logo\nhttps://a.com,https://b.com\n").contains("`Site` and `Logo`"));
    assert!(refusal("a.csv", "name,price\nLamp,4\n").contains("--column"));
    assert!(refusal("a.csv", "url,note\na.com,\"5 inch\nb.com,\"x\"\n").contains("line 2 opens a quote"));
    assert!(refusal("a.json", "[\"a.com\",\n\"b.com\"").contains("cut short"));
    assert!(refusal("a.xls", b"\xd0\xcf\x11\xe0").contains(".xls"));
    assert!(read_with("a.gz", &gzip(TABLE.as_bytes())[..30], &Layout::default()).is_err());
    assert!(urls(&read("a.csv", "id,url\n1,https://a.com/1,2\n"))[0].contains("more cells"));
}

#[test]
fn a_long_line_fails_alone_and_an_endless_one_is_refused() {
    let rows = read("urls.txt", format!("a.com/1\na.com/{}\na.com/3", "x".repeat(MAX_LINE_BYTES)));
    assert!(
        matches!(urls(&rows)[..], ["https://a.com/1", long, "https://a.com/3"] if long.contains("longer than"))
    );
    assert!(Rows::of_list(Box::new(std::io::repeat(b'x')), "-", &Layout::default(), true).is_err());
}

#[test]
fn a_workbook_gives_the_links_behind_its_cells_from_the_sheet_that_is_named() {
    let linked = sheet("Product\nLamp\n=HYPERLINK(\"https://a.com/formula\")")
        + r#"<hyperlinks><hyperlink ref="A2" r:id="link"/></hyperlinks>"#;
    let bytes = workbook(&[("Old", sheet(TABLE)), ("New", linked)]);
    assert!(refusal("a.xlsx", &bytes).contains("--sheet"));

    let rows =
        read_with("a.xlsx", &bytes, &Layout { sheet: Some("new".into()), ..Layout::default() }).unwrap();
    assert_eq!(urls(&rows), ["https://a.com/linked", "https://a.com/formula"]);
    assert_eq!((rows[0].line, rows[0].meta.as_deref()), (2, Some(r#"{"Product":"Lamp"}"#)));
}

#[test]
fn an_empty_name_chooses_no_sheet() {
    let layout = Layout { sheet: Some(String::new()), ..Layout::default() };
    let rows = read_with("a.xlsx", workbook(&[("Data", sheet("url\na.com/1"))]), &layout).unwrap();
    assert_eq!(urls(&rows), ["https://a.com/1"]);
}

#[test]
fn a_workbooks_row_whose_first_cell_is_too_long_is_invalid() {
    let table = format!("url\na.com/1\na.com/{}", "x".repeat(MAX_LINE_BYTES));
    let rows = read("a.xlsx", workbook(&[("Data", sheet(&table))]));
    assert_eq!(urls(&rows), ["https://a.com/1", "the row is longer than 1 MB"]);
}

#[test]
fn an_object_over_several_lines_is_one_row_however_it_is_indented() {
    for indent in ["", " ", "    ", "\t\t\t\t\t\t"] {
        let text = format!("{{\r\n{indent}\"url\": \"https://a.test/\"\r\n}}\r\n");
        let marked = format!("\u{feff}{text}");
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16(&text), utf16(&marked), text.into_bytes(), marked.into_bytes()] {
            let urls: Vec<_> = read("one.json", &bytes).into_iter().map(|row| row.url).collect();
            assert_eq!(urls, ["https://a.test/"], "{bytes:?}");
        }
    }
}

#[test]
fn each_string_or_number_of_an_array_is_a_row_for_a_template() {
    let layout = Layout { placeholders: vec!["1".into()], ..Layout::default() };
    let metas = |text: &str| -> Vec<_> {
        read_with("ids.json", text, &layout).unwrap().into_iter().map(|row| row.meta.unwrap()).collect()
    };
    for text in ["[101, 102]", "[\n  101,\n  102\n]\n"] {
        assert_eq!(metas(text), [r#"{"column 1":101}"#, r#"{"column 1":102}"#], "{text}");
    }
    assert_eq!(metas(r##"[" a", "#12"]"##), [r#"{"column 1":"a"}"#, r##"{"column 1":"#12"}"##]);
    assert_eq!(metas("[2024] Sales"), [r#"{"column 1":"[2024] Sales"}"#]);
}

/// Checks that line numbers rise, since exports page by them, and that each `meta` is one line of JSON.
fn assert_sound(bytes: &[u8]) {
    for (name, layout) in [
        ("-", Layout::default()),
        ("a.csv", Layout::default()),
        ("a.csv", columns(&[("url", "2"), ("id", "a")])),
    ] {
        let rows = read_with(name, bytes, &layout).unwrap_or_default();
        assert!(rows.is_sorted_by(|a, b| a.line < b.line));
        for meta in rows.iter().filter_map(|row| row.meta.as_deref()) {
            assert!(
                serde_json::from_str::<serde::de::IgnoredAny>(meta).is_ok() && !meta.contains('\n'),
                "{meta}"
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_bytes_cause_a_panic(
        start in prop::sample::select(vec![&b""[..], b"\x1f\x8b", b"\xff\xfe", b"\xef\xbb\xbf", b"PK\x03\x04", b"[\"", b"url,a\n"]),
        rest in prop::collection::vec(any::<u8>(), 0..300),
    ) {
        assert_sound(&[start, &rest].concat());
    }

    #[test]
    fn nothing_like_a_list_causes_a_panic(text in r#"(url|id|a|sep=|https://a\.com/|a\.com|\{"url":"a.com",|"a":|[\[\]{}",;|#\\ \t\r\n]|\n|\PC){0,60}"#) {
        assert_sound(text.as_bytes());
    }

    #[test]
    fn no_damage_to_a_sheet_causes_a_panic(place: prop::sample::Index, damage in r#"(<c r="[A-Z]{0,8}[0-9]{0,11}"|<row r="[0-9]{0,11}">| t="[sbde]"|<v>|</c>|[<>/"&0-9]){0,5}"#) {
        let mut xml = sheet(&TABLE.replace('é', "e"));
        xml.insert_str(place.index(xml.len()), &damage);
        let read = read_with("a.xlsx", workbook(&[("Data", xml)]), &Layout::default());
        prop_assert!(!read.is_err_and(|error| error.contains("a sheet is damaged")));
    }
}
