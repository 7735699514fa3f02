//! The lines of `explain --since`.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::formats::{Action, Record};

#[derive(Default)]
pub struct Changes {
    lines: Vec<(Timestamp, String)>,
    /// A dry run proposes the same step every minute, so each has one line: its records, and the range of what it proposed.
    dry_runs: BTreeMap<String, (usize, u32, u32)>,
}

impl Changes {
    /// Returns whether the record tells of a change.
    pub fn note(&mut self, record: &Record) -> bool {
        let is_change = record.action != Action::Held || record.changed_from.is_some();
        let Some((_, to)) = record.counts().filter(|_| is_change) else {
            return false;
        };
        if record.dry_run {
            let (count, least, most) = self
                .dry_runs
                .entry(format!("{}/{}", record.cluster, record.service))
                .or_insert((0, to, to));
            (*count, *least, *most) = (*count + 1, to.min(*least), to.max(*most));
        } else {
            self.lines.push((
                record.time,
                format!("{} {}", record.headline(), record.why()),
            ));
        }
        true
    }

    pub fn text(mut self) -> Option<String> {
        self.lines.sort();
        let dry_runs = self.dry_runs.iter().map(|(service, (count, least, most))| {
            format!("{service}: a dry run, which would change the count in {count} minutes, to between {least} and {most}.\n")
        });
        let verdict = (!self.dry_runs.is_empty())
            .then(|| "`headroom report` gives the verdict on a dry run.\n".into());
        let text: String = self
            .lines
            .iter()
            .map(|(time, line)| format!("{time} {line}\n"))
            .chain(dry_runs)
            .chain(verdict)
            .collect();
        Some(text).filter(|text| !text.is_empty())
    }
}
