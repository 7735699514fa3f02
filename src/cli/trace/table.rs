//! Delimited text: title rows, perhaps a header, then a time and perhaps a count in each row.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, bail, ensure};

use super::columns::Columns;
use super::counts;
use super::marks::{Count, Marks};
use super::reading::{Bins, Read, Reading};
use super::times::{DateOrder, TimeParser};

/// Title rows that are kept, and rows with different times. A hundred days have 144,000 minutes.
const MOST_TITLES: usize = 20;
const MOST_BINS: usize = 2_000_000;

/// The file under one reading of its dates. Both are followed until a date rules one out.
struct Reader {
    times: TimeParser,
    bins: BTreeMap<i64, Count>,
    first_row: Option<(u64, String)>,
}

/// The column of counts so far.
struct Counts {
    marks: Marks,
    /// An empty count is a gap, but a column of nothing else is a mistake.
    any: bool,
}

pub fn read(input: impl std::io::Read, head: &str, reading: &Reading) -> anyhow::Result<Read> {
    let orders = reading
        .date_order
        .map_or(vec![DateOrder::Dmy, DateOrder::Mdy], |order| vec![order]);
    let mut readers: Vec<Reader> = orders
        .into_iter()
        .map(|order| Reader {
            times: TimeParser::new(order),
            bins: BTreeMap::new(),
            first_row: None,
        })
        .collect();
    let delimiter = delimiter(head);
    let mut counts = Counts {
        marks: Marks::new(reading.decimal_mark),
        any: false,
    };
    // Only with one byte to end a row, and one at the very end, does the reader count lines as an editor does.
    let ending = csv::Terminator::Any(if head.contains('\n') { b'\n' } else { b'\r' });
    let mut rows = csv::ReaderBuilder::new();
    let mut rows = rows
        .delimiter(delimiter)
        .terminator(ending)
        .has_headers(false)
        .flexible(true)
        .from_reader(input.chain(&b"\n"[..]));
    let (mut above, mut columns, mut row) =
        (VecDeque::<Vec<String>>::new(), None, csv::ByteRecord::new());
    let (mut header, mut width, mut first_row) = (Vec::new(), 0, Vec::new());
    while rows.read_byte_record(&mut row)? {
        let line = (rows.position().line() - 1).max(rows.position().record());
        let cells = row.iter().map(|cell| {
            String::from_utf8_lossy(cell)
                .trim()
                .trim_matches('"')
                .to_owned()
        });
        let mut cells: Vec<String> = cells
            .filter(|cell| delimiter != b' ' || !cell.is_empty())
            .collect();
        // A header comes again where exports were joined.
        if cells.iter().all(String::is_empty)
            || cells[0].starts_with('#') && (cells.len() == 1 || delimiter == b' ')
            || cells == header
            || is_psql_trim(&cells)
            || cells[0].starts_with("```")
        {
            continue;
        }
        let clock = join_date_and_clock(&mut cells);
        if columns.is_none() {
            if let Some((clock, header)) =
                clock.zip(above.back_mut().filter(|header| header.len() > cells.len()))
            {
                header.remove(clock);
            }
            let mut is_time = |cell: &String| {
                readers
                    .iter_mut()
                    .any(|reader| reader.times.parse(cell).is_some())
            };
            let times: Vec<usize> = (0..cells.len())
                .filter(|&index| is_time(&cells[index]))
                .collect();
            columns = Columns::find(above.make_contiguous(), &cells, &times, reading)
                .with_context(|| format!("line {line}"))?;
            width = columns
                .as_ref()
                .map(|columns| columns.headings.len())
                .filter(|&width| width > 0)
                .unwrap_or(cells.len());
        }
        let Some(columns) = &columns else {
            header.clone_from(&cells);
            above.push_back(cells);
            above.drain(..above.len().saturating_sub(MOST_TITLES));
            continue;
        };
        if cells.get(columns.time).is_some_and(|cell| is_total(cell)) {
            continue;
        }
        columns
            .check_one_series(&cells, &mut first_row)
            .with_context(|| format!("line {line}"))?;
        let count = columns
            .count
            .map(|index| counts.read(&cells, index, width, line))
            .transpose()
            .with_context(|| format!("line {line}"))?;
        let mut failure = None;
        readers.retain_mut(|reader| {
            reader
                .add(columns, &cells, count, line)
                .map_err(|error| failure = Some(error))
                .is_ok()
        });
        if let Some(error) = failure.filter(|_| readers.is_empty()) {
            return Err(error.context(format!("line {line}")));
        }
    }
    if let [one, other] = &readers[..]
        && one.bins != other.bins
    {
        let (line, date) = one.first_row.clone().unwrap_or_default();
        bail!(
            "line {line}: dates such as {date:?} are ambiguous, as day or month may come first; pass --date-order dmy or --date-order mdy"
        )
    }
    let mark = counts
        .marks
        .settle(if delimiter == b';' { ',' } else { '.' })?;
    let bins = readers.remove(0).bins.into_iter();
    let bins: Bins = bins
        .map(|(time, count)| (time, count.under(mark)))
        .collect();
    let Some(columns) = columns else {
        return Ok(Read {
            bins,
            by_the_minute: true,
            columns: String::new(),
        });
    };
    ensure!(
        columns.count.is_none() || counts.any,
        "the column of counts is empty in every row; fill it in, or choose another with --column"
    );
    ensure!(!columns.unnamed || are_regular(&bins), columns.doubt());
    Ok(Read {
        bins,
        by_the_minute: columns.count.is_none(),
        columns: columns.describe(),
    })
}

