//! Reads one sheet of an xlsx workbook.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use calamine::{DataRef, Hyperlink, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use zip::ZipArchive;

use super::formats::{NumberFormat, is_date};
use super::row::{Cell, TableReader, TableRow};
use crate::input::address;
use crate::input::bytes::ByteStream;
use crate::input::lines::{MAX_LINE_BYTES, too_long};
use crate::input::names;
use crate::model::Layout;
use crate::model::units::Size;

/// A workbook, its strings and its links are held in memory, so its size is limited.
const MAX_PACKED: Size = Size(50_000_000);
/// A small archive can unpack to any size, so that is limited too.
const MAX_UNPACKED: Size = Size(500_000_000);
/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;
/// How far the thread that reads a sheet may run ahead. It bounds the rows in memory.
const MAX_QUEUED_ROWS: usize = 32;

type WorkbookBytes = Cursor<Arc<[u8]>>;
type Workbook = Xlsx<WorkbookBytes>;

/// Opens the sheet with this name, or else the only visible one that has URLs, or the columns for `--url`.
pub fn open(bytes: ByteStream, layout: &Layout) -> io::Result<SheetReader> {
    let (bytes, name) = (load(bytes)?, layout.sheet_name());
    let mut workbook = Xlsx::new(bytes.clone()).map_err(unreadable)?;
    // One reader gives a cell's formula or its style, and not both.
    let styles = (layout.reads_formats || layout.is_templated())
        .then(|| Xlsx::new(bytes))
        .transpose()
        .map_err(unreadable)?;
    let is_wanted = |row: &TableRow| {
        let has_column = |name: &String| {
            names::column_of_placeholder(name, row.cells.iter().map(|cell| &*cell.text)).is_some()
        };
        if layout.is_templated() { layout.placeholders.iter().all(has_column) } else { row.has_url() }
    };
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(name) = name {
        let all: Vec<_> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
        let found = all.iter().find(|sheet| sheet.trim().to_lowercase() == name.trim().to_lowercase());
        let missing = || io::Error::other(format!("it has no sheet `{name}`, only {}", all.join(", ")));
        return Ok(SheetReader::start(workbook, styles, found.ok_or_else(missing)?));
    }
    sheets.retain(|sheet| sheet.visible == SheetVisible::Visible);
    let mut with_urls = Vec::new();
    if sheets.len() > 1 {
        for sheet in &sheets {
            let mut reader = SheetReader::start(workbook, None, &sheet.name);
            if reader.head(is_wanted)?.iter().any(is_wanted) {
                with_urls.push(&sheet.name);
            }
            workbook = reader.close()?;
        }
    }
    if let [first, second, ..] = with_urls[..] {
        let what = if layout.is_templated() { "have the columns" } else { "hold URLs" };
        return Err(io::Error::other(format!(
            "the sheets `{first}` and `{second}` both {what}; choose one with --sheet"
        )));
    }
    let name = with_urls.pop().or(sheets.first().map(|sheet| &sheet.name));
    Ok(SheetReader::start(workbook, styles, name.ok_or_else(|| io::Error::other("it has no visible sheet"))?))
}

fn load(bytes: ByteStream) -> io::Result<WorkbookBytes> {
    let too_large = || {
        io::Error::other(format!(
            "it is over {MAX_PACKED}, or over {MAX_UNPACKED} unpacked; save it as CSV, which has no limit"
        ))
    };
    let mut packed = Vec::new();
    if bytes.take(MAX_PACKED.0 + 1).read_to_end(&mut packed)? as u64 > MAX_PACKED.0 {
        return Err(too_large());
    }
    let file = Cursor::new(Arc::from(packed));
    // The sizes that an archive states may be false, so each entry is unpacked and counted.
    let mut archive = ZipArchive::new(file.clone()).map_err(unreadable)?;
    let mut room = MAX_UNPACKED.0;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(unreadable)?;
        let size = io::copy(&mut entry.take(room + 1), &mut io::sink())?;
        room = room.checked_sub(size).ok_or_else(too_large)?;
    }
    Ok(file)
}

fn unreadable(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it cannot be read as an xlsx workbook ({error})"))
}

/// Gives a sheet's rows. calamine's reader of cells borrows its workbook, so a thread owns both.
pub struct SheetReader {
    pub name: String,
    rows: Receiver<Result<Option<TableRow>, XlsxError>>,
    thread: JoinHandle<Workbook>,
    has_ended: bool,
}

