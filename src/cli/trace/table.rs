//! Delimited text: title rows, perhaps a header, then a time and perhaps a count in each row.

use std::io::Read;

use anyhow::{Context, anyhow, bail};

use super::times::{DateOrder, TimeParser};
use super::{Bins, Reading, counts, from_bins, from_minutes};
use crate::sim::Traffic;

const COUNT_HEADINGS: [&str; 7] = ["numberofmessagessent", "arrivals", "count", "messages", "sent", "sum", "value"];

/// Without a count, each row is one message.
#[derive(Clone, Copy)]
struct Columns {
    time: usize,
    count: Option<usize>,
}

/// The file under one reading of its dates. Both are followed until a date rules one out.
struct Reader {
    times: TimeParser,
    bins: Bins,
    first_row: Option<(u64, String)>,
    /// An empty count is a gap, but a column of nothing else is a mistake.
    any_count: bool,
}

pub fn read(input: impl Read, head: &str, reading: &Reading) -> anyhow::Result<Traffic> {
    let orders = reading.date_order.map_or(vec![DateOrder::Dmy, DateOrder::Mdy], |order| vec![order]);
    let mut readers: Vec<Reader> = orders
        .into_iter()
        .map(|order| Reader { times: TimeParser::new(order), bins: Bins::new(), first_row: None, any_count: false })
        .collect();
    let delimiter = delimiter(head);
    let decimal_mark = if delimiter == b';' { ',' } else { '.' };
    // Only with one byte to end a row, and one at the very end, does the reader count lines as an editor does.
    let ending = csv::Terminator::Any(if head.contains('\n') { b'\n' } else { b'\r' });
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .terminator(ending)
        .has_headers(false)
        .flexible(true)
        .from_reader(input.chain(&b"\n"[..]));
    let (mut header, mut columns, mut row) = (Vec::new(), None, csv::ByteRecord::new());
    while rows.read_byte_record(&mut row)? {
        let line = (rows.position().line() - 1).max(rows.position().record());
        let cells: Vec<String> =
            row.iter().map(|cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned()).collect();
        // A header comes again where exports were joined.
        if cells.iter().all(String::is_empty) || cells[0].starts_with('#') && cells.len() == 1 || cells == header {
            continue;
        }
        if columns.is_none() {
            let mut is_time = |cell: &String| readers.iter_mut().any(|reader| reader.times.parse(cell).is_some());
            let times: Vec<usize> = (0..cells.len()).filter(|&index| is_time(&cells[index])).collect();
            columns = Columns::find(&header, &cells, &times, reading).with_context(|| format!("line {line}"))?;
        }
        let Some(columns) = columns else {
            header = cells;
            continue;
        };
        let mut failure = None;
        readers.retain_mut(|reader| {
            reader.add(columns, &cells, line, decimal_mark).map_err(|error| failure = Some(error)).is_ok()
        });
        if let Some(error) = failure.filter(|_| readers.is_empty()) {
            return Err(error.context(format!("line {line}")));
        }
    }
    match &readers[..] {
        [one, other] if one.bins != other.bins => {
            let (line, date) = one.first_row.clone().unwrap_or_default();
            bail!(
                "line {line}: dates such as {date:?} are ambiguous, as day or month may come first; pass --date-order dmy or --date-order mdy"
            )
        }
        _ if columns.is_some_and(|columns| columns.count.is_none()) => {
            from_minutes(&Vec::from_iter(readers.remove(0).bins))
        }
        [reader, ..] if columns.is_some() && !reader.any_count => {
            bail!("the column of counts is empty in every row; fill it in, or choose another with --column")
        }
        _ => from_bins(&readers[0].bins),
    }
}

/// Judged from the last rows in sight, since titles may hold anything. A comma may be part of a number.
fn delimiter(head: &str) -> u8 {
    let rows: Vec<&str> =
        head.lines().rev().filter(|line| line.contains(|letter: char| letter.is_ascii_digit())).take(9).collect();
    let common = |&mark: &u8| 2 * rows.iter().filter(|row| row.contains(char::from(mark))).count() > rows.len();
    [b'\t', b';', b'|'].into_iter().find(common).unwrap_or(b',')
}

