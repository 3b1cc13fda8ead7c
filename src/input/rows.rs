//! The rows of one input, whatever its kind.

use std::fs::File;
use std::io;
use std::iter::Zip;
use std::ops::RangeFrom;
use std::vec;

use super::lines::Lines;
use super::plan::{Reading, Source};
use super::row;
use crate::settings::Settings;
use crate::store::Row;

/// Reads an input in bounded memory. It needs no store, and its calls block.
pub struct Rows(Kind);

enum Kind {
    Urls(Zip<RangeFrom<u64>, vec::IntoIter<String>>),
    Sitemaps(Zip<RangeFrom<u64>, vec::IntoIter<String>>),
    Lines(Lines),
}

impl Rows {
    /// Opening a named pipe waits for its writer.
    pub fn open(reading: &Reading) -> io::Result<Rows> {
        Ok(Rows(match &reading.source {
            Source::Urls(urls) => Kind::Urls((1..).zip(urls.clone())),
            Source::Sitemaps(urls) => Kind::Sitemaps((1..).zip(urls.clone())),
            Source::Stream(None) => Kind::Lines(Lines::new(io::stdin(), true)),
            Source::Stream(Some(path)) => Kind::Lines(Lines::new(File::open(path)?, true)),
            Source::File(path) => Kind::Lines(Lines::new(File::open(path)?, false)),
        }))
    }

    /// Up to `most` rows, or fewer if more would mean waiting. None at all means the end.
    pub fn batch(&mut self, most: usize, settings: &Settings) -> io::Result<Vec<Row>> {
        Ok(match &mut self.0 {
            Kind::Urls(urls) => {
                urls.filter_map(|(line, url)| row::parse(line, &url, settings)).take(most).collect()
            }
            Kind::Sitemaps(urls) => {
                urls.map(|(line, url)| row::of_sitemap(line, &url, settings)).take(most).collect()
            }
            Kind::Lines(lines) => lines.batch(most, settings)?,
        })
    }
}
