//! A PDF of which a gateway has brought only the first pages.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{ItemResult, ResponseHead};

/// The cut is stored among the page's headers, so that it is told again when the rules change.
const HEADER: &str = "forbear-cut-pdf";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutPdf {
    pub pages: u32,
    /// `None` if the gateway has stopped at our limit, and has not said whether there is more.
    pub total: Option<u32>,
}

impl CutPdf {
    pub fn of(head: &ResponseHead) -> Option<CutPdf> {
        serde_json::from_str(head.headers.get(HEADER)?).ok()
    }

    pub fn to_header(self) -> (String, String) {
        (HEADER.to_owned(), serde_json::to_string(&self).unwrap_or_default())
    }

    /// How many pages to ask for next. Credits are not spent on a PDF that they are known not to cover.
    pub fn pages_within(self, credits: u32) -> Option<u32> {
        Some(self.total.unwrap_or(credits)).filter(|wanted| self.pages < *wanted && *wanted <= credits)
    }

    /// Adds the cut to each result, since it may also be why a rule has failed.
    pub fn tell(self, results: &mut [ItemResult]) {
        for item in results {
            match &mut item.result {
                Ok(findings) => findings.warnings.push(self.to_string()),
                Err((_, detail)) => *detail = format!("{detail}; {self}"),
            }
        }
    }
}

impl fmt::Display for CutPdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.total {
            Some(total) => write!(f, "the PDF was cut to the first {} of its {total} pages", self.pages)?,
            None => write!(f, "the PDF was cut off after {} pages, and may have more", self.pages)?,
        }
        f.write_str("; each page costs a credit, so refresh it with a higher --max-credits, or with none")
    }
}
