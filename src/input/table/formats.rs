//! A workbook's numbers as they are displayed.

use std::sync::Arc;

use calamine::{DataRef, ExcelDateTime, Style};
use jiff::civil::{Date, date};

/// Excel shows no more digits than this.
const MAX_DIGITS: usize = 15;
/// These built-in formats of dates and times differ by the reader's region, so such cells stay in ISO 8601.
const REGIONAL_FORMATS: [u32; 2] = [14, 22];
const GENERAL: &str = "General";
const FIRST_DAY: Date = date(1899, 12, 30);
/// Excel's number for the day after 9999-12-31, its last date.
const END_OF_DATES: f64 = 2_958_466.0;

/// A style's number format.
pub struct NumberFormat {
    code: Arc<str>,
    is_regional: bool,
}

impl NumberFormat {
    pub fn of(style: Option<&Style>) -> NumberFormat {
        let format = style.and_then(|style| style.number_format.as_ref());
        NumberFormat {
            code: format.map_or(GENERAL, |format| &format.format_code).into(),
            is_regional: format
                .and_then(|format| format.format_id)
                .is_some_and(|id| REGIONAL_FORMATS.contains(&id)),
        }
    }

    /// The number in a cell, with this format.
    pub fn number(&self, value: &DataRef<'_>) -> Option<(f64, Arc<str>)> {
        let number = match value {
            DataRef::Int(number) => *number as f64,
            DataRef::Float(number) => *number,
            DataRef::DateTime(time) => serial(time),
            _ => return None,
        };
        Some((number, self.code.clone()))
    }

    /// `None` if the usual text of the value stands, as it does where the format would lose the number.
    pub fn display(&self, value: &DataRef<'_>) -> Option<String> {
        let (number, _) = self.number(value)?;
        if matches!(value, DataRef::DateTime(time) if !time.is_duration() && !is_date(time)) {
            return None;
        }
        if self.code.eq_ignore_ascii_case(GENERAL) || &*self.code == "@" {
            return format!("{number:.*e}", MAX_DIGITS - 1)
                .parse::<f64>()
                .ok()
                .filter(|_| number.fract() != 0.0)
                .map(|it| it.to_string());
        }
        // Excel rounds in decimal, so 1.005 shows as 1.01, although the nearest double is just below it.
        let nudged = if number.fract() == 0.0 { number } else { number * (1.0 + 2.0 * f64::EPSILON) };
        ssfmt::format_default(nudged, &self.code)
            .ok()
            .filter(|text| !self.is_regional && !text.trim().is_empty())
    }
}

/// False for a duration, and for a number that has a date's format and lies outside Excel's calendar.
pub fn is_date(time: &ExcelDateTime) -> bool {
    !time.is_duration() && (0.0..END_OF_DATES).contains(&time.as_f64())
}

/// A workbook may count its days from 1904.
fn serial(time: &ExcelDateTime) -> f64 {
    let (raw, (year, month, day, ..)) = (time.as_f64(), time.to_ymd_hms_milli());
    let day = Date::new(year as i16, month as i8, day as i8)
        .ok()
        .filter(|_| year > 1900 && raw >= 1.0 && is_date(time));
    day.map_or(raw, |day| f64::from((day - FIRST_DAY).get_days()) + raw.fract())
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType;

    use super::*;

    #[test]
    fn a_format_that_cannot_show_a_number_does_not_lose_it() {
        let day = |number| DataRef::DateTime(ExcelDateTime::new(number, ExcelDateTimeType::DateTime, false));
        let dates = NumberFormat { code: "yyyy-mm-dd".into(), is_regional: false };

        assert_eq!(dates.display(&day(45_000.0)).as_deref(), Some("2023-03-15"));
        for number in [-5.0, 20_240_131.0] {
            assert_eq!(dates.display(&day(number)), None);
            assert_eq!(dates.number(&day(number)).unwrap().0, number);
        }
        assert_eq!(dates.display(&DataRef::Float(-5.0)), None);
    }
}
