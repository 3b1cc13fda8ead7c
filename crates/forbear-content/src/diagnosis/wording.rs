//! What stand-in pages say of themselves, in a few widely used languages.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Challenge,
    NotFound,
    Login,
    Consent,
    JavaScript,
}

/// Each must be a whole part of a heading, so that "How to fix a 404" is not one.
const HEADINGS: [(Topic, &str); 4] = [
    (
        Topic::Challenge,
        "just a moment|attention required|access denied|checking your browser|(security|robot) check\
         |human verification|are you (a )?(human|robot)|pardon our interruption",
    ),
    (
        Topic::NotFound,
        "((oops|sorry|error|http|404)[ ,.!]*)*(404( error)?\
         |((page|file|product|item|article) )?(not|nothing) found\
         |(th(e|is|at) )?page (does not exist|doesn.t exist|(can.?t|cannot|could not) be found))\
         |seite nicht gefunden|page (introuvable|non trouvée)\
         |p[áa]gina (no encontrada|não encontrada|non trovata)\
         |страница не найдена|页面不存在|ページが見つかりません",
    ),
    (
        Topic::Login,
        "(please )?(log|sign) ?(in|on)( required| to .{1,40})?\
         |anmelden|connexion|iniciar sesión|вход|登录|ログイン",
    ),
    (
        Topic::Consent,
        "before you continue.{0,40}|cookie consent|we value your privacy|bevor sie .{0,30}fortfahren",
    ),
];

/// Each may be anywhere in a page that says little else.
const PHRASES: [(Topic, &str); 5] = [
    (
        Topic::Challenge,
        "(verify|verifying|confirm|prove) (that )?you(.re| are) (a human|human|not a (ro)?bot)\
         |checking your browser|unusual traffic from your",
    ),
    (
        Topic::NotFound,
        "404 not found|(page|product|item|article)( you[^.]{1,30})? ((was )?not found\
         |(could not|couldn.t|cannot|can.t) be found\
         |(does not|doesn.t) exist|no longer exists)\
         |(could not|couldn.t|cannot|can.t) find (the|that|this) page",
    ),
    (
        Topic::Login,
        "(log|sign) ?in to (continue|view|see|read|access)|(must|need to) (be (logged|signed)|log|sign) in",
    ),
    (
        Topic::Consent,
        "(accept|reject|allow) (all )?cookies|cookies.*(accept|reject) all|cookies.*alle akzeptieren",
    ),
    (
        Topic::JavaScript,
        "(enable|activate|turn on|requires?|without) javascript\
         |javascript (is )?(required|disabled|enabled)|(^| )loading([.]{3}|$)",
    ),
];

/// A longer text is not a heading of a stand-in page.
const MAX_HEADING: usize = 200;

/// What a title or heading announces, with or without the site's name beside it.
pub(super) fn topic(heading: &str) -> Option<Topic> {
    static WHOLE: LazyLock<Vec<(Topic, Regex)>> = LazyLock::new(|| compile(&HEADINGS, "^", "[.!?… ]*$"));
    if heading.len() > MAX_HEADING {
        return None;
    }
    let heading = heading.to_lowercase();
    let parts = heading.split(['|', '–', '—', '·', '•', ':']).flat_map(|part| part.split(" - "));
    parts
        .map(str::trim)
        .find_map(|part| WHOLE.iter().find(|(_, regex)| regex.is_match(part)).map(|&(topic, _)| topic))
}

/// `message` is folded and in lower case.
pub(super) fn mentions(message: &str, topic: Topic) -> bool {
    static ANYWHERE: LazyLock<Vec<(Topic, Regex)>> = LazyLock::new(|| compile(&PHRASES, "", ""));
    ANYWHERE.iter().any(|(about, regex)| *about == topic && regex.is_match(message))
}

fn compile(table: &[(Topic, &str)], before: &str, after: &str) -> Vec<(Topic, Regex)> {
    let regex =
        |words| Regex::new(&format!("{before}({words}){after}")).expect("the table holds valid regexes");
    table.iter().map(|&(topic, words)| (topic, regex(words))).collect()
}
