//! Reads delimited text: title rows, perhaps a header, then a time and perhaps a count in each row.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use super::arrivals::{Arrivals, Bins};
use super::columns::Columns;
use super::counts;
use super::decimal_mark::{Cell, Count, MarkEvidence};
use super::options::Options;
use super::times::{DateOrder, TimeParser};
use crate::units::MINUTE;

/// The most rows above the data that are kept.
const MAX_TITLES: usize = 20;
/// The most rows with different times. A hundred days have 144,000 minutes.
const MAX_BINS: usize = 2_000_000;
/// The delimiter is judged from this many rows.
const SAMPLED_ROWS: usize = 9;
/// The seconds by which a regular row may miss a whole minute.
const JITTER: i64 = 5;
const MINUTE_SECONDS: i64 = MINUTE.0 as i64;

/// A table, as far as it has been read.
struct Table<'a> {
    options: &'a Options,
    delimiter: u8,
    /// The titles and the header.
    rows_above: Vec<Vec<String>>,
    /// The last row above the data, as it was written. It comes again where exports were joined.
    header: Vec<String>,
    /// The first row of data, or nothing before that has been read.
    first_row: Vec<String>,
    counts: CountReader,
    /// The rows under each order of day and month that no date has ruled out yet.
    timelines: Vec<Timeline>,
}

/// The rows under one order of day and month.
struct Timeline {
    times: TimeParser,
    bins: BTreeMap<i64, Count>,
    first_time: Option<Cell>,
}

/// Reads the cells of the column of counts.
struct CountReader {
    marks: MarkEvidence,
    /// The cells that a row should have.
    row_width: usize,
    /// True once a cell has held a count. An empty cell is a gap, but a column of nothing else is a mistake.
    has_any: bool,
}

/// Reads a table. `head` is the beginning of `input`, from which the delimiter and the line ending are judged.
pub fn read(input: impl std::io::Read, head: &str, options: &Options) -> anyhow::Result<Arrivals> {
    let delimiter = guess_delimiter(head);
    // Only with one byte to end a row, and one at the very end, does the reader count lines as an editor does.
    let ending = csv::Terminator::Any(if head.contains('\n') { b'\n' } else { b'\r' });
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(ending)
        .has_headers(false)
        .flexible(true)
        .from_reader(input.chain(&b"\n"[..]));
    let mut table = Table::new(delimiter, options);
    let mut columns = None;
    let mut row = csv::ByteRecord::new();
    while rows.read_byte_record(&mut row)? {
        let line = (rows.position().line() - 1).max(rows.position().record());
        let at_line = || format!("line {line}");
        let mut cells = table.cells(&row);
        if table.should_skip(&cells) {
            continue;
        }
        let joined_clock = join_date_and_clock(&mut cells);
        if columns.is_none() {
            columns = table
                .find_columns(&cells, joined_clock)
                .with_context(at_line)?;
        }
        match &columns {
            Some(columns) => table
                .add_data(columns, &cells, line)
                .with_context(at_line)?,
            None => table.add_title(cells),
        }
    }
    table.finish(columns)
}

impl<'a> Table<'a> {
    fn new(delimiter: u8, options: &'a Options) -> Self {
        let orders = match options.date_order {
            Some(order) => vec![order],
            None => vec![DateOrder::Dmy, DateOrder::Mdy],
        };
        Self {
            options,
            delimiter,
            rows_above: Vec::new(),
            header: Vec::new(),
            first_row: Vec::new(),
            counts: CountReader {
                marks: MarkEvidence::new(options.decimal_mark),
                row_width: 0,
                has_any: false,
            },
            timelines: orders.into_iter().map(Timeline::new).collect(),
        }
    }

    /// Returns a row's cells without padding and quotes. A run of spaces counts as one delimiter.
    fn cells(&self, row: &csv::ByteRecord) -> Vec<String> {
        row.iter()
            .map(|cell| {
                String::from_utf8_lossy(cell)
                    .trim()
                    .trim_matches('"')
                    .to_owned()
            })
            .filter(|cell| self.delimiter != b' ' || !cell.is_empty())
            .collect()
    }

    /// Returns true for a blank row, a comment, a repeated header, and what psql or Markdown puts around a table.
    fn should_skip(&self, cells: &[String]) -> bool {
        if cells.iter().all(String::is_empty) {
            return true;
        }
        let is_comment = cells[0].starts_with('#') && (cells.len() == 1 || self.delimiter == b' ');
        is_comment || cells == self.header || is_psql_trim(cells) || cells[0].starts_with("```")
    }

