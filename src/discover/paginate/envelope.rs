//! Collects the fields that describe a page: its headers, and all of its JSON that lies outside its objects.

use std::cmp::Reverse;
use std::collections::VecDeque;

use forbear_content::{JsonNode, JsonPath};

use super::conventions::{self, Known, OFFSET, OWN_NAMES, PAGE, TOTAL_PAGES, is_among, is_envelope, plain};
use super::objects::LISTS;

/// These bound the work for one page. The shallowest objects are read first.
const MAX_OBJECTS: usize = 256;
const MAX_NAME_BYTES: usize = 64;
/// Of a larger object, only this many members at each end are read. It is a table of data.
const MAX_MEMBERS_AT_AN_END: usize = 100;

pub struct Field<'a> {
    /// The names that lead to it, its own included.
    pub path: Vec<String>,
    /// Its name, made [`plain`].
    pub name: String,
    pub value: JsonNode<'a>,
    /// Whether it stands beside the list, above it, or in an object that is plainly about paging.
    pub is_near: bool,
    is_in_json: bool,
}

impl Field<'_> {
    pub fn is(&self, names: &str) -> bool {
        conventions::is_named(&self.name, names, self.is_near)
    }

    pub fn written_name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// The name of the object that lies `levels` above the field.
    pub fn above(&self, levels: usize) -> &str {
        self.path.iter().rev().nth(levels).map_or("", String::as_str)
    }

    pub fn number(&self) -> Option<u64> {
        self.value.scalar()?.parse().ok()
    }

    pub fn json_path(&self) -> Option<String> {
        self.is_in_json.then(|| json_path(&self.path))
    }
}

/// The fields, with those nearest to the list first.
pub struct Envelope<'a>(pub Vec<Field<'a>>);

impl<'a> Envelope<'a> {
    /// `list` and `cursor` are the names that lead to the objects and to the cursor, where those are known.
    pub fn of(
        root: JsonNode<'a>,
        outside: JsonNode<'a>,
        list: Option<&[String]>,
        cursor: Option<&[String]>,
    ) -> Envelope<'a> {
        let anchor = cursor.or(list);
        let (mut fields, mut waiting) = (Vec::new(), VecDeque::from([(Vec::<String>::new(), root)]));
        for _ in 0..MAX_OBJECTS {
            let Some((path, object)) = waiting.pop_front() else { break };
            let members = members_of(object);
            let is_above = path.is_empty() || [list, cursor].iter().flatten().any(|to| to.starts_with(&path));
            let is_named = path.last().is_some_and(|name| is_envelope(name));
            if !is_above && is_about_something_else(&members, is_named, anchor.is_some()) {
                continue;
            }
            let counts = |name: &str| {
                [PAGE, OFFSET, TOTAL_PAGES, "perpage pagesize"].iter().any(|names| is_among(name, names))
            };
            let is_near = is_above
                || is_named
                || members
                    .iter()
                    .any(|(name, value)| counts(name) || anchor.is_none() && holds_objects(*value));
            for (name, value) in members {
                let (is_id, plain) = (name.parse::<u64>().is_ok(), plain(&name));
                let path = [&path[..], &[name]].concat();
                if value.text().starts_with('{') && !is_id && list != Some(&path[..]) {
                    waiting.push_back((path.clone(), value));
                }
                fields.push(Field { path, name: plain, value, is_near, is_in_json: true });
            }
        }
        let shared =
            |path: &[String]| path.iter().zip(anchor.unwrap_or_default()).take_while(|(a, b)| a == b).count();
        fields.sort_by_key(|field| (!field.is_near, Reverse(shared(&field.path))));
        fields.extend(members_of(outside).into_iter().map(|(name, value)| Field {
            name: plain(&name),
            path: vec![name],
            value,
            is_near: true,
            is_in_json: false,
        }));
        Envelope(fields)
    }

    pub fn named<'e>(&'e self, names: &'e str) -> impl Iterator<Item = &'e Field<'a>> {
        self.0.iter().filter(move |field| field.is(names))
    }

    pub fn has_beside(&self, field: &Field<'_>, names: &str) -> bool {
        let parent = &field.path[..field.path.len() - 1];
        self.0.iter().any(|other| other.is(names) && other.path[..other.path.len() - 1] == *parent)
    }

    /// The parameter that `table` gives for a field.
    pub fn known(&self, field: &Field<'_>, table: &[Known]) -> Option<String> {
        let (_, _, parameter) = table.iter().find(|(path, beside, _)| {
            let (parent, name) = path.split_once('.').unwrap_or(("", path));
            name == field.name
                && (parent.is_empty() || parent == plain(field.above(1)))
                && (beside.is_empty() || self.has_beside(field, beside))
        })?;
        Some(match *parameter {
            "" => conventions::parameter_for(field.written_name()),
            parameter => parameter.to_owned(),
        })
    }

    /// Whether the top level names the one thing that the body describes.
    pub fn has_own_name(&self) -> bool {
        self.named(OWN_NAMES).any(|field| field.is_in_json && field.path.len() == 1)
    }

    /// Gives the names at the top level their other meanings, since no list stands beside them.
    pub fn read_as_one_object(&mut self) {
        let top = self.0.iter_mut().filter(|field| field.is_in_json && field.path.len() == 1);
        top.for_each(|field| field.is_near = false);
    }

    /// The likeliest `items` for a page with no evident list, and how many it matches. Where there is no list of
    /// objects, that may be a list of plain values, or objects that are kept under their ids.
    pub fn likeliest_items(&self) -> Option<(String, u64)> {
        if let Some((list, count)) = self.longest_list() {
            return Some((list.json_path()?, count));
        }
        let items = |field: &Field<'_>| match field.value.elements() {
            Some(values) => Some((field.json_path()?, values.len() as u64)),
            None => {
                let members = field.is(LISTS).then(|| field.value.members())??;
                let is_table = members.iter().all(|(_, value)| value.text().starts_with('{'));
                is_table.then_some((format!("{}.*", field.json_path()?), members.len() as u64))
            }
        };
        let filled = self.0.iter().filter(|field| field.is_near && !field.value.is_blank());
        filled.filter_map(items).max_by_key(|(_, count)| *count)
    }

    /// The likeliest list in a page that has several, and its length.
    pub fn longest_list(&self) -> Option<(&Field<'a>, u64)> {
        let lists = self.0.iter().filter(|field| holds_objects(field.value));
        let longest = lists.max_by_key(|field| field.value.text().len())?;
        Some((longest, longest.value.elements()?.len() as u64))
    }
}

