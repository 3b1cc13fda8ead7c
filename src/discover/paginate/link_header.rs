//! Reads the `Link` header of RFC 8288.

/// The target of the first link whose relations include `wanted`.
pub fn find<'h>(mut header: &'h str, wanted: &str) -> Option<&'h str> {
    loop {
        let (target, rest) = header.split_once('<')?.1.split_once('>')?;
        let parameters = split_outside_quotes(rest, ',').next()?;
        let relations = split_outside_quotes(parameters, ';')
            .filter_map(|parameter| parameter.split_once('='))
            .find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))
            .map_or("", |(_, value)| value.trim().trim_matches(['"', '\'']));
        if relations.split_whitespace().any(|relation| relation.eq_ignore_ascii_case(wanted)) {
            // Sentry links on from its last page too, and says so.
            let leads_nowhere = parameters.contains(r#"results="false""#);
            return Some(target.trim()).filter(|target| !target.is_empty() && !leads_nowhere);
        }
        header = &rest[parameters.len()..];
    }
}

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.split(move |c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == separator && !is_quoted
    })
}