    /// Returns the columns if this is the first row of data. `joined_clock` is the index of a cell that was joined to
    /// the date before it.
    fn find_columns(
        &mut self,
        cells: &[String],
        joined_clock: Option<usize>,
    ) -> anyhow::Result<Option<Columns>> {
        if let Some(clock) = joined_clock
            && let Some(header) = self.rows_above.last_mut()
            && header.len() > cells.len()
        {
            header.remove(clock);
        }
        let mut is_time = |cell: &str| {
            self.timelines
                .iter_mut()
                .any(|timeline| timeline.times.parse(cell).is_some())
        };
        let times: Vec<usize> = (0..cells.len())
            .filter(|&index| is_time(&cells[index]))
            .collect();
        let columns = Columns::find(&self.rows_above, cells, &times, self.options)?;
        self.counts.row_width = match &columns {
            Some(columns) if !columns.headings.is_empty() => columns.headings.len(),
            _ => cells.len(),
        };
        Ok(columns)
    }

    /// Keeps a row above the data, which is a title or the header.
    fn add_title(&mut self, cells: Vec<String>) {
        self.header.clone_from(&cells);
        self.rows_above.push(cells);
        if self.rows_above.len() > MAX_TITLES {
            self.rows_above.remove(0);
        }
    }

    /// Adds a row of data to each timeline, and drops the timelines that cannot take it. Fails if none is left.
    fn add_data(&mut self, columns: &Columns, cells: &[String], line: u64) -> anyhow::Result<()> {
        if cells.get(columns.time).is_some_and(|cell| is_total(cell)) {
            return Ok(());
        }
        if self.first_row.is_empty() {
            self.first_row = cells.to_vec();
        }
        columns.check_one_series(cells, &self.first_row)?;
        let count = match columns.count {
            Some(index) => Some(self.counts.read(cells, index, line)?),
            None => None,
        };
        let mut last_result = Ok(());
        self.timelines.retain_mut(|timeline| {
            last_result = timeline.add(columns, cells, count, line);
            last_result.is_ok()
        });
        if self.timelines.is_empty() {
            last_result
        } else {
            Ok(())
        }
    }

    /// Settles the order of day and month and the decimal mark, which only the whole table can show.
    fn finish(mut self, columns: Option<Columns>) -> anyhow::Result<Arrivals> {
        if let [day_first, month_first] = &self.timelines[..]
            && day_first.bins != month_first.bins
            && let Some(Cell { line, text }) = &day_first.first_time
        {
            bail!(
                "line {line}: dates such as {text:?} are ambiguous, as day or month may come first; pass --date-order dmy or --date-order mdy"
            )
        }
        let usual_mark = if self.delimiter == b';' { ',' } else { '.' };
        let mark = self.counts.marks.settle(usual_mark)?;
        let counts = self.timelines.remove(0).bins.into_iter();
        let bins: Bins = counts
            .map(|(time, count)| (time, count.under(mark)))
            .collect();
        let Some(columns) = columns else {
            return Ok(Arrivals {
                bins,
                by_the_minute: true,
                found_in: String::new(),
            });
        };
        ensure!(
            columns.count.is_none() || self.counts.has_any,
            "the column of counts is empty in every row; fill it in, or choose another with --column"
        );
        ensure!(
            !columns.count_is_guessed || are_regular(&bins),
            columns.doubt()
        );
        Ok(Arrivals {
            bins,
            by_the_minute: columns.count.is_none(),
            found_in: columns.describe(),
        })
    }
}

/// Returns true for the label of the row in which a spreadsheet or a pivot table adds up the others.
fn is_total(cell: &str) -> bool {
    ["total", "grand total"]
        .iter()
        .any(|label| cell.eq_ignore_ascii_case(label))
}

/// Returns true for psql's rule under a header, and for its footers such as `(24 rows)`.
fn is_psql_trim(cells: &[String]) -> bool {
    let line = cells.concat();
    let rows = line
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix("rows)").or(rest.strip_suffix("row)")));
    let is_timing = line.starts_with("Time: ") && line.contains(" ms");
    is_timing
        || rows.is_some_and(|rows| rows.trim().parse::<u64>().is_ok())
        || (line.len() > 2 && line.chars().all(|mark| "-+".contains(mark)))
}

