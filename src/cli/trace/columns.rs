//! Finds the columns of a table that hold the time and the count.

use anyhow::{anyhow, bail, ensure};

use super::arrivals::refuse_gauge;
use super::counts;
use super::options::Options;

/// The words that head a column of counts, with the surest first.
const COUNT_HEADINGS: [&str; 7] = [
    "numberofmessagessent",
    "arrivals",
    "count",
    "messages",
    "sent",
    "sum",
    "value",
];
/// A heading that holds one of these words says whose count a row is.
const SERIES_HEADINGS: [&str; 11] = [
    "queue",
    "class",
    "kind",
    "type",
    "name",
    "series",
    "label",
    "metric",
    "service",
    "topic",
    "dimension",
];
/// The AWS CLI begins each row of its text output with this.
const CLI_ROW: &str = "DATAPOINTS";
/// A longer cell is taken for an identifier, unless it is a number with a decimal mark.
const MAX_COUNT_LENGTH: usize = 20;

pub struct Columns {
    /// The index of the column of times.
    pub time: usize,
    /// The index of the column of counts. Without one, each row is one message.
    pub count: Option<usize>,
    /// True if neither its heading nor the user says that the column is a count, and it is merely the only number.
    pub count_is_guessed: bool,
    pub headings: Vec<String>,
    /// True if the user has said that every row is a message.
    row_per_message: bool,
}

/// The column that counts messages, and how it was found.
enum CountColumn {
    /// Each row is one message.
    Absent,
    /// The user or the heading says that this column counts messages.
    Named(usize),
    /// This is the only column that could count messages.
    Guessed(usize),
}

/// A row that may be a table's first row of data, with the row above it as its header.
struct Candidate<'a> {
    /// The headings, or nothing if the table has no header.
    header: &'a [String],
    cells: &'a [String],
}

impl Candidate<'_> {
    fn heading(&self, index: usize) -> String {
        lowercase_heading(self.header, index)
    }

    fn begins_with_digit(&self, index: usize) -> bool {
        self.cells
            .get(index)
            .is_some_and(|cell| cell.starts_with(|letter: char| letter.is_ascii_digit()))
    }

    /// Returns true if a cell other than that at `time` could be a count.
    fn has_count_beside(&self, time: usize) -> bool {
        (0..self.cells.len()).any(|index| index != time && counts::can_parse(&self.cells[index]))
    }

    /// Returns the column of times, or `None` if the row is a title or a header. `times` lists the cells that parse as
    /// a time. A row that looks like data counts as data even without one, so that a bad time gets an error.
    fn time_column(&self, times: &[usize]) -> Option<usize> {
        let is_headed_as_time = |&index: &usize| {
            ["time", "date"]
                .iter()
                .any(|word| self.heading(index).starts_with(word))
        };
        if self.header.len() > 1
            && let Some(index) = (0..self.header.len()).find(is_headed_as_time)
            && (times.contains(&index)
                || self.begins_with_digit(index)
                || self.has_count_beside(index))
        {
            return Some(index);
        }
        if let Some(&index) = times.first() {
            // A title may hold the time of the export, but only after its label.
            let has_no_label = index == 0 || self.begins_with_digit(0) || self.cells[0] == CLI_ROW;
            let fills_header = self.header.len() == self.cells.len() && self.cells.len() > 2;
            if has_no_label || (fills_header && self.has_count_beside(index)) {
                return Some(index);
            }
        }
        (self.begins_with_digit(0) && self.begins_with_digit(1)).then_some(0)
    }

    /// Chooses the column of counts among those other than `time`. Fails if the user has to choose.
    fn count_column(&self, time: usize, options: &Options) -> anyhow::Result<CountColumn> {
        if options.row_per_message {
            return Ok(CountColumn::Absent);
        }
        let width = self.cells.len().max(self.header.len());
        let columns: Vec<usize> = (0..width).filter(|&index| index != time).collect();
        let ask_user = || {
            anyhow!(
                "choose the column that counts messages with --column ({}), or pass --row-per-message",
                self.header.join(", ")
            )
        };
        if let Some(name) = &options.column {
            let index = self.column_named(&columns, &name.to_lowercase());
            return index.map(CountColumn::Named).ok_or_else(ask_user);
        }
        let ends_in_count_word = |heading: &str| {
            COUNT_HEADINGS
                .iter()
                .any(|word| heading.ends_with(&format!(" {word}")))
        };
        if self.several_headings(&columns, ends_in_count_word) {
            return Err(ask_user());
        }
        for word in COUNT_HEADINGS {
            if !self.several_headings(&columns, |heading| heading.contains(word))
                && let Some(index) = self.column_named(&columns, word)
            {
                return Ok(CountColumn::Named(index));
            }
        }
        let possible: Vec<usize> = columns
            .into_iter()
            .filter(|&index| self.may_hold_counts(index))
            .collect();
        match possible[..] {
            [] => Ok(CountColumn::Absent),
            [index] => Ok(CountColumn::Guessed(index)),
            _ => Err(ask_user()),
        }
    }

    /// Returns the first of `columns` whose heading is `name`, or has it as a word.
    fn column_named(&self, columns: &[usize], name: &str) -> Option<usize> {
        columns.iter().copied().find(|&index| {
            let heading = self.heading(index);
            heading == name || heading.split_whitespace().any(|word| word == name)
        })
    }

    /// Returns true if more than one of `columns` has a heading that passes `test`.
    fn several_headings(&self, columns: &[usize], test: impl Fn(&str) -> bool) -> bool {
        columns
            .iter()
            .filter(|&&index| test(&self.heading(index)))
            .count()
            > 1
    }

    /// Returns true unless the column holds text, or has neither a heading nor a value.
    fn may_hold_counts(&self, index: usize) -> bool {
        let cell = self.cells.get(index).map_or("", String::as_str);
        // psql prints a quotient with 16 decimals.
        let is_fraction = cell.contains(counts::MARKS) && counts::can_parse(cell);
        let is_text = is_label(cell) || (cell.len() > MAX_COUNT_LENGTH && !is_fraction);
        let is_blank = cell.is_empty() && self.heading(index).is_empty();
        !is_text && !is_blank
    }
}

