//! Which request follows a page of an API.

use serde::{Deserialize, Serialize};

/// A site's `paginate`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pagination {}
