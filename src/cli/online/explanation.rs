//! One of the scaler's records in sentences, for `headroom explain`.

use jiff::Timestamp;
use serde::Serialize;

use crate::control::{Bottleneck, Count, counted};
use crate::formats::{Record, Situation};
use crate::units::Seconds;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A record with the sentences that explain it.
#[derive(Serialize)]
pub struct Explanation {
    sentences: Vec<String>,
    replay: Replay,
    record: Record,
}

/// What came of deciding again from a record's inputs.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
enum Replay {
    Same,
    Differs {
        desired: u32,
    },
    /// Another version remembers other things, so deciding from its record would not show what this one would do.
    OtherVersion,
    Incomplete,
    NoDecision,
}

impl Explanation {
    pub fn of(record: Record) -> Self {
        let mut sentences = inputs(&record);
        sentences.extend(earlier_queues(&record));
        for queue in record.late().filter_map(|late| late.queue.as_ref()) {
            sentences.push(format!("Messages in queue {queue} were late."));
        }
        if let Some(decision) = &record.decision {
            sentences.extend(decision.reasons.iter().map(ToString::to_string));
        }
        if record.dry_run {
            sentences.push("This is a dry run, which changes nothing.".into());
        }
        for (subject, note) in &record.notes {
            sentences.push(format!(
                "The {} has this note: {note}",
                subject.replace("paused", "pause")
            ));
        }
        let warnings = record.warnings.iter().chain(&record.gaps);
        let new_warnings: Vec<String> = warnings
            .filter(|warning| !sentences.contains(warning))
            .cloned()
            .collect();
        sentences.extend(new_warnings);
        sentences.extend(record.errors.iter().map(|error| format!("Error: {error}")));
        let replay = Replay::of(&record);
        sentences.extend(replay.sentence(&record));
        Self {
            sentences,
            replay,
            record,
        }
    }

    /// Returns the record's headline, with a sentence on each line below it.
    pub fn paragraph(&self) -> String {
        let body = self.sentences.join("\n  ");
        format!(
            "{} {}\n  {body}\n",
            self.record.time,
            self.record.headline()
        )
    }
}

impl Replay {
    fn of(record: &Record) -> Self {
        let Some((_, recorded)) = record.counts() else {
            return Self::NoDecision;
        };
        if record.version != VERSION {
            return Self::OtherVersion;
        }
        match record.replay().map(|decision| decision.desired) {
            None => Self::Incomplete,
            Some(desired) if desired == recorded => Self::Same,
            Some(desired) => Self::Differs { desired },
        }
    }

    fn sentence(self, record: &Record) -> Option<String> {
        match self {
            Self::Same => Some("Replayed: the same count follows from these inputs.".into()),
            Self::Differs { desired } => Some(format!(
                "Replayed: the result differs; these inputs now give {}.",
                Count(desired)
            )),
            Self::Incomplete => Some("Not replayed: the record lacks some of its inputs.".into()),
            Self::OtherVersion => Some(format!(
                "Not replayed: version {} decided this. It is not known whether this version, {VERSION}, would decide otherwise.",
                record.version
            )),
            Self::NoDecision => None,
        }
    }
}

/// Describes what the record's decision was made from.
fn inputs(record: &Record) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(situation) = &record.situation {
        sentences.push(tasks(situation));
        sentences.extend(messages(situation));
        sentences.extend(promise(situation, record.time));
        sentences.extend(concurrency(situation));
        sentences.extend(learnt(situation, record.time));
    }
    if let Some(queue) = &record.queue {
        sentences.push(format!(
            "That is the promise of queue {queue}. The figures include the queues that workers take from before it."
        ));
    }
    sentences
}

/// Describes each earlier queue that has a promise of its own. The tasks are left out, since all queues share them.
fn earlier_queues(record: &Record) -> Vec<String> {
    let mut sentences = Vec::new();
    for earlier in &record.earlier_queues {
        let mut about_queue = Vec::new();
        if let Some(situation) = &earlier.situation {
            about_queue.extend(messages(situation));
            about_queue.extend(promise(situation, record.time));
        }
        if let Some(decision) = &earlier.decision {
            about_queue.extend(decision.reasons.iter().map(ToString::to_string));
        }
        let queue = earlier.queue.as_deref().unwrap_or_default();
        for sentence in about_queue {
            sentences.push(format!("For queue {queue}: {sentence}"));
        }
    }
    sentences
}