impl Columns {
    /// `None` for a title or a header. `times` lists the cells that hold a time.
    fn find(header: &[String], cells: &[String], times: &[usize], reading: &Reading) -> anyhow::Result<Option<Self>> {
        let heading = |index: usize| header.get(index).map_or(String::new(), |heading| heading.to_lowercase());
        let headed_as_time = (0..header.len())
            .find(|&index| header.len() > 1 && ["time", "date"].iter().any(|word| heading(index).starts_with(word)));
        let begins_with_digit = |index: usize| {
            cells.get(index).is_some_and(|cell| cell.starts_with(|letter: char| letter.is_ascii_digit()))
        };
        // A title may hold the time of the export, but only after its label.
        let time = match headed_as_time {
            Some(index) if times.contains(&index) || begins_with_digit(index) => index,
            Some(index)
                if (0..cells.len()).any(|other| other != index && counts::parse(&cells[other], '.').is_some()) =>
            {
                index
            }
            _ if times.first().is_some_and(|&index| index == 0 || begins_with_digit(0)) => times[0],
            _ if begins_with_digit(0) && cells.len() > 1 && begins_with_digit(1) => 0,
            _ => return Ok(None),
        };
        let others: Vec<usize> = (0..cells.len().max(header.len())).filter(|&index| index != time).collect();
        let named = |name: &str| {
            others
                .iter()
                .copied()
                .find(|&index| heading(index).split_whitespace().any(|word| word == name) || heading(index) == name)
        };
        let choose = || anyhow!("choose the column that counts messages with --column: {}", header.join(", "));
        if let Some(name) = &reading.column {
            return Ok(Some(Self { time, count: Some(named(&name.to_lowercase()).ok_or_else(choose)?) }));
        }
        let repeated = |name: &str| others.iter().filter(|&&index| heading(index).contains(name)).count() > 1;
        let by_heading = COUNT_HEADINGS.iter().filter(|name| !repeated(name)).find_map(|name| named(name));
        let is_text = |index: usize| {
            cells.get(index).is_some_and(|cell| cell.starts_with(char::is_alphabetic) || cell.len() > 20)
        };
        let is_blank = |index: usize| heading(index).is_empty() && cells.get(index).is_none_or(String::is_empty);
        let candidates: Vec<usize> = others
            .iter()
            .copied()
            .filter(|&index| !is_blank(index) && (header.is_empty() || !is_text(index)))
            .collect();
        match (by_heading, &candidates[..]) {
            (Some(count), _) | (None, &[count]) => Ok(Some(Self { time, count: Some(count) })),
            (None, []) => Ok(Some(Self { time, count: None })),
            (None, _) => Err(choose()),
        }
    }
}

impl Reader {
    fn add(&mut self, columns: Columns, cells: &[String], line: u64, decimal_mark: char) -> anyhow::Result<()> {
        let cell = |index: usize| cells.get(index).map_or("", String::as_str);
        let text = cell(columns.time);
        let time = self
            .times
            .parse(text)
            .with_context(|| format!("{text:?} is not a time; write it as 2026-03-04T12:00:00Z or in epoch seconds"))?;
        self.first_row.get_or_insert_with(|| (line, text.to_owned()));
        match columns.count.map(cell) {
            None => *self.bins.entry(time - time % 60).or_default() += 1.0,
            Some(text) => {
                self.any_count |= !text.is_empty();
                let count = if text.is_empty() { Some(0.0) } else { counts::parse(text, decimal_mark) };
                let count = count
                    .with_context(|| format!("{text:?} is not a count of messages; write a whole number, 0 or more"))?;
                if self.bins.insert(time, count).is_some_and(|earlier| earlier != count) {
                    bail!("{:?} comes twice, with different counts; keep one row for each time", cell(columns.time));
                }
            }
        }
        Ok(())
    }
}
