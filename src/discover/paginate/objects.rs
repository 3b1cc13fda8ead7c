//! The API's objects within a page.

use forbear_content::{Json, JsonPath, Node};

use super::conventions::is_among;

const LISTS: &str = "items data results records value values entries edges nodes hits objects rows elements";

/// Members that accompany a page's list, and never hold it.
const ASIDES: &str =
    "errors warnings links link included includes meta metadata facets extensions pagination";

/// How many objects may lie around a list that is evident.
const DEEPEST: u32 = 6;

/// What `path` matches, a list standing for its elements; or, with no path, the one evident list.
pub fn objects<'a>(json: &'a Json, path: Option<&JsonPath>) -> Result<Vec<Node<'a>>, String> {
    let Some(path) = path else {
        return evident(json.root(), DEEPEST).and_then(|(_, list)| list.elements()).ok_or_else(|| {
            "the page has no one evident list; name it with `items` in the site's `paginate`".to_owned()
        });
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

/// Whether `path` came to nothing only because its list is empty, or its filter let nothing pass.
fn selects_from_list(json: &Json, path: &JsonPath) -> bool {
    let text = path.as_str();
    let Some(at) = ["[*]", ".*", "[?"].iter().filter_map(|each| text.find(each)).min() else { return false };
    let lists = text[..at].parse().and_then(|list| json.select(&list)).unwrap_or_default();
    lists.iter().any(|list| list.text() == "[]" || is_list(*list) && text[at..].starts_with("[?"))
}

/// The evident list, if its name too says that it is the page's data.
pub fn usual_list(root: Node<'_>) -> Option<Vec<Node<'_>>> {
    evident(root, DEEPEST).filter(|(is_usual, _)| *is_usual)?.1.elements()
}

/// The list, and whether it has a usual name.
fn evident<'a>(node: Node<'a>, depth: u32) -> Option<(bool, Node<'a>)> {
    if is_list(node) {
        return Some((true, node));
    }
    let inner = depth.checked_sub(1)?;
    let members = node.members()?.into_iter().filter(|(name, _)| !is_among(name, ASIDES));
    let (usual, other): (Vec<_>, Vec<_>) = members.partition(|(name, _)| is_among(name, LISTS));
    let lists_in = |members: Vec<(String, Node<'a>)>, is_usual: bool| -> Vec<_> {
        let list_in = |(_, value): (_, Node<'a>)| match value.text() {
            _ if !is_list(value) => evident(value, inner),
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

fn is_list(node: Node<'_>) -> bool {
    node.text().starts_with('[')
}