/// Describes the tasks and their bounds.
fn tasks(situation: &Situation) -> String {
    let Situation { tasks, bounds, .. } = situation;
    format!(
        "The service had {} running, of {} asked for. It was allowed between {} and {}.",
        Count(tasks.running),
        tasks.desired,
        bounds.min,
        bounds.max
    )
}

/// Describes the messages that were waiting, in flight or parked.
fn messages(situation: &Situation) -> Vec<String> {
    let Situation {
        depth, estimate, ..
    } = situation;
    let mut sentences = Vec::new();
    sentences.extend(depth.map(|depth| {
        let messages = if depth.visible == 1 {
            "message was"
        } else {
            "messages were"
        };
        format!(
            "{} {messages} visible and {} in flight.",
            depth.visible, depth.in_flight
        )
    }));
    if estimate.parked >= 1.0 {
        sentences.push(format!(
            "No worker was busy with about {} in flight, which had failed or been put off.",
            counted(estimate.parked, "message")
        ));
    }
    sentences
}

/// Describes the promise, and the waits and arrivals that bear on it.
fn promise(situation: &Situation, time: Timestamp) -> Vec<String> {
    let Situation {
        estimate,
        rules,
        cutoff,
        ..
    } = situation;
    let mut sentences = Vec::new();
    let Some(promise) = rules.promise() else {
        return sentences;
    };
    let by_cutoff = cutoff.map_or(String::new(), |cutoff| {
        let at = time.as_second().saturating_add(cutoff.until.0 as i64);
        format!(
            ", and by the next start_by, which was {} away, at {}",
            cutoff.until,
            Timestamp::from_second(at).unwrap_or(Timestamp::MAX)
        )
    });
    sentences.push(format!(
        "The promise was that {}% of messages start within {}{by_cutoff}.",
        promise.percentile, promise.max_wait
    ));
    if estimate.waiting > 0.0 {
        sentences.push(format!(
            "The oldest waiting message was about {} old.",
            estimate.cohorts.oldest_wait()
        ));
        let missed = cutoff.filter(|cutoff| estimate.cohorts.oldest_wait() > cutoff.since);
        sentences.extend(
            missed.map(|cutoff| format!("It had missed the start_by of {} before.", cutoff.since)),
        );
    }
    if let (Some(arrivals), Some(service_time)) = (estimate.arrivals, estimate.service_time) {
        sentences.push(format!(
            "{:.2} messages a second were arriving, each took {service_time}, and a new task took {} to start.",
            arrivals.rate.0, estimate.startup_time
        ));
    }
    sentences
}

/// Describes the concurrency that was measured, if it is not what the entry leads one to expect.
fn concurrency(situation: &Situation) -> Option<String> {
    let rules = &situation.rules;
    let jobs = (situation.estimate.concurrency? * 10.0).round() / 10.0;
    let noun = if jobs == 1.0 { "job" } else { "jobs" };
    let found = format!("A full task was found to run about {jobs} {noun} at once");
    if rules.finds_concurrency {
        return (jobs != 1.0).then(|| format!("{found}."));
    }
    let stated = f64::from(rules.concurrency);
    (jobs != stated).then(|| format!("{found}, where the entry states {stated}."))
}

/// Describes what the memory had learnt about the tasks: their time to load, and any ceiling.
fn learnt(situation: &Situation, time: Timestamp) -> Vec<String> {
    let Some(readings) = &situation.readings else {
        return Vec::new();
    };
    let now = time.as_second();
    let memory = readings.memory(now);
    let mut sentences = Vec::new();
    let states_startup_time = situation
        .rules
        .promise()
        .is_some_and(|promise| promise.startup_time.is_some());
    if memory.boot_time > Seconds::ZERO && !states_startup_time {
        sentences.push(format!(
            "Once it was running, a new task loaded for about {} before it took messages.",
            memory.boot_time
        ));
    }
    sentences.extend(memory.bottleneck.map(|bottleneck| ceiling(bottleneck, now)));
    sentences
}

/// Describes a ceiling and its next trial.
fn ceiling(bottleneck: Bottleneck, now: i64) -> String {
    let verdict = if bottleneck.is_proven() {
        "found"
    } else {
        "suspected"
    };
    let trial = match bottleneck.trial_at.saturating_sub(now) {
        left @ 1.. => format!(
            "The next trial of more tasks was due in {}.",
            Seconds(left as f64)
        ),
        _ => "A trial of more tasks was due or under way.".into(),
    };
    format!(
        "A limit outside the workers was {verdict}: about {:.2} messages a second got done, for which {} would do. {trial}",
        bottleneck.throughput.0,
        Count(bottleneck.tasks.ceil().max(1.0) as u32)
    )
}
