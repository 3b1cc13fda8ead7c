//! Reads response bodies: what a body is, whether it meets a set of [`Rules`], what it links to, and how it
//! reads as text or Markdown. Nothing here uses the network or needs a runtime.
//!
//! Each function takes a [`BodySource`]. [`validate`] and [`title`] stream where they can, and stop reading
//! once they have their answer. Whatever holds a document in memory has limits. A bad body never causes an
//! [`std::io::Error`]: those always come from the reader.
//!
//! ```
//! use forbear_content::{BodySource, Rules, Validation, validate};
//!
//! let page = b"<title>Desk lamp</title><p><b>Price</b>:&nbsp;40</p>";
//! let source = BodySource {
//!     content_type: Some("text/html"),
//!     url: "https://catalog.example/p/12",
//!     requested_url: "https://catalog.example/p/12",
//!     len: page.len() as u64,
//!     open: &|| Box::new(&page[..]),
//! };
//! let rules = Rules { expect: vec!["Price: 40".into()], ..Rules::default() };
//!
//! let Validation::Accepted { evidence, .. } = validate(&source, &rules)? else { panic!("no price") };
//! assert_eq!(evidence[0].excerpt, "Desk lamp Price: 40");
//! # Ok::<(), std::io::Error>(())
//! ```

mod address;
mod article;
mod charset;
mod convert;
mod decode;
mod detail;
mod diagnosis;
mod dom;
mod field;
mod json;
mod json_path;
mod json_tree;
mod links;
mod markdown;
mod markup;
mod media;
mod normalize;
mod pattern;
mod reading;
mod refresh;
mod rules;
mod search;
mod selection;
mod sitemap;
mod source;
mod text;
mod title;
mod validate;
mod visible;
mod widgets;

pub use address::is_route;
pub use article::MainText;
pub use convert::{Conversion, ConversionWarning, TextForm};
pub use diagnosis::{is_blank, substitute_warning, warns_of_substitute};
pub use field::Field;
pub use json::replace_lone_surrogates;
pub use json_path::JsonPath;
pub use json_tree::{JsonDocument, JsonNode, is_json};
pub use links::{links, links_with_routes, next_link};
pub use markdown::{Converted, LinkStyle};
pub use media::{MARKDOWN, is_labelled_json_lines, media_type};
pub use refresh::{Refresh, refresh};
pub use rules::{Rules, ValidationFault};
pub use selection::Selection;
pub use sitemap::{Sitemap, sitemap, sitemap_with_routes};
pub use source::{BodySource, is_pdf, xml_source};
pub use title::title;
pub use validate::{Evidence, Validation, needs_validation, validate};
