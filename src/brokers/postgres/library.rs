//! Reads the queues of a library that has a preset.
//!
//! The waiting jobs of every queue are read first. Any other figure is done without if it is slow or needs a missing index.

use std::collections::HashMap;

use super::batch::{Batch, Question};
use super::cost::{self, Cost};
use super::presets::{Preset, QUICK_COUNT_LIMIT, Query};
use super::runner::Runner;
use super::session::Statement;
use crate::failure::Answer;

/// The seconds after which the schema is inspected again.
const SCHEMA_LIFETIME: i64 = 300;
/// The seconds after which a long backlog is counted in full again. A tick may come a little early.
const FULL_COUNT_LIFETIME: i64 = 58;
const FULL_COUNT_COLUMN: &str = "waiting_in_all";

/// What is remembered of a library's tables between polls.
#[derive(Default)]
pub struct Library {
    schema: Schema,
    /// The last full count of each long backlog, by the queue's name.
    full_counts: HashMap<String, FullCount>,
}

#[derive(Default)]
struct Schema {
    read_at: i64,
    /// The columns of the table of jobs.
    columns: Vec<String>,
    /// The library's table of pauses exists, and the user may read it.
    shows_pauses: bool,
    /// The cost of each query, by the queue's name and the query's subject.
    costs: HashMap<(String, &'static str), Cost>,
}

struct FullCount {
    at: i64,
    /// This is 0 if the count failed.
    waiting: f64,
}

impl Schema {
    async fn inspect(runner: &Runner<'_>, preset: &Preset, now: i64) -> Answer<Self> {
        let run = async |sql, table| {
            runner
                .run_long(&[Statement::new(sql, table)])
                .await
                .remove(0)
        };
        let list_columns = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1)";
        let rows = run(list_columns, preset.jobs_table).await?;
        let columns = rows
            .iter()
            .filter_map(|row| Some(row["attname"].as_str()?.into()))
            .collect();
        let find_readable_table = "SELECT FROM pg_class WHERE oid = to_regclass($1) AND has_table_privilege(oid, 'SELECT')";
        let shows_pauses = match preset.pauses {
            Some(pauses) => !run(find_readable_table, pauses.table).await?.is_empty(),
            None => false,
        };
        Ok(Self {
            read_at: now,
            columns,
            shows_pauses,
            costs: HashMap::new(),
        })
    }

    /// Returns the cost of a query for a queue, which is estimated on first use.
    async fn cost(&mut self, runner: &Runner<'_>, query: &Query, queue: &str) -> Answer<Cost> {
        let key = (queue.to_owned(), query.subject);
        if let Some(&cost) = self.costs.get(&key) {
            return Ok(cost);
        }
        let cost = cost::estimate(runner, query, queue).await?;
        self.costs.insert(key, cost);
        Ok(cost)
    }
}

impl Library {
    /// Reads each queue of a batch. It fails only if the schema cannot be inspected.
    pub async fn read(&mut self, preset: Preset, batch: &mut Batch<'_>) -> Answer<()> {
        if !(0..SCHEMA_LIFETIME).contains(&(batch.now - self.schema.read_at)) {
            self.schema = Schema::inspect(batch.runner, &preset, batch.now).await?;
        }
        let preset = preset.for_columns(&self.schema.columns);

        for queue in batch.order() {
            batch
                .ask(Question {
                    queue,
                    query: preset.waiting(),
                    by_index: true,
                    is_required: true,
                })
                .await;
        }
        // A slow count of waiting jobs must not wait behind figures that matter less.
        batch.ask_slow().await;

        for queue in batch.order() {
            self.ask_optional_figures(&preset, batch, queue).await;
        }
        let long_backlogs = self.defer_full_counts(&preset, batch);
        batch.ask_slow().await;
        self.merge_full_counts(batch, &long_backlogs);
        Ok(())
    }

    /// Asks for a queue's running jobs, its jobs done and, where they matter, its existence and its pause.
    async fn ask_optional_figures(&mut self, preset: &Preset, batch: &mut Batch<'_>, queue: usize) {
        for query in [preset.running(), preset.done()] {
            let subject = query.subject;
            if let Some(index) = self.ask_if_cheap(batch, queue, query).await {
                let schema = batch.runner.schema.unwrap_or_default().replace('"', "\"\"");
                let table = preset.jobs_table;
                batch.results[queue].gaps.push(format!(
"The table is too large to scan, so {subject} are unknown. To have them, run: CREATE INDEX ON \"{schema}\".{table} {index};"
));
            }
        }
        if !batch.results[queue].shows_jobs() {
            self.ask_if_cheap(batch, queue, preset.existence()).await;
        }
        let has_backlog = batch.results[queue].count("waiting") > Some(0.0);
        if has_backlog
            && self.schema.shows_pauses
            && let Some(query) = preset.pause()
        {
            batch
                .ask(Question {
                    queue,
                    query,
                    by_index: true,
                    is_required: false,
                })
                .await;
        }
    }

    /// Asks a query unless it would scan a large table. In that case it returns the definition of the missing index.
    async fn ask_if_cheap(
        &mut self,
        batch: &mut Batch<'_>,
        queue: usize,
        query: Query,
    ) -> Option<&'static str> {
        if batch.results[queue].failure.is_some() {
            return None;
        }
        let cost = self
            .schema
            .cost(batch.runner, &query, batch.queues[queue])
            .await;
        let question = Question {
            queue,
            query,
            by_index: cost == Ok(Cost::ByIndex),
            is_required: false,
        };
        match cost {
            Ok(Cost::TooHigh) => return question.query.needed_index.map(|index| index.definition),
            Ok(_) => batch.ask(question).await,
            Err(failure) => batch.record(&question, Err(failure)),
        }
        None
    }

    /// Returns the queues whose quick count reached its limit, and defers a full count of each that has no recent one.
    /// A full count takes the server up to a second, so it is made only once a minute.
    fn defer_full_counts(&mut self, preset: &Preset, batch: &mut Batch<'_>) -> Vec<usize> {
        self.full_counts
            .retain(|_, count| (0..FULL_COUNT_LIFETIME).contains(&(batch.now - count.at)));
        let is_long = |&queue: &usize| {
            batch.results[queue].count("waiting") >= Some(QUICK_COUNT_LIMIT.into())
        };
        let long_backlogs: Vec<usize> = (0..batch.queues.len()).filter(is_long).collect();
        for &queue in &long_backlogs {
            if !self.full_counts.contains_key(batch.queues[queue]) {
                batch.defer(Question {
                    queue,
                    query: preset.full_count(),
                    by_index: true,
                    is_required: false,
                });
            }
        }
        long_backlogs
    }

    /// Remembers the batch's new full counts, and gives the other long backlogs their remembered counts.
    fn merge_full_counts(&mut self, batch: &mut Batch<'_>, long_backlogs: &[usize]) {
        for &queue in long_backlogs {
            let result = &mut batch.results[queue];
            let count = self
                .full_counts
                .entry(batch.queues[queue].into())
                .or_insert(FullCount {
                    at: batch.now,
                    waiting: result.count(FULL_COUNT_COLUMN).unwrap_or(0.0),
                });
            if count.waiting > 0.0 {
                result
                    .fields
                    .insert(FULL_COUNT_COLUMN.into(), count.waiting.into());
            }
        }
    }
}
