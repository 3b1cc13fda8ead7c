//! Recognises line numbers and the boxes of tasks, so that plain text and Markdown agree on them.

/// Whether these include a class that Pygments, Rouge, Chroma, highlight.js, Prism or another gives to line numbers.
pub(crate) fn names_line_numbers(classes: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "blob-num", "gutter", "hljs-ln-numbers", "line-number", "line-numbers", "line-numbers-rows", "lineno",
        "linenodiv", "linenos", "linenumber", "ln", "lnt", "rouge-gutter",
    ];
    classes.split_ascii_whitespace().any(|class| NAMES.contains(&class))
}

pub(crate) fn is_numbers(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace())
}

#[derive(Clone, Copy)]
pub(crate) enum Task {
    Done,
    ToDo,
}

impl Task {
    /// The task that an `input` at the start of a list item shows. `kind` is its `type`, and `has` says whether it
    /// has an attribute.
    pub(crate) fn of_input(kind: Option<&str>, has: impl Fn(&str) -> bool) -> Option<Task> {
        // A box that can be ticked and has a name belongs to a form or a menu.
        let is_task =
            kind?.eq_ignore_ascii_case("checkbox") && (has("disabled") || !has("name") && !has("id"));
        is_task.then(|| if has("checked") { Task::Done } else { Task::ToDo })
    }

    pub(crate) const fn mark(self) -> &'static str {
        match self {
            Task::Done => "[x]",
            Task::ToDo => "[ ]",
        }
    }
}
