//! Which decimal mark a table's counts have.
//!
//! `1,250` may be over a thousand, or little more than one. Any count that can be read in only one way, such as
//! `1,263.2` or `12,5`, settles that for the whole column, wherever it stands.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use super::counts::{self, MARKS};

/// A cell, before the column's mark is known.
#[derive(Clone, Copy, PartialEq)]
pub struct Count {
    /// With any mark that is in doubt taken to group thousands.
    pub value: f64,
    mark_in_doubt: Option<char>,
}

impl Count {
    pub fn exactly(value: f64) -> Self {
        Self {
            value,
            mark_in_doubt: None,
        }
    }

    pub fn under(self, decimal_mark: char) -> f64 {
        if self.mark_in_doubt == Some(decimal_mark) {
            self.value / 1000.0
        } else {
            self.value
        }
    }
}

/// What a column of counts has shown so far.
#[derive(Default)]
pub struct Marks {
    stated: Option<char>,
    /// The decimal marks that some cell needs.
    needed: BTreeSet<char>,
    /// By the mark that it holds: the line and the text of the first cell that can be read in two ways.
    in_doubt: BTreeMap<char, (u64, String)>,
    /// Some cell does not end as `7.000` does.
    has_other_endings: bool,
}

impl Marks {
    pub fn new(stated: Option<char>) -> Self {
        Self {
            stated,
            ..Self::default()
        }
    }

    /// `None` for what is not a count.
    pub fn read(&mut self, text: &str, line: u64) -> Option<Count> {
        if let Some(mark) = self.stated {
            return counts::parse(text, mark).map(Count::exactly);
        }
        self.has_other_endings |= !(text.ends_with(".000") || text.ends_with(",000"));
        match MARKS.map(|mark| counts::parse(text, mark)) {
            [Some(by_point), Some(by_comma)] if by_point != by_comma => {
                let mark = if text.contains('.') { '.' } else { ',' };
                self.in_doubt
                    .entry(mark)
                    .or_insert_with(|| (line, text.into()));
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
        if let Some((line, text)) = doubt {
            bail!(
                "line {line}: {text:?} is ambiguous, as its mark may group thousands or begin a fraction; pass --decimal-mark . or --decimal-mark ,"
            );
        }
        Ok(usual)
    }
}
