//! What `status` says of a late service: how late it is, how many tasks it would take, what is in the way, and what to
//! type. Every figure is the record's.

use crate::cli::output::percent;
use crate::config::ServiceConfig;
use crate::control::{Count, MAX_TASKS, Reason, Stall};
use crate::formats::tags::Overrides;
use crate::formats::{Action, Record};

/// This sentence replaces the advice while the record is older than the overrides.
pub const OVERRIDES_CHANGED: &str =
    "The overrides have changed since this record, and the scaler applies that on its next tick.";
/// A suggested pin is at most this many times `max_tasks`, since the owner had a reason for that limit.
const LARGEST_PIN_FACTOR: u32 = 2;

pub struct Advice<'a> {
    pub record: &'a Record,
    pub service: &'a ServiceConfig,
    /// The overrides that are in force now.
    pub overrides: &'a Overrides,
    /// True if the record was made under other overrides.
    pub overrides_have_changed: bool,
    /// The flags that end each suggested command.
    pub flags: &'a [String],
}

impl Advice<'_> {
    /// Returns the sentences, or `None` if the service is not late. `unscaled` says so if the scaler is not scaling it.
    pub fn text(&self, unscaled: Option<String>) -> Option<String> {
        let record = self.record;
        let mut sentences = Vec::from_iter(record.late().filter_map(lateness));
        if sentences.is_empty() {
            return None;
        }
        sentences.push(match record.tasks_called_for() {
            Some(tasks) => format!("It would take {}.", Count(tasks)),
            None => "It is not known how many tasks it would take.".into(),
        });
        if record.dry_run {
            sentences.push(record.why());
            sentences.push("This is a dry run, so set the count with your present scaler.".into());
        } else if let Some(unscaled) = unscaled {
            sentences.push(unscaled);
            sentences.extend(self.cap_advice());
            sentences.push(format!("To set the count now, run {}.", self.pin_command()));
        } else if self.overrides_have_changed {
            sentences.push(OVERRIDES_CHANGED.into());
        } else {
            sentences.extend(self.obstacles());
        }
        Some(sentences.join(" "))
    }

    /// Returns each reason that keeps the count down with its way out, or says that there is none.
    fn obstacles(&self) -> Vec<String> {
        let record = self.record;
        let mut sentences = Vec::from_iter(self.cap_advice());
        for reason in record.reasons() {
            if let Some(way_out) = self.way_out(reason) {
                sentences.push(format!("{reason} {way_out}"));
            }
        }
        if matches!(record.action, Action::Failed | Action::Deferred) {
            sentences.push(format!(
                "The scaler could not set the count. To set it now, run {}.",
                self.pin_command()
            ));
        }
        if sentences.is_empty()
            && let Some((_, decided)) = record.counts()
        {
            sentences.push(format!(
                "{} Nothing is in the way, and the scaler has asked for {}. To follow it, run {}.",
                record.why(),
                Count(decided),
                self.command("explain --service", "--since 1h")
            ));
        }
        sentences
    }

    /// Says how to end the cap, if there is one. That comes before any other advice, since a cap beats a pin.
    fn cap_advice(&self) -> Option<String> {
        let cap = self.overrides.cap?;
        Some(format!(
            "A cap allows at most {} until {}, and no pin goes past it. To end the cap, run {}.",
            Count(cap.tasks),
            cap.until,
            self.command("resume", "--cap")
        ))
    }

    /// Returns what to do about a reason other than the cap, if it is one that keeps the count down.
    fn way_out(&self, reason: &Reason) -> Option<String> {
        let pin = self.pin_command();
        Some(match reason {
            Reason::Maximum { .. } => format!("To go above it, run {pin}."),
            Reason::Paused { by_tag: true } => format!(
                "To end the pause, run {}.",
                self.command("resume", "--pause")
            ),
            Reason::Paused { by_tag: false } => "Remove the key paused from its entry.".into(),
            Reason::PoolShare { .. } | Reason::PoolFull { .. } => {
                format!(
                    "Raise the pool's max_tasks, or take tasks from its other members with {pin}."
                )
            }
            Reason::ScaleOutCooldown { .. } => format!("To add tasks now, run {pin}."),
            Reason::FewGroups { .. } => {
                "Raise the queue's limit, since more tasks would be idle.".into()
            }
            Reason::Stalled {
                stall: Stall::NotStarting { .. },
                ..
            } => {
                format!("The warnings below may say why. To ask for more all the same, run {pin}.")
            }
            Reason::Stalled { .. } => {
                format!(
                    "Look at the workers and what they depend on. To add tasks all the same, run {pin}."
                )
            }
            _ => return None,
        })
    }

    /// Returns the count to suggest for a pin, unless the need is unknown or a pin already asks for that many.
    fn tasks_to_pin(&self) -> Option<u32> {
        let largest = self
            .service
            .whole_bounds()
            .max
            .saturating_mul(LARGEST_PIN_FACTOR);
        let pool_limit = self
            .service
            .pool
            .as_ref()
            .map_or(MAX_TASKS, |pool| pool.max_tasks);
        let tasks = self.record.tasks_called_for()?.min(largest).min(pool_limit);
        let pinned = self.overrides.pin.map_or(0, |pin| pin.tasks);
        (tasks > pinned).then_some(tasks)
    }

    /// Returns the command that pins the service, and says what `--force` does where that may be needed.
    fn pin_command(&self) -> String {
        let max = self.service.whole_bounds().max;
        let force = format!("--force goes past max_tasks, which is {max}");
        match self.tasks_to_pin() {
            Some(tasks) if tasks <= max => {
                self.command("pin", &format!("--tasks {tasks} --for 1h"))
            }
            Some(tasks) => {
                let pin = self.command("pin", &format!("--tasks {tasks} --for 1h --force"));
                format!("{pin}. The flag {force}")
            }
            None => {
                let pin = self.command("pin", "--tasks N --for 1h");
                format!("{pin} with a count of your choice for N. Adding {force}")
            }
        }
    }

    /// Returns a command in backquotes, with the service's name between the words `before` and `after`.
    fn command(&self, before: &str, after: &str) -> String {
        let mut words = vec![
            format!("headroom {before}"),
            shell_word(&self.service.address.to_string()),
        ];
        words.extend(after.split_whitespace().map(String::from));
        words.extend(self.flags.iter().map(|flag| shell_word(flag)));
        format!("`{}`", words.join(" "))
    }
}

/// Says how late the messages of a late tier are.
fn lateness(tier: &Record) -> Option<String> {
    let situation = tier.situation.as_ref()?;
    let estimate = &situation.estimate;
    let place = tier
        .queue
        .as_ref()
        .map_or(String::new(), |queue| format!(" in queue {queue}"));
    let waited = estimate.cohorts.oldest_wait();
    Some(match estimate.on_time {
        Some(share)
            if waited <= situation.rules.promise()?.max_wait && situation.cutoff.is_none() =>
        {
            format!(
                "Only {} of the messages{place} were on time in the last 15m.",
                percent(share)
            )
        }
        _ => format!("The oldest message{place} has waited {waited}."),
    })
}

/// Quotes a word for a shell, unless that is needless.
fn shell_word(word: &str) -> String {
    if word
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_./:@=".contains(letter))
    {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
