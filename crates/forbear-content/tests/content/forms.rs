//! Converts a whole body to each form, with absolute links.

use std::io;

use forbear_content::{BodySource, Conversion, Converted, LinkStyle, Selection, TextForm};

fn whole(source: &BodySource<'_>, form: TextForm) -> io::Result<Converted> {
    let conversion =
        Conversion { selection: &Selection::default(), links: LinkStyle::Absolute, evidence: &[] };
    Ok(conversion.convert(source, form)?.0)
}

pub fn text(source: &BodySource<'_>) -> io::Result<Converted> {
    whole(source, TextForm::Text)
}

pub fn markdown(source: &BodySource<'_>) -> io::Result<Converted> {
    whole(source, TextForm::Markdown)
}

pub fn article(source: &BodySource<'_>) -> io::Result<Converted> {
    whole(source, TextForm::Article)
}
