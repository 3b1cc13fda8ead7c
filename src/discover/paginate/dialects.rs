//! Plays the chains of `dialects.txt`, and checks what follows each page.

use super::tests::{Exchange, get, pagination};
use super::*;

type Turn = Result<(Sequel, PageShape), Rejection>;

fn request(line: &str) -> RequestSpec {
    let (query, body) =
        line.split_once(' ').map_or((line, None), |(query, body)| (query, Some(body.to_owned())));
    RequestSpec { method: body.as_ref().map(|_| "POST".into()), body, ..get(query.trim_end_matches('?')) }
}

/// How a chain has ended, as the file writes it, and the message.
fn ending(turn: &Turn) -> (&str, &str) {
    match turn {
        Ok((Sequel::End { warning: None }, _)) => ("end", ""),
        Ok((Sequel::End { warning: Some(why) }, _)) => ("warning", why),
        Ok((Sequel::Missing { reason, why, .. }, _)) | Err((reason, why)) => (reason.name(), why),
        Ok((Sequel::Next(next), _)) => ("next", next.url.as_str()),
    }
}

fn play(chain: &str) -> Result<(), String> {
    let (mut paging, mut page, mut turn) = (Pagination::default(), Exchange::of(get(""), ""), None::<Turn>);
    for line in chain.lines().skip(1) {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        match (kind, &turn) {
            ("with", _) => paging = pagination(rest).expect("valid keys"),
            (">", None) => page.request = request(rest),
            (">", Some(Ok((Sequel::Next(next), shape)))) if *next == request(rest) => {
                page = page.then(next, *shape)
            }
            ("+", _) => {
                page.headers.extend(rest.split_once(": ").map(|(name, value)| (name.into(), value.into())))
            }
            ("<", _) => {
                page.body = rest.into();
                turn = Some(page.turn(&paging));
            }
            ("paste", Some(last)) => {
                let (_, table) = ending(last).1.split_once("paginate = ").expect("a line to paste");
                paging = pagination(table).expect("valid keys");
                turn = Some(page.turn(&paging));
            }
            ("=", Some(last)) => {
                let (name, words) = rest.split_once(' ').unwrap_or((rest, ""));
                if ending(last).0 != name || !ending(last).1.contains(words) {
                    return Err(format!("expected `{line}`, got {:?}", ending(last)));
                }
            }
            _ => {
                return Err(format!(
                    "expected `{line}`, got {:?}",
                    turn.map(|turn| turn.map(|(sequel, _)| sequel))
                ));
            }
        }
    }
    Ok(())
}

#[test]
fn each_chain_goes_as_it_is_written() {
    let chains: Vec<_> =
        include_str!("dialects.txt").split("\n\n").filter(|chain| chain.starts_with('#')).collect();
    let failure = |chain: &&str| Some(format!("{}: {}", chain.lines().next()?, play(chain).err()?));
    let failures: Vec<_> = chains.iter().filter_map(failure).collect();
    assert!(!chains.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn empty_pages_with_new_cursors_stall_at_the_hundredth() {
    let mut page = Exchange::of(get(""), "");
    for number in 1..=100 {
        page.body = format!(r#"{{"items":[],"nextPageToken":"t{number}"}}"#).into();
        match page.turn(&Pagination::default()) {
            Ok((Sequel::Next(next), shape)) if number < 100 => page = page.then(&next, shape),
            turn => assert_eq!((number, ending(&turn).0), (100, "pagination_stalled")),
        }
    }
}

#[test]
fn a_chain_that_release_1_began_goes_on() {
    let before =
        serde_json::from_str(r#"{"keys":18446744073709551615,"objects":7}"#).expect("a stored shape");
    let mut page = Exchange::of(get(""), "").then(&get("?page=5"), before);
    for (body, expected) in [
        (r#"{"items":[1],"total":9,"next":"?page=6"}"#, "next"),
        (r#"{"items":[1],"total":9}"#, "end"),
        (r#"{"items":[1],"total":9,"next":null}"#, "end"),
    ] {
        page.body = body.into();
        assert_eq!(ending(&page.turn(&Pagination::default())).0, expected, "{body}");
    }
}

#[test]
fn only_a_plain_sign_is_told_when_nothing_is_paginated() {
    for (query, body, says_more) in [
        ("", r#"{"results":[{"id":1}],"next":"?page=2"}"#, true),
        ("", r#"{"items":[1],"next_cursor":"a"}"#, true),
        ("", r#"{"data":{"a":{"nodes":[{}],"pageInfo":{"hasNextPage":true}}}}"#, true),
        ("?page=1", r#"{"items":[1],"page":1,"total_pages":3}"#, true),
        ("?page=2", r#"{"items":[1],"page":2,"total_pages":3}"#, false),
        ("", r#"{"items":[1],"next_cursor":"a","has_more":false}"#, false),
        ("", r#"{"items":[{"next":"/a","has_more":true}]}"#, false),
        ("", r#"{"title":"Episode 1","next":"/episodes/2"}"#, false),
        ("", r#"{"total":4999,"pages":3,"items":[{"sku":"a"}]}"#, false),
    ] {
        let mut page = Exchange::of(get(query), body);
        page.headers.insert("content-type".into(), "application/json".into());
        assert_eq!(page.read(|page, source| page.says_more(source)), says_more, "{body}");
    }
}
