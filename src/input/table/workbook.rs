//! One sheet of an xlsx workbook.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use calamine::{DataRef, Hyperlink, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use zip::ZipArchive;

use super::{Cell, Record, Records};
use crate::input::address;
use crate::input::bytes::Bytes;
use crate::input::lines::{LONGEST_LINE, too_long};
use crate::model::units::Size;

/// A workbook, its strings and its links are held in memory, so its size is limited.
const LARGEST: Size = Size(50_000_000);
const LARGEST_UNPACKED: Size = Size(500_000_000);
/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;

type File = Cursor<Arc<[u8]>>;
type Workbook = Xlsx<File>;

/// The sheet with this name, or else the only one that has URLs.
pub fn open(bytes: Bytes, name: Option<&str>) -> io::Result<Sheet> {
    let workbook = Xlsx::new(load(bytes)?).map_err(unreadable)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names =
        |sheets: Vec<&calamine::Sheet>| sheets.iter().map(|sheet| sheet.name.clone()).collect::<Vec<_>>();
    let all = names(sheets.clone().collect());
    let visible = names(sheets.filter(|sheet| sheet.visible == SheetVisible::Visible).collect());

    if let Some(name) = name {
        let found = all.iter().find(|sheet| sheet.trim().to_lowercase() == name.trim().to_lowercase());
        let missing = || io::Error::other(format!("it has no sheet `{name}`, only {}", all.join(", ")));
        return Ok(Sheet::read(workbook, found.ok_or_else(missing)?));
    }
    let (mut workbook, mut with_urls) = (workbook, Vec::new());
    for name in visible.iter().filter(|_| visible.len() > 1) {
        let mut sheet = Sheet::read(workbook, name);
        if sheet.head()?.iter().any(Record::has_url) {
            with_urls.push(name);
        }
        workbook = sheet.close()?;
    }
    if let [first, second, ..] = with_urls[..] {
        return Err(io::Error::other(format!(
            "the sheets `{first}` and `{second}` both hold URLs; choose one with --sheet"
        )));
    }
    let name =
        with_urls.pop().or(visible.first()).ok_or_else(|| io::Error::other("it has no visible sheet"))?;
    Ok(Sheet::read(workbook, name))
}

fn load(bytes: Bytes) -> io::Result<File> {
    let too_large = || {
        io::Error::other(format!(
            "a workbook may be {LARGEST}, or {LARGEST_UNPACKED} unpacked; save it as CSV, which has no limit"
        ))
    };
    let mut packed = Vec::new();
    if bytes.take(LARGEST.0 + 1).read_to_end(&mut packed)? as u64 > LARGEST.0 {
        return Err(too_large());
    }
    let file = Cursor::new(Arc::from(packed));
    // The sizes that an archive states may be false.
    let (mut archive, mut room) = (ZipArchive::new(file.clone()).map_err(unreadable)?, LARGEST_UNPACKED.0);
    for index in 0..archive.len() {
        let size =
            io::copy(&mut archive.by_index(index).map_err(unreadable)?.take(room + 1), &mut io::sink())?;
        room = room.checked_sub(size).ok_or_else(too_large)?;
    }
    Ok(file)
}

fn unreadable(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is not a whole xlsx workbook ({error})"))
}

/// A sheet's rows. The reader of cells borrows its workbook, so a thread owns both.
pub struct Sheet {
    records: Receiver<Result<Option<Record>, XlsxError>>,
    thread: JoinHandle<Workbook>,
    has_ended: bool,
}

impl Sheet {
    fn read(mut workbook: Workbook, name: &str) -> Sheet {
        let ((sender, records), name) = (sync_channel(32), name.to_owned());
        let thread = thread::spawn(move || {
            let end = each_record(&mut workbook, &name, |record| sender.send(Ok(Some(record))).is_ok());
            let _ = sender.send(end.map(|()| None));
            workbook
        });
        Sheet { records, thread, has_ended: false }
    }

    fn close(self) -> io::Result<Workbook> {
        drop(self.records);
        self.thread.join().map_err(|_| unreadable("a sheet is damaged"))
    }
}

impl Records for Sheet {
    const CAN_SHIFT: bool = false;

    fn next_record(&mut self) -> io::Result<Option<Record>> {
        if self.has_ended {
            return Ok(None);
        }
        let record =
            self.records.recv().map_err(|_| unreadable("a sheet is damaged"))?.map_err(unreadable)?;
        self.has_ended = record.is_none();
        Ok(record)
    }

    fn would_wait(&self) -> bool {
        false
    }
}

/// Gives `take` each row for as long as it wants more.
fn each_record(
    workbook: &mut Workbook,
    name: &str,
    mut take: impl FnMut(Record) -> bool,
) -> Result<(), XlsxError> {
    let links = Links::new(workbook.hyperlinks_by_sheet_name(name)?);
    let mut cells = workbook.worksheet_cells_reader(name)?;
    let (mut record, mut size) = (Record::default(), 0);
    while let Some(cell) = cells.next_cell_with_formula()? {
        let (line, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
        if line != record.line {
            size = 0;
            if !take(std::mem::replace(&mut record, Record { line, ..Record::default() })) {
                return Ok(());
            }
        }
        let link = links.at(cell.pos).or_else(|| cell.formula.as_deref().and_then(link_in_formula));
        let text = address::trim(&text_of(cell.value)).to_owned();
        size += text.len() + link.as_ref().map_or(0, String::len);
        if size > LONGEST_LINE || column >= MAX_COLUMNS {
            record.flaw = Some(too_long("the row"));
        } else if !text.is_empty() || link.is_some() {
            record.cells.resize(record.cells.len().max(column + 1), Cell::default());
            record.cells[column] = Cell { text, link };
        }
    }
    take(record);
    Ok(())
}

/// Links to the web by their column and first row, each with its last row.
struct Links(BTreeMap<(u32, u32), (u32, String)>);

impl Links {
    fn new(links: Vec<Hyperlink>) -> Links {
        let placed = links.into_iter().filter_map(|Hyperlink { range, target, .. }| {
            let target = target.filter(|target| address::has_scheme(target))?;
            Some(((range.start.1, range.start.0), (range.end.0, target)))
        });
        Links(placed.collect())
    }

    fn at(&self, (row, column): (u32, u32)) -> Option<String> {
        let (_, (last_row, target)) = self.0.range((column, 0)..=(column, row)).next_back()?;
        (row <= *last_row).then(|| target.clone())
    }
}

/// The target of `HYPERLINK("…", "label")`, if it is written out and not computed.
fn link_in_formula(formula: &str) -> Option<String> {
    let (function, arguments) = formula.split_once('(')?;
    let (target, rest) = arguments.trim_start().strip_prefix('"')?.split_once('"')?;
    let is_link = function.trim_start_matches('=').eq_ignore_ascii_case("HYPERLINK");
    (is_link && rest.trim_start().starts_with([',', ';', ')']) && address::is_url(target))
        .then(|| target.to_owned())
}

/// A value as the same sheet saved as CSV would have it, but with dates in ISO 8601.
fn text_of(value: DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => text.to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        // Excel's last day is 9999-12-31.
        DataRef::DateTime(time) if time.is_duration() || !(0.0..2_958_466.0).contains(&time.as_f64()) => {
            time.as_f64().to_string()
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (_, _, _, hour, minute, second, _) if time.as_f64() < 1.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
        },
    }
}