impl SheetReader {
    fn start(mut workbook: Workbook, mut styles: Option<Workbook>, name: &str) -> SheetReader {
        let (sender, rows) = sync_channel(MAX_QUEUED_ROWS);
        let own_name = name.to_owned();
        let thread = thread::spawn(move || {
            let end =
                each_row(&mut workbook, styles.as_mut(), &own_name, |row| sender.send(Ok(Some(row))).is_ok());
            let _ = sender.send(end.map(|()| None));
            workbook
        });
        SheetReader { name: name.to_owned(), rows, thread, has_ended: false }
    }

    /// Stops the thread, and returns the workbook so that another sheet can be read.
    fn close(self) -> io::Result<Workbook> {
        drop(self.rows);
        self.thread.join().map_err(|_| unreadable("a sheet is damaged"))
    }
}

impl TableReader for SheetReader {
    const CAN_SHIFT: bool = false;

    fn next_row(&mut self) -> io::Result<Option<TableRow>> {
        if self.has_ended {
            return Ok(None);
        }
        let row = self.rows.recv().map_err(|_| unreadable("a sheet is damaged"))?.map_err(unreadable)?;
        self.has_ended = row.is_none();
        Ok(row)
    }

    fn would_wait(&self) -> bool {
        false
    }
}

/// Gives `take` each row, until it returns false.
fn each_row(
    workbook: &mut Workbook,
    styles: Option<&mut Workbook>,
    name: &str,
    mut take: impl FnMut(TableRow) -> bool,
) -> Result<(), XlsxError> {
    let links = SheetLinks::new(workbook.hyperlinks_by_sheet_name(name)?);
    let mut cells = workbook.worksheet_cells_reader(name)?;
    let mut styles = styles.map(|styles| styles.worksheet_cells_reader(name)).transpose()?;
    let mut next_style = styles.as_mut().map_or(Ok(None), |styles| styles.next_style_id())?;
    let (mut row, mut size) = (TableRow::default(), 0);
    while let Some(cell) = cells.next_cell_with_formula()? {
        let (line, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
        if line != row.line {
            size = 0;
            if !take(std::mem::replace(&mut row, TableRow { line, ..TableRow::default() })) {
                return Ok(());
            }
        }
        let link = links.at(cell.pos).or_else(|| cell.formula.as_deref().and_then(link_in_formula));
        let mut format = None;
        if let Some(styles) = &mut styles {
            while next_style.is_some_and(|(row, column, _)| (row, column) < cell.pos) {
                next_style = styles.next_style_id()?;
            }
            let id =
                next_style.filter(|(row, column, _)| (*row, *column) == cell.pos).map_or(0, |(.., id)| id);
            format = Some(NumberFormat::of(styles.styles().get(id)));
        }
        let number = format.as_ref().and_then(|format| format.number(&cell.value));
        let displayed = format.and_then(|format| format.display(&cell.value));
        let flag = if let DataRef::Bool(flag) = cell.value { Some(flag) } else { None };
        let cell = Cell { link, number, flag, ..Cell::of(&displayed.unwrap_or_else(|| text_of(cell.value))) };
        size += cell.size();
        if size > MAX_LINE_BYTES || column >= MAX_COLUMNS {
            row.error = Some(too_long("the row"));
        } else if !cell.text.is_empty() || cell.link.is_some() {
            row.cells.resize(row.cells.len().max(column + 1), Cell::default());
            row.cells[column] = cell;
        }
    }
    take(row);
    Ok(())
}

/// A sheet's links to the web. It maps a link's column and first row to its last row and target.
struct SheetLinks(BTreeMap<(u32, u32), (u32, String)>);

impl SheetLinks {
    fn new(links: Vec<Hyperlink>) -> SheetLinks {
        let placed = links.into_iter().filter_map(|Hyperlink { range, target, .. }| {
            let target = target.filter(|target| address::has_scheme(target))?;
            Some(((range.start.1, range.start.0), (range.end.0, target)))
        });
        SheetLinks(placed.collect())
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

/// The text that a value would have if the sheet were saved as CSV, except that dates are in ISO 8601.
fn text_of(value: DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => text.to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::DateTime(time) if !is_date(&time) => time.as_f64().to_string(),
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
