//! The lines of `explain --since`.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::formats::{Action, Record};

/// The changes of a count that some records tell of.
#[derive(Default)]
pub struct Changes {
    /// The time and the text of each real change.
    lines: Vec<(Timestamp, String)>,
    /// The proposals of each service in a dry run. They share one line, since the same step is proposed every minute.
    dry_runs: BTreeMap<String, Proposals>,
}

/// The counts that a dry run proposed.
struct Proposals {
    minutes: usize,
    least: u32,
    most: u32,
}

impl Changes {
    /// Notes the change that a record tells of. Returns false if it tells of none.
    pub fn note(&mut self, record: &Record) -> bool {
        let Some((_, desired)) = record.counts() else {
            return false;
        };
        if record.action == Action::Held && record.changed_from.is_none() {
            return false;
        }
        if record.dry_run {
            let service = format!("{}/{}", record.cluster, record.service);
            let proposals = self.dry_runs.entry(service).or_insert(Proposals {
                minutes: 0,
                least: desired,
                most: desired,
            });
            proposals.minutes += 1;
            proposals.least = proposals.least.min(desired);
            proposals.most = proposals.most.max(desired);
        } else {
            let line = format!("{} {}", record.headline(), record.why());
            self.lines.push((record.time, line));
        }
        true
    }

    /// Returns the changes in order of time and then the dry runs, or `None` if there is neither.
    pub fn text(mut self) -> Option<String> {
        self.lines.sort();
        let mut text = String::new();
        for (time, line) in &self.lines {
            text += &format!("{time} {line}\n");
        }
        for (
            service,
            Proposals {
                minutes,
                least,
                most,
            },
        ) in &self.dry_runs
        {
            let counts = if least == most {
                least.to_string()
            } else {
                format!("between {least} and {most}")
            };
            text += &format!(
                "{service}: a dry run, which would change the count in {minutes} minutes, to {counts}.\n"
            );
        }
        if !self.dry_runs.is_empty() {
            text += "`headroom report` gives the verdict on a dry run.\n";
        }
        (!text.is_empty()).then_some(text)
    }
}