/// Whether an object off the way to the list is one of the API's objects, or describes another list.
fn is_about_something_else(members: &[(String, JsonNode<'_>)], is_named: bool, is_list_known: bool) -> bool {
    let has_id = members.iter().any(|(name, _)| name == "id");
    if is_list_known {
        return !is_named && (has_id || members.iter().any(|(_, value)| holds_objects(*value)));
    }
    // Of several lists, those that have ended must not hide one that goes on.
    members.iter().any(|(name, value)| conventions::more_by_flag(&plain(name), *value, false) == Some(false))
        || has_id && !is_named && !members.iter().any(|(_, value)| value.text().contains("[{"))
}

fn holds_objects(value: JsonNode<'_>) -> bool {
    value.text().starts_with("[{")
}

fn members_of(object: JsonNode<'_>) -> Vec<(String, JsonNode<'_>)> {
    let mut members = object.members().unwrap_or_default();
    if members.len() > 2 * MAX_MEMBERS_AT_AN_END {
        members.drain(MAX_MEMBERS_AT_AN_END..members.len() - MAX_MEMBERS_AT_AN_END);
    }
    members.retain(|(name, _)| name.len() <= MAX_NAME_BYTES);
    members
}

/// The names with which a path begins. They end at a list, because a field in an element is about that element.
pub fn names_in(path: &JsonPath) -> Vec<String> {
    let path = path.as_str().replace("['", ".").replace("']", "");
    let names = path.split('[').next().unwrap_or_default().split('.').skip(1);
    names.take_while(|name| !["", "*"].contains(name)).map(str::to_owned).collect()
}

pub fn json_path(names: &[String]) -> String {
    names.iter().fold("$".to_owned(), |path, name| {
        let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match is_word {
            true => format!("{path}.{name}"),
            false => format!("{path}['{}']", name.replace('\\', r"\\").replace('\'', r"\'")),
        }
    })
}
