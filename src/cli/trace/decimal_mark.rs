//! Finds the decimal mark of a table's counts.
//!
//! `1,250` may be over a thousand, or little more than one. Any count that can be read in only one way, such as
//! `1,263.2` or `12,5`, settles that for the whole column, wherever it stands.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use super::counts::{self, MARKS};

/// A cell's count, before the column's decimal mark is known.
#[derive(Clone, Copy, PartialEq)]
pub struct Count {
    /// The count if a mark that is in doubt groups thousands.
    pub value: f64,
    /// The cell's mark, if it may either group thousands or begin a fraction.
    mark_in_doubt: Option<char>,
}

impl Count {
    pub fn exactly(value: f64) -> Self {
        Self {
            value,
            mark_in_doubt: None,
        }
    }

    /// Returns the count, given the column's decimal mark.
    pub fn under(self, decimal_mark: char) -> f64 {
        if self.mark_in_doubt == Some(decimal_mark) {
            self.value / 1000.0
        } else {
            self.value
        }
    }
}

/// A cell that an error may quote.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub line: u64,
    pub text: String,
}

/// What a column's counts have shown so far about their decimal mark.
#[derive(Default)]
pub struct MarkEvidence {
    /// The mark that the user has stated.
    stated: Option<char>,
    /// The decimal marks that some cell needs.
    needed: BTreeSet<char>,
    /// For each mark, the first cell with that mark that can be read in two ways.
    in_doubt: BTreeMap<char, Cell>,
    /// True if some cell does not end in a mark and three zeros, as `7.000` does.
    has_other_endings: bool,
}

impl MarkEvidence {
    pub fn new(stated: Option<char>) -> Self {
        Self {
            stated,
            ..Self::default()
        }
    }

    /// Parses a cell, and notes what it shows about the mark. Returns `None` if the cell is not a count.
    pub fn read(&mut self, text: &str, line: u64) -> Option<Count> {
        if let Some(mark) = self.stated {
            return counts::parse(text, mark).map(Count::exactly);
        }
        self.has_other_endings |= !(text.ends_with(".000") || text.ends_with(",000"));
        match MARKS.map(|mark| counts::parse(text, mark)) {
            [Some(by_point), Some(by_comma)] if by_point != by_comma => {
                let mark = if text.contains('.') { '.' } else { ',' };
                self.in_doubt.entry(mark).or_insert_with(|| Cell {
                    line,
                    text: text.into(),
                });
                Some(Count {
                    value: by_point.max(by_comma),
                    mark_in_doubt: Some(mark),
                })
            }
            [Some(value), None] => {
                self.needed.insert('.');
                Some(Count::exactly(value))
            }
            [None, Some(value)] => {
                self.needed.insert(',');
                Some(Count::exactly(value))
            }
            [value, _] => value.map(Count::exactly),
        }
    }

    /// Returns the column's decimal mark. `usual` is the one that goes with the file's delimiter.
    pub fn settle(&self, usual: char) -> anyhow::Result<char> {
        let doubt = match Vec::from_iter(&self.needed)[..] {
            [&mark] => return Ok(mark),
            [] => self.in_doubt.get(&usual).filter(|_| self.has_other_endings),
            _ => self.in_doubt.values().min(),
        };
        if let Some(Cell { line, text }) = doubt {
            bail!(
                "line {line}: {text:?} is ambiguous, as its mark may group thousands or begin a fraction; pass --decimal-mark . or --decimal-mark ,"
            );
        }
        Ok(usual)
    }
}
