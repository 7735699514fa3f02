//! Puts one poll's questions to the server, and collects the answers for each queue.

use serde::Deserialize;

use super::presets::{FULL_COUNT_LIMIT, QUICK_COUNT_LIMIT, Query};
use super::runner::{Runner, is_out_of_time};
use super::session::{Fields, Statement};
use crate::control::{Cohort, Figure, Presence, Sample};
use crate::failure::{Answer, Failure};
use crate::rotation;
use crate::units::Seconds;

/// The queues of one poll, and what has been read of them so far.
pub struct Batch<'a> {
    pub runner: &'a Runner<'a>,
    pub queues: Vec<&'a str>,
    /// A result for each of `queues`.
    pub results: Vec<QueueResult>,
    pub now: i64,
    /// The questions that need more than a short try.
    slow: Vec<Question>,
}

/// A query for one queue.
pub struct Question {
    /// The queue's index in the batch.
    pub queue: usize,
    pub query: Query,
    /// The planner must use an index.
    pub by_index: bool,
    /// Without the answer, the queue has no sample.
    pub is_required: bool,
}

/// What has been read of one queue.
#[derive(Clone, Default)]
pub struct QueueResult {
    /// The columns of all answers together.
    pub fields: Fields,
    /// Why there is no count of waiting jobs.
    pub failure: Option<Failure>,
    /// A sentence for each figure that is unknown.
    pub gaps: Vec<String>,
}

/// The columns from which a sample is made.
#[derive(Deserialize)]
struct Columns {
    waiting: f64,
    busy: Option<f64>,
    oldest_age: Option<f64>,
    /// For each cohort of running jobs: its size, its oldest age and its youngest.
    ages: Option<Vec<[f64; 3]>>,
    paused: Option<bool>,
    /// The workers may be set to ignore a pause.
    pause_is_optional: Option<bool>,
    /// A second count of the waiting jobs, with a higher limit.
    waiting_in_all: Option<f64>,
    done_last_minute: Option<f64>,
    /// The table has some trace of the queue.
    found: Option<bool>,
}

impl<'a> Batch<'a> {
    pub fn new(runner: &'a Runner<'a>, queues: Vec<&'a str>, now: i64) -> Self {
        Self {
            runner,
            results: vec![QueueResult::default(); queues.len()],
            queues,
            now,
            slow: Vec::new(),
        }
    }

    /// Returns the queues' indexes in the order in which to read them. Time may run out, so another comes last each minute.
    pub fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.queues.len()).collect();
        rotation::rotate(&mut order, self.now);
        order
    }

    /// Gives a question a short try, and defers it if that is not enough.
    pub async fn ask(&mut self, question: Question) {
        let answer = self.runner.run_short(self.statement(&question)).await;
        if is_out_of_time(&answer) {
            self.defer(question);
        } else {
            self.record(&question, answer);
        }
    }

    /// Keeps a question for [`Self::ask_slow`].
    pub fn defer(&mut self, question: Question) {
        self.slow.push(question);
    }

    /// Gives each deferred question a long try.
    pub async fn ask_slow(&mut self) {
        let questions = std::mem::take(&mut self.slow);
        let statements: Vec<Statement> = questions
            .iter()
            .map(|question| self.statement(question))
            .collect();
        let answers = self.runner.run_long(&statements).await;
        for (question, answer) in questions.iter().zip(answers) {
            self.record(question, answer);
        }
    }

    /// Drops the deferred questions, and returns the indexes of their queues.
    pub fn cancel_slow(&mut self) -> Vec<usize> {
        self.slow.drain(..).map(|question| question.queue).collect()
    }

    /// Adds an answer to the result of its question's queue.
    pub fn record(&mut self, question: &Question, answer: Answer<Vec<Fields>>) {
        let result = &mut self.results[question.queue];
        match answer {
            Ok(mut rows) if rows.len() == 1 => result.fields.append(&mut rows[0]),
            Ok(rows) => result.failure = Some(not_one_row(rows.len())),
            Err(failure) if question.is_required => result.failure = Some(failure),
            Err(failure) => result.gaps.push(format!(
                "In this reading {} are unknown: {failure}.",
                question.query.subject
            )),
        }
    }

    fn statement<'q>(&'q self, question: &'q Question) -> Statement<'q> {
        Statement {
            sql: &question.query.sql,
            parameter: self.queues[question.queue],
            by_index: question.by_index,
        }
    }
}

impl QueueResult {
    /// Returns true if some job is waiting, is running or has just ended.
    pub fn shows_jobs(&self) -> bool {
        ["waiting", "busy", "done_last_minute"]
            .iter()
            .any(|column| self.count(column) > Some(0.0))
    }

    pub fn count(&self, column: &str) -> Option<f64> {
        self.fields.get(column)?.as_f64()
    }

    /// Makes the queue's sample. `is_capped` says that the counts stop at a limit, as a preset's do.
    pub fn sample(&self, is_capped: bool, now: i64) -> Answer<Sample> {
        let columns: Columns =
            serde_json::from_value(self.fields.clone().into()).map_err(|_| {
                self.failure
                    .clone()
                    .unwrap_or(Failure::other("the query gives no count of waiting jobs"))
            })?;
        let capped = |count: f64, limit: u32| {
            if is_capped && count >= limit.into() {
                Figure::AtLeast(count)
            } else {
                Figure::Exact(count)
            }
        };
        let is_paused = columns.paused == Some(true);
        let paused = if is_paused { columns.waiting } else { 0.0 };
        let waiting = if is_paused {
            Figure::ZERO
        } else if let Some(count) = columns.waiting_in_all {
            capped(count, FULL_COUNT_LIMIT)
        } else {
            capped(columns.waiting, QUICK_COUNT_LIMIT)
        };
        let oldest_wait = if waiting == Figure::ZERO {
            Some(0.0)
        } else {
            columns.oldest_age.map(|age| age.max(0.0))
        };
        let cohort = |[messages, oldest, youngest]: [f64; 3]| Cohort {
            messages,
            oldest: Seconds(oldest.max(0.0)),
            youngest: Seconds(youngest.max(0.0)),
        };
        Ok(Sample {
            at: now,
            waiting,
            paused,
            // One task stays, since only a worker can show whether the pause is obeyed.
            parked: if columns.pause_is_optional == Some(true) {
                paused.min(1.0)
            } else {
                0.0
            },
            running: Figure::if_known(columns.busy),
            ages: columns
                .ages
                .map(|ages| ages.into_iter().map(cohort).collect()),
            oldest_wait: Figure::if_known(oldest_wait),
            done_last_minute: Figure::if_known(columns.done_last_minute),
            presence: if columns.found == Some(false) {
                Presence::NoTrace
            } else {
                Presence::Found
            },
            ..Sample::default()
        })
    }
}

/// Returns the failure of a query that gave no row, or several.
fn not_one_row(rows: usize) -> Failure {
    let given = if rows == 0 { "no row" } else { "several rows" };
    Failure::other(format!(
        "the query gives {given}, but must give one row, also for an empty queue; use count(*) or sum() with no GROUP BY"
    ))
}
