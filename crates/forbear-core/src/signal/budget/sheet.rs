//! The grammar of rate-limit header values, and the sheet on which their figures are gathered.
//!
//! A value is a comma list, and each member takes one of these forms:
//!
//! | Member                     | Belongs to the budget           |
//! |----------------------------|---------------------------------|
//! | `100`, `32/40`             | at the same place in each list  |
//! | `100;w=60`, `100:60`       | with that window                |
//! | `"burst";r=0;t=2`          | with that label                 |
//! | `remaining=0; reset=2`     | first in the family             |

use std::time::Duration;

use super::draft::{Draft, Key, Measure};
use super::name::{Field, Name};
use crate::signal::clock::Clock;
use crate::signal::span::{self, HORIZON, SECOND};
use crate::signal::text;

/// Real responses stay under ten, the headers that turn out to hold no figure included.
const MAX_DRAFTS: usize = 32;

pub(super) struct Sheet<'a> {
    clock: Clock<'a>,
    drafts: Vec<Draft>,
    /// The server's own name for a family.
    resources: Vec<(String, &'a str)>,
}

impl<'a> Sheet<'a> {
    pub(super) fn new(clock: Clock<'a>) -> Sheet<'a> {
        Sheet { clock, drafts: Vec::new(), resources: Vec::new() }
    }

    /// Enters a header, given as the members of all its lines.
    pub(super) fn enter(&mut self, name: &Name, members: impl Iterator<Item = &'a str>) {
        for (place, member) in members.take(MAX_DRAFTS).enumerate() {
            let member = Member::parse(member);
            match member.label {
                Some(label)
                    if member.parameters.is_empty()
                        && matches!(name.field, Field::Resource | Field::Policy) =>
                {
                    self.resources.push((name.family.clone(), label));
                }
                _ if name.field == Field::Resource => {
                    self.resources.extend(member.figure.map(|id| (name.family.clone(), id)))
                }
                _ => self.enter_member(name, place, member),
            }
        }
    }

    fn enter_member(&mut self, name: &Name, place: usize, mut member: Member<'_>) {
        let mut window = member
            .parameter("w")
            .or_else(|| member.parameter("window"))
            .and_then(|w| span::window(w, SECOND));
        if let Some((count, seconds)) = member.figure.and_then(|figure| figure.split_once(':'))
            && !matches!(name.field, Field::Reset | Field::Window)
        {
            (member.figure, window) = (Some(count), span::window(seconds, SECOND));
        }
        let key = match (member.figure, member.label) {
            (Some(_), _) => window.or(name.window).map_or(Key::Place(place), Key::Window),
            (None, Some(label)) if !member.parameters.is_empty() => Key::Label(label.to_owned()),
            (None, _) => name.window.map_or(Key::Place(0), Key::Window),
        };
        let clock = self.clock;
        let Some(draft) = self.draft(&name.family, key) else { return };
        if let Some(value) = member.figure.or(member.label) {
            draft.set(name.field, value, name.unit, clock);
            draft.unitless_reset |= name.field == Field::Reset
                && value.parse().is_ok_and(|delay| Duration::from_secs(delay) <= HORIZON);
        }
        for &(key, value) in &member.parameters {
            match member.field(key) {
                Some(field) => draft.set(field, value, SECOND, clock),
                None if key == "qu" => draft.measure = Measure::named(value),
                None => {}
            }
        }
    }

    fn draft(&mut self, family: &str, key: Key) -> Option<&mut Draft> {
        let known = self.drafts.iter().position(|draft| draft.family == family && draft.key == key);
        let at = known.unwrap_or(self.drafts.len());
        if known.is_none() && at < MAX_DRAFTS {
            self.drafts.push(Draft::new(family, key));
        }
        self.drafts.get_mut(at)
    }

    /// Joins the budgets that were stated twice.
    ///
    /// Plain headers describe whichever budget is closest to spent. Under a name of their own, they
    /// would look like one budget whose limit jumps about.
    pub(super) fn join_twins(&mut self) {
        for at in (0..self.drafts.len()).rev() {
            let mut twins =
                self.drafts.iter().enumerate().filter(|(_, other)| self.drafts[at].restates(other));
            if let (Some((twin, _)), None) = (twins.next(), twins.next()) {
                let plain = self.drafts.remove(at);
                self.drafts[twin - usize::from(twin > at)].absorb(plain);
            }
        }
    }

    /// The drafts that make sense, each with the server's name for its family.
    pub(super) fn sane_drafts(&self) -> impl Iterator<Item = (&Draft, Option<&str>)> {
        self.drafts.iter().filter(|draft| draft.is_sane()).map(|draft| {
            (draft, self.resources.iter().find(|(family, _)| *family == draft.family).map(|&(_, name)| name))
        })
    }
}

/// One member of a list, taken apart.
#[derive(Default)]
struct Member<'a> {
    /// A bare part that starts like a number.
    figure: Option<&'a str>,
    /// A bare part that is quoted or starts with a letter.
    label: Option<&'a str>,
    parameters: Vec<(&'a str, &'a str)>,
}

impl<'a> Member<'a> {
    fn parse(text: &'a str) -> Member<'a> {
        let mut member = Member::default();
        for part in text::split_unquoted(text, ';').filter(|part| !part.is_empty()) {
            match part.split_once('=') {
                _ if part.starts_with('"') => member.label = Some(part.trim_matches('"')),
                Some((key, value)) => member.parameters.push((key.trim(), value.trim().trim_matches('"'))),
                None if part.starts_with(char::is_alphabetic) => member.label = Some(part),
                None => member.figure = Some(part),
            }
        }
        member
    }

    fn parameter(&self, key: &str) -> Option<&'a str> {
        self.parameters.iter().find_map(|&(name, value)| (name == key).then_some(value))
    }

    /// The figure that a parameter carries. The letters are those of the IETF drafts.
    fn field(&self, key: &str) -> Option<Field> {
        match key {
            "q" => Some(Field::Limit),
            "r" | "a" => Some(Field::Remaining),
            "t" => Some(Field::Reset),
            // Beside `a`, it is the time that the available quota must last.
            "w" if self.parameter("a").is_some() => Some(Field::Reset),
            "w" => Some(Field::Window),
            _ => Field::named(key),
        }
    }
}
