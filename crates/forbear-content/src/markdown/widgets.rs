//! Rewrites what documentation tools build for a screen: numbered code, tabs and task lists.

use std::collections::HashMap;

use dom_query::{Document, NodeRef};

use crate::widgets::{Task, is_numbers, names_line_numbers};

/// The writer would escape a task's brackets, so these noncharacters stand in for them until the end.
pub(super) const DONE: (&str, &str) = ("\u{fdd1}", Task::Done.mark());
pub(super) const TO_DO: (&str, &str) = ("\u{fdd2}", Task::ToDo.mark());

/// A task's box is at most this many elements deep in its item.
const MAX_BOX_DEPTH: usize = 3;

/// The element that is named for line numbers is at most this many elements deep, counting its cell.
const MAX_GUTTER_DEPTH: usize = 6;

pub(super) fn simplify(document: &Document) {
    let (mut tabs, mut panels) = (Vec::new(), HashMap::new());
    // Each node comes with whether it is inside code.
    let mut stack = vec![(document.html_root(), false)];
    while let Some((node, in_code)) = stack.pop() {
        stack.extend(node.next_sibling().map(|next| (next, in_code)));
        let Some(name) = node.qual_name_ref().map(|name| name.local.clone()) else { continue };
        match &*name {
            "span" | "div" | "a" if in_code && is_line_number(node) => node.remove_children(),
            "table" => unnumber_table(node),
            "input" => mark_task(node),
            "div" if node.has_class("tabbed-labels") => pair_labels(node),
            "label" if node.has_class("sd-tab-label") || node.has_class("tab-label") => label(node),
            _ => match node.attr("role").as_deref() {
                Some("tab") => tabs.push(node),
                Some("tabpanel") => panels.extend(node.attr("id").map(|id| (id.to_string(), node))),
                _ => {}
            },
        }
        stack.extend(node.first_child().map(|child| (child, in_code || &*name == "pre")));
    }
    for tab in tabs {
        if let Some(panel) = tab.attr("aria-controls").and_then(|id| panels.remove(&*id)) {
            open_panel(tab, panel);
        }
    }
}

/// A few themes give these classes to the whole block, so the text must be numbers too.
fn is_line_number(node: NodeRef<'_>) -> bool {
    node.class().is_some_and(|classes| names_line_numbers(&classes)) && is_numbers(&node.text())
}

/// A table with a column of line numbers beside the code is only that code.
fn unnumber_table(table: NodeRef<'_>) {
    let rows: Vec<_> = elements(table).flat_map(elements).filter(|row| row.has_name("tr")).collect();
    let is_gutter = |cell: NodeRef<'_>| {
        let firsts = std::iter::successors(Some(cell), |node| elements(*node).next());
        firsts.take(MAX_GUTTER_DEPTH).any(is_line_number)
    };
    let Some(last) = rows.last().filter(|row| elements(**row).next().is_some_and(is_gutter)) else { return };
    let cells = elements(*last).skip(1);
    let Some(code) = cells.flat_map(|cell| cell.descendants()).find(|node| node.has_name("pre")) else {
        return;
    };
    let letters = |node: NodeRef<'_>| node.text().chars().filter(|c| !c.is_whitespace()).count();
    if rows.len() == 1 && elements(*last).skip(1).map(letters).sum::<usize>() == letters(code) {
        return table.replace_with(&code);
    }
    for row in rows {
        for cell in elements(row).collect::<Vec<_>>() {
            if is_gutter(cell) { cell.remove_from_parent() } else { cell.rename("div") }
        }
        row.rename("div");
    }
    table.rename("div");
}

/// Writes the state of a box that begins a list item.
fn mark_task(input: NodeRef<'_>) {
    let is_first = |node: &NodeRef<'_>| {
        std::iter::successors(node.prev_sibling(), NodeRef::prev_sibling)
            .all(|it| it.is_text() && it.text().trim().is_empty())
    };
    let mut leading =
        std::iter::successors(Some(input), NodeRef::parent).take(MAX_BOX_DEPTH).take_while(is_first);
    if let Some(task) = Task::of_input(input.attr("type").as_deref(), |name| input.has_attr(name))
        && leading.any(|node| node.parent().is_some_and(|parent| parent.has_name("li")))
    {
        let (stand_in, _) = match task {
            Task::Done => DONE,
            Task::ToDo => TO_DO,
        };
        input.rename("span");
        input.set_text(format!("{stand_in} "));
    }
}

/// Material for MkDocs has all the labels first, and then all the panels.
fn pair_labels(labels: NodeRef<'_>) {
    let Some(panels) = labels.next_element_sibling() else { return };
    for (tab, panel) in elements(labels).zip(elements(panels)).collect::<Vec<_>>() {
        open_panel(tab, panel);
    }
}

/// Puts a tab's label above its panel, and shows the panel.
fn open_panel(tab: NodeRef<'_>, panel: NodeRef<'_>) {
    if panel.ancestors_it(None).any(|outer| outer.id == tab.id) || panel.id == tab.id {
        return;
    }
    label(tab);
    panel.remove_attrs(&["hidden", "aria-hidden", "style"]);
    panel.insert_before(&tab);
}

fn label(tab: NodeRef<'_>) {
    let bold = tab.tree.new_element("strong");
    bold.set_text(tab.text().trim());
    tab.remove_all_attrs();
    tab.remove_children();
    tab.rename("p");
    tab.append_child(&bold);
}

fn elements(parent: NodeRef<'_>) -> impl Iterator<Item = NodeRef<'_>> {
    std::iter::successors(parent.first_child(), NodeRef::next_sibling).filter(NodeRef::is_element)
}
