//! Follows the line numbers and the task boxes of a page as its markup streams by.

use crate::markup::Tag;
use crate::widgets::{Task, is_numbers, names_line_numbers};

#[derive(Default)]
pub(super) struct Widgets {
    /// The name of the open element that holds line numbers, and how many of that name are open inside it.
    numbers: Option<(Vec<u8>, usize)>,
    /// Whether a list item has begun, and has no text yet.
    at_item_start: bool,
}

impl Widgets {
    /// Returns the state of a task, if this tag is its box.
    pub(super) fn advance(&mut self, tag: &Tag) -> Option<Task> {
        match &mut self.numbers {
            Some((name, 0)) if *name == tag.name && tag.is_end => self.numbers = None,
            Some((name, depth)) if *name == tag.name => {
                *depth = if tag.is_end { *depth - 1 } else { *depth + 1 }
            }
            None if tag.text("class").is_some_and(names_line_numbers) => {
                self.numbers = Some((tag.name.clone(), 0))
            }
            _ => {}
        }
        if tag.name == b"li" {
            self.at_item_start = !tag.is_end;
        }
        Task::of_input(tag.text("type"), |name| tag.attribute(name).is_some()).filter(|_| self.at_item_start)
    }

    /// Whether this text is the numbers of lines, if it is in code.
    pub(super) fn is_line_numbers(&mut self, text: &str) -> bool {
        self.at_item_start &= text.trim_ascii().is_empty();
        self.numbers.take_if(|_| !is_numbers(text));
        self.numbers.is_some()
    }
}
