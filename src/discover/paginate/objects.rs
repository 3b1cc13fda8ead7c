//! Finds the list of objects in a page of an API.

use forbear_content::{JsonDocument, JsonNode, JsonPath};

use super::conventions::is_among;

/// The usual names of the member that holds the list.
const LISTS: &str = "items data results records value values entries edges nodes hits objects rows elements";

/// Members that accompany a page's list, and never hold it.
const NOT_LISTS: &str =
    "errors warnings links link included includes meta metadata facets extensions pagination";

/// How deep the search for the list goes. It bounds the work and the recursion for one page.
const MAX_LIST_DEPTH: u32 = 6;

/// The objects that `path` matches, where a list stands for its elements. With no path, the elements
/// of the page's only list.
pub fn objects<'a>(json: &'a JsonDocument, path: Option<&JsonPath>) -> Result<Vec<JsonNode<'a>>, String> {
    let Some(path) = path else {
        return only_list(json.root(), MAX_LIST_DEPTH).and_then(|(_, list)| list.elements()).ok_or_else(
            || "the page has no one evident list; name it with `items` in the site's `paginate`".to_owned(),
        );
    };
    let matches = json.select(path)?;
    if matches.is_empty() && !selects_from_list(json, path) {
        return Err(format!("the JSONPath {path} matches nothing in the page"));
    }
    if path.as_str().ends_with("[*]") {
        return Ok(matches);
    }
    let present = matches.into_iter().filter(|found| found.text() != "null");
    Ok(present.flat_map(|found| found.elements().unwrap_or_else(|| vec![found])).collect())
}

/// Whether `path` matched nothing only because its list is empty, or because its filter let nothing pass.
fn selects_from_list(json: &JsonDocument, path: &JsonPath) -> bool {
    let text = path.as_str();
    let Some(at) = ["[*]", ".*", "[?"].iter().filter_map(|each| text.find(each)).min() else { return false };
    let lists = text[..at].parse().and_then(|list| json.select(&list)).unwrap_or_default();
    lists.iter().any(|list| list.text() == "[]" || is_list(*list) && text[at..].starts_with("[?"))
}

/// The page's only list, if it also has one of the usual names.
pub fn usual_list(root: JsonNode<'_>) -> Option<Vec<JsonNode<'_>>> {
    only_list(root, MAX_LIST_DEPTH).filter(|(is_usual, _)| *is_usual)?.1.elements()
}

/// The only list under `node`, and whether it has a usual name. Lists with usual names hide the others.
fn only_list<'a>(node: JsonNode<'a>, depth: u32) -> Option<(bool, JsonNode<'a>)> {
    if is_list(node) {
        return Some((true, node));
    }
    let inner = depth.checked_sub(1)?;
    let members = node.members()?.into_iter().filter(|(name, _)| !is_among(name, NOT_LISTS));
    let (usual, other): (Vec<_>, Vec<_>) = members.partition(|(name, _)| is_among(name, LISTS));
    let lists_in = |members: Vec<(String, JsonNode<'a>)>, is_usual: bool| -> Vec<_> {
        let list_in = |(_, value): (_, JsonNode<'a>)| match value.text() {
            _ if !is_list(value) => only_list(value, inner),
            // Under another name, a list of plain values is more likely one object's tags.
            text => (is_usual || text == "[]" || text.starts_with("[{")).then_some((is_usual, value)),
        };
        members.into_iter().filter_map(list_in).collect()
    };
    let mut lists = lists_in(usual, true);
    if lists.is_empty() {
        lists = lists_in(other, false);
    }
    lists.pop().filter(|_| lists.is_empty())
}

fn is_list(node: JsonNode<'_>) -> bool {
    node.text().starts_with('[')
}