/// Returns a column's heading in lower case, or an empty string if it has none.
fn lowercase_heading(header: &[String], index: usize) -> String {
    header
        .get(index)
        .map_or(String::new(), |heading| heading.to_lowercase())
}

/// Returns true if the cell holds a word other than one for missing data.
fn is_label(cell: &str) -> bool {
    cell.starts_with(char::is_alphabetic) && !counts::is_gap(cell)
}

/// Returns true for a heading such as `id`, `job_id` or `MessageId`.
fn is_id_heading(heading: &str) -> bool {
    let last_word = heading.rsplit(['_', ' ', '-']).next().unwrap_or_default();
    heading.ends_with("Id") || last_word.eq_ignore_ascii_case("id")
}

impl Columns {
    /// Finds the columns if `cells` is the first row of data, and returns `None` if it is a title or a header.
    /// `above` holds the rows before it, and `times` the indices of its cells that parse as a time.
    pub fn find(
        above: &[Vec<String>],
        cells: &[String],
        times: &[usize],
        options: &Options,
    ) -> anyhow::Result<Option<Self>> {
        let header = match above.last() {
            Some(row) if row.len() > 1 || cells.len() == 1 => row.as_slice(),
            _ => &[],
        };
        let candidate = Candidate { header, cells };
        let Some(time) = candidate.time_column(times) else {
            return Ok(None);
        };
        let count_column = candidate.count_column(time, options)?;
        let columns = Self {
            time,
            count: match count_column {
                CountColumn::Absent => None,
                CountColumn::Named(index) | CountColumn::Guessed(index) => Some(index),
            },
            count_is_guessed: matches!(count_column, CountColumn::Guessed(_)),
            headings: header.to_vec(),
            row_per_message: options.row_per_message,
        };
        if let Some(count) = columns.count {
            for row in above {
                // A row of one cell is a title, which labels every column.
                let index = if row.len() == 1 { 0 } else { count };
                if let Some(label) = row.get(index) {
                    refuse_gauge(label)?;
                }
            }
            let holds_ids = header
                .get(count)
                .is_some_and(|heading| is_id_heading(heading));
            ensure!(!(columns.count_is_guessed && holds_ids), columns.doubt());
        }
        Ok(Some(columns))
    }

    /// Fails if `cells` belongs to another series than `first_row` does, such as that of another queue.
    pub fn check_one_series(&self, cells: &[String], first_row: &[String]) -> anyhow::Result<()> {
        if self.row_per_message {
            return Ok(());
        }
        for (index, (first, cell)) in first_row.iter().zip(cells).enumerate() {
            if index == self.time || Some(index) == self.count || first == cell {
                continue;
            }
            if self.names_series(index, is_label(first) && is_label(cell)) {
                let remedy = if self.count.is_some() {
                    "add them up first"
                } else {
                    "pass --row-per-message to count all"
                };
                bail!(
                    "{} has both {first:?} and {cell:?}, so the file holds several series; export one, or {remedy}",
                    self.name(index)
                );
            }
        }
        Ok(())
    }

    /// Returns true if the column says which series a row belongs to.
    fn names_series(&self, index: usize, holds_labels: bool) -> bool {
        if self.headings.is_empty() {
            return holds_labels && self.count.is_some();
        }
        let heading = lowercase_heading(&self.headings, index);
        SERIES_HEADINGS.iter().any(|word| heading.contains(word))
            && (holds_labels || heading.ends_with("id"))
    }

    /// Returns what messages call a column: its heading, or else its number.
    fn name(&self, index: usize) -> String {
        self.headings
            .get(index)
            .filter(|heading| !heading.is_empty())
            .map_or(format!("column {}", index + 1), |heading| {
                format!("column {heading:?}")
            })
    }

    /// Returns the error for a guessed column that does not look like counts.
    pub fn doubt(&self) -> String {
        let column = self.name(self.count.unwrap_or_default());
        format!(
            "{column} may not be a count of messages; pass --row-per-message if each row is one, or else name it with --column"
        )
    }

    /// Tells the user which columns were read.
    pub fn describe(&self) -> String {
        let counts = self.count.map_or("one message a row".into(), |count| {
            format!("the counts in {}", self.name(count))
        });
        format!("the times in {} and {counts}", self.name(self.time))
    }
}
