//! The items that a response leads to: a sitemap's entries, a page's links, an API's next page.

pub mod paginate;