/// Judges the delimiter from the last rows of `head`, since titles may hold anything. A comma and a space are tried
/// last, because a comma may be part of a number, and a space part of a time.
fn guess_delimiter(head: &str) -> u8 {
    let rows: Vec<&str> = head
        .lines()
        .rev()
        .filter(|line| line.contains(|letter: char| letter.is_ascii_digit()))
        .take(SAMPLED_ROWS)
        .map(str::trim)
        .collect();
    let is_majority = |count: usize| 2 * count > rows.len();
    for delimiter in [b'\t', b';', b'|', b','] {
        let rows_with_it = rows
            .iter()
            .filter(|row| row.contains(char::from(delimiter)));
        if is_majority(rows_with_it.count()) {
            return delimiter;
        }
    }
    let mut parsers = [DateOrder::Dmy, DateOrder::Mdy].map(TimeParser::new);
    let mut is_one_time = |row: &str| {
        parsers
            .iter_mut()
            .any(|parser| parser.parse(row.trim_matches('"')).is_some())
    };
    let spaced_rows = rows
        .iter()
        .filter(|row| row.contains(' ') && !is_one_time(row));
    if is_majority(spaced_rows.count()) {
        b' '
    } else {
        b','
    }
}

/// Joins a date and a time of day that have a cell each. Returns the index that the time of day had.
fn join_date_and_clock(cells: &mut Vec<String>) -> Option<usize> {
    let is_date = |cell: &str| !cell.contains(':') && cell.matches(['-', '/', '.']).count() == 2;
    let is_clock = |cell: &str| {
        cell.split_once(':')
            .is_some_and(|(hour, _)| hour.parse::<u8>().is_ok())
    };
    let clock = 1 + cells
        .windows(2)
        .position(|pair| is_date(&pair[0]) && is_clock(&pair[1]))?;
    let text = cells.remove(clock);
    cells[clock - 1] += &format!(" {text}");
    Some(clock)
}

/// Returns true if most rows come at even steps, give or take a few seconds. Counts do, and single messages do not.
fn are_regular(bins: &Bins) -> bool {
    let gaps: Vec<i64> = bins
        .keys()
        .zip(bins.keys().skip(1))
        .map(|(earlier, later)| later - earlier)
        .collect();
    let is_whole_minutes =
        |gap: i64| gap >= MINUTE_SECONDS - JITTER && (gap + JITTER) % MINUTE_SECONDS <= 2 * JITTER;
    let even = gaps
        .iter()
        .filter(|&&gap| is_whole_minutes(gap) || gap == gaps[0])
        .count();
    2 * even > gaps.len() || gaps.is_empty()
}

impl CountReader {
    /// Reads the count in the cell at `index`. A gap counts as zero.
    fn read(&mut self, cells: &[String], index: usize, line: u64) -> anyhow::Result<Count> {
        let text = cells.get(index).map_or("", String::as_str);
        let has_extra_cell = cells
            .iter()
            .skip(self.row_width)
            .any(|cell| !cell.is_empty());
        if has_extra_cell
            && let Some(rest) = cells.get(index + 1)
            && counts::can_parse(rest)
        {
            bail!(
                "the row has a cell too many, so {text},{rest} may be one number; quote it, or write it without the comma"
            );
        }
        if counts::is_gap(text) {
            return Ok(Count::exactly(0.0));
        }
        self.has_any = true;
        self.marks.read(text, line).with_context(|| {
            format!("{text:?} is not a count of messages; write a number, 0 or more")
        })
    }
}

impl Timeline {
    fn new(order: DateOrder) -> Self {
        Self {
            times: TimeParser::new(order),
            bins: BTreeMap::new(),
            first_time: None,
        }
    }

    /// Adds a row. Without a `count`, the row is one message of its minute.
    fn add(
        &mut self,
        columns: &Columns,
        cells: &[String],
        count: Option<Count>,
        line: u64,
    ) -> anyhow::Result<()> {
        let text = cells.get(columns.time).map_or("", String::as_str);
        let time = self.times.parse(text).with_context(|| {
            format!("{text:?} is not a time; write it as 2026-03-04T12:00:00Z or in epoch seconds")
        })?;
        self.first_time.get_or_insert_with(|| Cell {
            line,
            text: text.to_owned(),
        });
        ensure!(
            self.bins.len() < MAX_BINS,
            "there are more than {MAX_BINS} different times; count the messages by the minute first"
        );
        let Some(count) = count else {
            let minute = time - time % MINUTE_SECONDS;
            self.bins.entry(minute).or_insert(Count::exactly(0.0)).value += 1.0;
            return Ok(());
        };
        let earlier = self.bins.insert(time, count);
        if earlier.is_none_or(|earlier| earlier == count) {
            return Ok(());
        }
        if columns.count_is_guessed {
            bail!("{text:?} comes twice, so {}", columns.doubt());
        }
        bail!("{text:?} comes twice, with different counts; keep one row for each time")
    }
}
