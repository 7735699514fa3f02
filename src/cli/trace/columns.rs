//! Which cells of a table hold the time and the count.

use anyhow::{anyhow, ensure};

use super::counts;
use super::reading::{Reading, refuse_gauge};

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

pub struct Columns {
    pub time: usize,
    /// Without one, each row is one message.
    pub count: Option<usize>,
    /// Neither its heading nor the user says that the column is a count; it is merely the only number.
    pub unnamed: bool,
    pub headings: Vec<String>,
    /// The user has said that every row is a message.
    all_are_messages: bool,
}

impl Columns {
    /// `None` for a title or a header. `above` is the rows before this one, and `times` the cells that hold a time.
    pub fn find(
        above: &[Vec<String>],
        cells: &[String],
        times: &[usize],
        reading: &Reading,
    ) -> anyhow::Result<Option<Self>> {
        let header = above
            .last()
            .filter(|header| header.len() > 1 || cells.len() == 1)
            .cloned()
            .unwrap_or_default();
        let heading = |index: usize| {
            header
                .get(index)
                .map_or(String::new(), |heading| heading.to_lowercase())
        };
        let headed_as_time = (0..header.len()).find(|&index| {
            header.len() > 1
                && ["time", "date"]
                    .iter()
                    .any(|word| heading(index).starts_with(word))
        });
        let begins_with_digit = |index: usize| {
            cells
                .get(index)
                .is_some_and(|cell| cell.starts_with(|letter: char| letter.is_ascii_digit()))
        };
        let has_count = |but: usize| {
            (0..cells.len()).any(|other| other != but && counts::is_one(&cells[other]))
        };
        // A title may hold the time of the export, but only after its label.
        let time = match headed_as_time {
            Some(index)
                if times.contains(&index) || begins_with_digit(index) || has_count(index) =>
            {
                index
            }
            _ if times.first().is_some_and(|&index| {
                index == 0 || begins_with_digit(0) || cells[0] == CLI_ROW
            }) =>
            {
                times[0]
            }
            _ if !times.is_empty()
                && header.len() == cells.len()
                && cells.len() > 2
                && has_count(times[0]) =>
            {
                times[0]
            }
            _ if begins_with_digit(0) && cells.len() > 1 && begins_with_digit(1) => 0,
            _ => return Ok(None),
        };

        let others: Vec<usize> = (0..cells.len().max(header.len()))
            .filter(|&index| index != time)
            .collect();
        let named = |name: &str| {
            others.iter().copied().find(|&index| {
                heading(index).split_whitespace().any(|word| word == name) || heading(index) == name
            })
        };
        let repeated = |name: &str| {
            others
                .iter()
                .filter(|&&index| heading(index).contains(name))
                .count()
                > 1
        };
        let is_text = |cell: &String| {
            // psql prints a quotient with 16 decimals.
            let is_long =
                cell.len() > 20 && !(cell.contains(counts::MARKS) && counts::is_one(cell));
            !counts::is_gap(cell) && (cell.starts_with(char::is_alphabetic) || is_long)
        };
        let may_count = |&&index: &&usize| {
            !(cells.get(index).is_some_and(is_text)
                || (heading(index).is_empty() && cells.get(index).is_none_or(String::is_empty)))
        };
        let choose = || {
            anyhow!(
                "choose the column that counts messages with --column ({}), or pass --row-per-message",
                header.join(", ")
            )
        };
        let countable = others.iter().filter(|&&index| {
            COUNT_HEADINGS
                .iter()
                .any(|name| heading(index).ends_with(&format!(" {name}")))
        });
        if reading.column.is_none() && !reading.row_per_message && countable.count() > 1 {
            return Err(choose());
        }
        let by_heading = COUNT_HEADINGS
            .iter()
            .filter(|name| !repeated(name))
            .find_map(|name| named(name));
        let (count, unnamed) = match (
            &reading.column,
            by_heading,
            &others.iter().filter(may_count).collect::<Vec<_>>()[..],
        ) {
            _ if reading.row_per_message => (None, false),
            (Some(name), ..) => (Some(named(&name.to_lowercase()).ok_or_else(choose)?), false),
            (None, Some(count), _) => (Some(count), false),
            (None, None, []) => (None, false),
            (None, None, &[&count]) => (Some(count), true),
            _ => return Err(choose()),
        };
        let columns = Self {
            time,
            count,
            unnamed,
            headings: header,
            all_are_messages: reading.row_per_message,
        };
        if let Some(count) = count {
            above
                .iter()
                .filter_map(|row| row.get(if row.len() == 1 { 0 } else { count }))
                .try_for_each(|label| refuse_gauge(label))?;
            let is_id = |heading: &String| {
                heading.ends_with("Id")
                    || heading
                        .rsplit(['_', ' ', '-'])
                        .next()
                        .is_some_and(|last| last.eq_ignore_ascii_case("id"))
            };
            ensure!(
                !(unnamed && columns.headings.get(count).is_some_and(is_id)),
                columns.doubt()
            );
        }
        Ok(Some(columns))
    }

    /// `first_row` is empty until this has seen one.
    pub fn check_one_series(
        &self,
        cells: &[String],
        first_row: &mut Vec<String>,
    ) -> anyhow::Result<()> {
        if first_row.is_empty() {
            *first_row = cells.to_vec();
        }
        let others = first_row
            .iter()
            .zip(cells)
            .enumerate()
            .filter(|&(index, _)| index != self.time && Some(index) != self.count);
        for (index, (first, cell)) in others.filter(|(_, (first, cell))| first != cell) {
            let heading = self
                .headings
                .get(index)
                .map_or(String::new(), |heading| heading.to_lowercase());
            let is_name =
                |cell: &str| cell.starts_with(char::is_alphabetic) && !counts::is_gap(cell);
            let is_label = is_name(first) && is_name(cell);
            let is_headed_so = SERIES_HEADINGS.iter().any(|word| heading.contains(word))
                && (is_label || heading.ends_with("id"));
            let is_series =
                is_headed_so || (is_label && self.headings.is_empty() && self.count.is_some());
            ensure!(
                !is_series || self.all_are_messages,
                "{} has both {first:?} and {cell:?}, so the file holds several series; export one{}",
                self.name(index),
                if self.count.is_some() {
                    ", or add them up first"
                } else {
                    ", or pass --row-per-message to count all"
                }
            );
        }
        Ok(())
    }

    fn name(&self, index: usize) -> String {
        self.headings
            .get(index)
            .filter(|heading| !heading.is_empty())
            .map_or(format!("column {}", index + 1), |heading| {
                format!("column {heading:?}")
            })
    }

    pub fn doubt(&self) -> String {
        let column = self.name(self.count.unwrap_or_default());
        format!(
            "{column} may not be a count of messages; pass --row-per-message if each row is one, or else name it with --column"
        )
    }

    pub fn describe(&self) -> String {
        let counts = self.count.map_or("one message a row".into(), |count| {
            format!("the counts in {}", self.name(count))
        });
        format!("the times in {} and {counts}", self.name(self.time))
    }
}
