//! A Markdown table is a plain grid of one-line cells. This module pads HTML tables into such a grid, and
//! turns those that only lay out a page into `div`s.

use dom_query::{NodeRef, TreeNode};

use crate::dom::{MemoryBudget, TreeLimit};
use crate::markup;

/// HTML's own limit on `colspan`.
const MAX_COLSPAN: usize = 1000;

pub(super) fn prepare(table: NodeRef<'_>, memory: &mut MemoryBudget) -> Result<(), TreeLimit> {
    let sections: Vec<_> = children(table, &["thead", "tbody", "tfoot"]).collect();
    let rows: Vec<_> = sections.iter().flat_map(|&section| children(section, &["tr"])).collect();
    if is_layout(table, &rows) {
        let cells = rows.iter().flat_map(|&row| cells(row));
        for part in cells.chain(rows.iter().copied()).chain([table]) {
            part.rename("div");
        }
        return Ok(());
    }

    let mut widths = Vec::with_capacity(rows.len());
    for section in sections {
        // For each column, how many more rows a cell from above covers. A span ends with its section.
        let mut covered = Vec::new();
        for row in children(section, &["tr"]) {
            widths.push(fill_spans(row, &mut covered, memory)?);
        }
    }
    let widest = widths.iter().copied().max().unwrap_or(0);
    for (row, width) in rows.iter().zip(widths) {
        for _ in width..widest {
            row.append_child(&empty_cell(*row, memory)?);
        }
    }
    if let Some(&first) = rows.first().filter(|&&row| is_header(row)) {
        for cell in cells(first) {
            cell.rename("th");
        }
    }
    Ok(())
}

/// Whether a grid would destroy more structure than it kept.
fn is_layout(table: NodeRef<'_>, rows: &[NodeRef<'_>]) -> bool {
    let all_cells = || rows.iter().flat_map(|&row| cells(row));
    let blocks: &[_] = if all_cells().any(|cell| cell.has_name("th")) {
        &["table"]
    } else {
        &["table", "pre", "h1", "h2", "h3", "h4", "h5", "h6"]
    };
    table.attr("role").is_some_and(|role| matches!(&*role, "presentation" | "none"))
        || all_cells().nth(1).is_none()
        || table.descendants_it().any(|node| is_any(node, blocks))
}

/// Puts an empty cell wherever a span covers `row`, so that each value stays under its heading.
/// Returns the row's width.
fn fill_spans(
    row: NodeRef<'_>,
    covered: &mut Vec<usize>,
    memory: &mut MemoryBudget,
) -> Result<usize, TreeLimit> {
    let mut column = 0;
    for cell in cells(row).collect::<Vec<_>>() {
        while covered.get(column).is_some_and(|&rows| rows > 0) {
            cell.insert_before(&empty_cell(row, memory)?);
            column += 1;
        }
        let columns = span(cell, "colspan").clamp(1, MAX_COLSPAN);
        for _ in 1..columns {
            cell.insert_after(&empty_cell(row, memory)?);
        }
        let rows = match span(cell, "rowspan") {
            0 => usize::MAX,
            rows => rows,
        };
        covered.resize(covered.len().max(column + columns), 0);
        covered[column..column + columns].fill(rows);
        column += columns;
    }
    // The loop is charged here, because the padding that would bound it comes only after the last row.
    memory.spend(covered.len())?;
    for rows in covered {
        *rows = rows.saturating_sub(1);
    }
    Ok(column)
}

/// Header rows often start with an empty corner that is not marked as a heading.
fn is_header(row: NodeRef<'_>) -> bool {
    row.parent().is_some_and(|section| section.has_name("thead"))
        || cells(row).all(|cell| cell.has_name("th") || cell.first_child().is_none())
}

fn span(cell: NodeRef<'_>, attribute: &str) -> usize {
    cell.attr(attribute).and_then(|value| markup::integer(value.as_bytes())?.try_into().ok()).unwrap_or(1)
}

fn empty_cell<'a>(row: NodeRef<'a>, memory: &mut MemoryBudget) -> Result<NodeRef<'a>, TreeLimit> {
    memory.spend(size_of::<TreeNode>())?;
    Ok(row.tree.new_element("td"))
}

fn cells(row: NodeRef<'_>) -> impl Iterator<Item = NodeRef<'_>> {
    children(row, &["td", "th"])
}

fn children<'a>(parent: NodeRef<'a>, names: &[&str]) -> impl Iterator<Item = NodeRef<'a>> {
    std::iter::successors(parent.first_child(), NodeRef::next_sibling).filter(|&child| is_any(child, names))
}

fn is_any(node: NodeRef<'_>, names: &[&str]) -> bool {
    names.iter().any(|name| node.has_name(name))
}
