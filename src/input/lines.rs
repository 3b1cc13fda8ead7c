//! Rows from a stream of lines, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use super::row;
use crate::settings::Settings;
use crate::settings::units::Size;
use crate::store::Row;

const LONGEST_LINE: u64 = 1_000_000;
const BATCH_BYTES: usize = 4 << 20;

pub struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    /// Whether the next line may be long in coming, as from a pipe.
    may_stall: bool,
    number: u64,
}

impl Lines {
    pub fn new(reader: impl Read + Send + 'static, may_stall: bool) -> Lines {
        Lines { reader: BufReader::with_capacity(256 * 1024, Box::new(reader)), may_stall, number: 0 }
    }

    /// Up to `most` rows, or fewer if more would mean waiting. None at all means the end.
    pub fn batch(&mut self, most: usize, settings: &Settings) -> io::Result<Vec<Row>> {
        let (mut rows, mut line, mut bytes) = (Vec::new(), Vec::new(), 0);
        while rows.is_empty() || (rows.len() < most && bytes < BATCH_BYTES && !self.would_wait()) {
            line.clear();
            if self.reader.by_ref().take(LONGEST_LINE + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            if self.number == 0 && line.contains(&0) {
                return Err(io::Error::other(
                    "it is not UTF-8 text with a URL or a JSON object on each line",
                ));
            }
            self.number += 1;
            bytes += line.len();
            let unreadable =
                |why: String| Some(row::unreadable(self.number, String::from_utf8_lossy(&line).trim(), why));
            rows.extend(if line.len() as u64 > LONGEST_LINE && !line.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                unreadable(format!("the line is longer than {}", Size(LONGEST_LINE)))
            } else if let Ok(text) = str::from_utf8(&line) {
                row::parse(self.number, text, settings)
            } else {
                unreadable("the line is not UTF-8".to_owned())
            });
        }
        Ok(rows)
    }

    fn would_wait(&self) -> bool {
        self.may_stall && !self.reader.buffer().contains(&b'\n')
    }
}