/// The label of the row in which a spreadsheet or a pivot table adds up the others.
fn is_total(cell: &str) -> bool {
    ["total", "grand total"]
        .iter()
        .any(|label| cell.eq_ignore_ascii_case(label))
}

/// The rule under a header, and footers such as `(24 rows)`.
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

/// Judged from the last rows in sight, since titles may hold anything. A comma may be part of a number, and a
/// space part of a time.
fn delimiter(head: &str) -> u8 {
    let rows: Vec<&str> = head
        .lines()
        .rev()
        .filter(|line| line.contains(|letter: char| letter.is_ascii_digit()))
        .take(9)
        .collect();
    let most = |test: &mut dyn FnMut(&str) -> bool| {
        2 * rows.iter().filter(|row| test(row.trim())).count() > rows.len()
    };
    let mut parsers = [DateOrder::Dmy, DateOrder::Mdy].map(TimeParser::new);
    let mut is_spaced = |row: &str| {
        row.contains(' ')
            && parsers
                .iter_mut()
                .all(|parser| parser.parse(row.trim_matches('"')).is_none())
    };
    let marked = [b'\t', b';', b'|', b',']
        .into_iter()
        .find(|&mark| most(&mut |row| row.contains(char::from(mark))));
    marked.unwrap_or_else(|| if most(&mut is_spaced) { b' ' } else { b',' })
}

/// Where the time of day has a cell of its own after the date's, makes them one. Returns where it was.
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

/// Counts come at even steps, give or take a few seconds, and single messages do not.
fn are_regular(bins: &Bins) -> bool {
    let gaps: Vec<i64> = bins
        .keys()
        .zip(bins.keys().skip(1))
        .map(|(earlier, later)| later - earlier)
        .collect();
    let even = gaps
        .iter()
        .filter(|&&gap| (gap >= 55 && (gap + 5) % 60 <= 10) || gap == gaps[0])
        .count();
    2 * even > gaps.len() || gaps.is_empty()
}

impl Counts {
    fn read(
        &mut self,
        cells: &[String],
        index: usize,
        width: usize,
        line: u64,
    ) -> anyhow::Result<Count> {
        let text = cells.get(index).map_or("", String::as_str);
        if let Some(rest) = cells
            .get(index + 1)
            .filter(|_| cells.iter().skip(width).any(|cell| !cell.is_empty()))
            && counts::is_one(rest)
        {
            bail!(
                "the row has a cell too many, so {text},{rest} may be one number; quote it, or write it without the comma"
            );
        }
        if counts::is_gap(text) {
            return Ok(Count::exactly(0.0));
        }
        self.any = true;
        self.marks.read(text, line).with_context(|| {
            format!("{text:?} is not a count of messages; write a number, 0 or more")
        })
    }
}

impl Reader {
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
        self.first_row
            .get_or_insert_with(|| (line, text.to_owned()));
        ensure!(
            self.bins.len() < MOST_BINS,
            "there are more than {MOST_BINS} different times; count the messages by the minute first"
        );
        match count {
            None => {
                self.bins
                    .entry(time - time % 60)
                    .or_insert(Count::exactly(0.0))
                    .value += 1.0
            }
            Some(count)
                if self
                    .bins
                    .insert(time, count)
                    .is_none_or(|earlier| earlier == count) => {}
            Some(_) if columns.unnamed => bail!("{text:?} comes twice, so {}", columns.doubt()),
            Some(_) => {
                bail!("{text:?} comes twice, with different counts; keep one row for each time")
            }
        }
        Ok(())
    }
}
