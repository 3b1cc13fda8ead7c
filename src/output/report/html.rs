//! Wraps the data in the page, under a policy that lets it load nothing and run only its own script.

use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

const STYLE: &str = include_str!("page/style.css");
const BODY: &str = include_str!("page/body.html");
const SCRIPT: &str = concat!(
    include_str!("page/words.js"),
    include_str!("page/chart.js"),
    include_str!("page/items.js"),
    include_str!("page/main.js"),
);

pub fn write(data: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let policy = format!(
        "default-src 'none'; style-src {}; script-src {}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash_source(STYLE),
        hash_source(SCRIPT)
    );
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta http-equiv="X-DNS-Prefetch-Control" content="off">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>forbear report</title>
<style>{STYLE}</style>
<body>
{BODY}<script id="data" type="application/json">"#
    )?;
    data.serialize(&mut Serializer::with_formatter(&mut *out, WithoutTags))?;
    writeln!(out, "</script>\n<script type=\"module\">{SCRIPT}</script>")
}

/// A browser drops carriage returns before it hashes, and a checkout on Windows may have them.
fn hash_source(code: &str) -> String {
    let hash = digest(&SHA256, code.replace("\r\n", "\n").as_bytes());
    format!("'sha256-{}'", base64::prelude::BASE64_STANDARD.encode(hash))
}

/// Escapes every `<` in the JSON, so that no string can close the `<script>` element that holds it.
struct WithoutTags;

impl Formatter for WithoutTags {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        out.write_all(fragment.replace('<', r"\u003c").as_bytes())
    }
}
