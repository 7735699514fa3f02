//! Queues in PostgreSQL: five libraries by name, or any SQL.
//!
//! The waiting jobs of every queue are read first. Any other figure is done without if it is slow or needs a missing index.

mod cost;
mod own_sql;
mod presets;
mod rounds;
mod session;

use std::collections::HashMap;

use async_trait::async_trait;
use serde::Deserialize;

use super::login::Login;
use super::reader::{Answers, Poll, Reader};
use crate::config::Server;
use crate::control::{Cohort, Figure, Presence, Sample};
use crate::failure::{Answer, Failure};
use crate::rotation;
use crate::scaler::{SampleRequest, Samples};
use crate::units::Seconds;
use cost::Cost;
use presets::{MOST_ROWS, MOST_WAITING, Pauses, Preset, Query};
use rounds::{Rounds, is_slow};
use session::{Fields, Session, Statement};

/// Seconds for which it is remembered what the schema allows.
const SCHEMA_KEPT: i64 = 300;
const LONG_COUNT_KEPT: i64 = 58;

pub struct Postgres {
    server: Server,
    /// The name of a preset, or SQL.
    query: String,
    schema: Schema,
    /// By queue: when a long backlog was last counted in full, and what that gave.
    long_counts: HashMap<String, (i64, f64)>,
}

#[derive(Default)]
struct Schema {
    read_at: i64,
    /// Of the table of jobs.
    columns: Vec<String>,
    /// The library's table of pauses exists, and the user may read it.
    shows_pauses: bool,
    /// By queue and figure.
    costs: HashMap<(String, &'static str), Cost>,
}

/// What has been read of one queue.
#[derive(Clone, Default)]
struct Found {
    fields: Fields,
    /// Why there is no count of waiting jobs.
    failure: Option<Failure>,
    gaps: Vec<String>,
}

#[derive(Deserialize)]
struct Row {
    waiting: f64,
    busy: Option<f64>,
    oldest_age: Option<f64>,
    /// Of the running jobs: how many, and the oldest and youngest age, for each cohort.
    ages: Option<Vec<(f64, f64, f64)>>,
    paused: Option<bool>,
    /// The workers may be set to ignore a pause.
    pause_is_optional: Option<bool>,
    /// A second count of the waiting jobs, with a higher limit.
    waiting_in_all: Option<f64>,
    done_last_minute: Option<f64>,
    found: Option<bool>,
}

/// A statement for one queue, which is an index into the reading's list.
#[derive(Clone)]
struct Question {
    queue: usize,
    figure: Query,
    by_index: bool,
    is_vital: bool,
}

impl Question {
    fn statement<'a>(&'a self, queues: &[&'a str]) -> Statement<'a> {
        Statement {
            sql: &self.figure.sql,
            parameter: queues[self.queue],
            by_index: self.by_index,
        }
    }
}

impl Found {
    fn take(&mut self, question: &Question, answer: Answer<Vec<Fields>>) {
        match answer {
            Ok(mut rows) if rows.len() == 1 => self.fields.append(&mut rows[0]),
            Ok(rows) => self.failure = Some(own_sql::not_one_row(rows.len())),
            Err(failure) if question.is_vital => self.failure = Some(failure),
            Err(failure) => self.gaps.push(format!(
                "In this reading {} are unknown: {failure}.",
                question.figure.what
            )),
        }
    }

    fn shows_jobs(&self) -> bool {
        ["waiting", "busy", "done_last_minute"]
            .iter()
            .any(|column| self.count(column) > Some(0.0))
    }

    fn count(&self, column: &str) -> Option<f64> {
        self.fields.get(column)?.as_f64()
    }

    /// `is_capped` says that its counts stop at a limit.
    fn sample(&self, is_capped: bool, now: i64) -> Answer<Sample> {
        let row = serde_json::from_value::<Row>(self.fields.clone().into()).map_err(|_| {
            self.failure
                .clone()
                .unwrap_or(Failure::other("the query gives no count of waiting jobs"))
        })?;
        let up_to = |limit: u32, count: f64| {
            if is_capped && count >= limit.into() {
                Figure::AtLeast(count)
            } else {
                Figure::Exact(count)
            }
        };
        let waiting = row
            .waiting_in_all
            .map_or(up_to(MOST_ROWS, row.waiting), |all| {
                up_to(MOST_WAITING, all)
            });
        let cohort = |(messages, oldest, youngest): (f64, f64, f64)| Cohort {
            messages,
            oldest: Seconds(oldest.max(0.0)),
            youngest: Seconds(youngest.max(0.0)),
        };
        let (waiting, paused) = if row.paused == Some(true) {
            (Figure::ZERO, row.waiting)
        } else {
            (waiting, 0.0)
        };
        let oldest_wait = if waiting == Figure::ZERO {
            Some(0.0)
        } else {
            row.oldest_age.map(|age| age.max(0.0))
        };
        Ok(Sample {
            at: now,
            waiting,
            paused,
            // One task stays, since only a worker can show whether the pause is obeyed.
            parked: if row.pause_is_optional == Some(true) {
                paused.min(1.0)
            } else {
                0.0
            },
            running: Figure::if_known(row.busy),
            ages: row.ages.map(|ages| ages.into_iter().map(cohort).collect()),
            oldest_wait: Figure::if_known(oldest_wait),
            done_last_minute: Figure::if_known(row.done_last_minute),
            presence: if row.found == Some(false) {
                Presence::NoTrace
            } else {
                Presence::Found
            },
            ..Sample::default()
        })
    }
}

impl Postgres {
    pub fn new(server: Server, query: String) -> Self {
        Self {
            server,
            query,
            schema: Schema::default(),
            long_counts: HashMap::new(),
        }
    }

    fn schema_name(&self) -> Option<String> {
        self.server
            .prefix
            .clone()
            .or(Preset::named(&self.query).map(|preset| preset.schema.into()))
    }

    async fn preset(&mut self, rounds: &Rounds<'_>, now: i64) -> Answer<Option<Preset>> {
        let Some(preset) = Preset::named(&self.query) else {
            return Ok(None);
        };
        if !(0..SCHEMA_KEPT).contains(&(now - self.schema.read_at)) {
            let sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1)";
            let statement = Statement {
                sql,
                parameter: preset.jobs.0,
                by_index: false,
            };
            let rows = rounds.patiently(&[statement]).await.remove(0)?;
            let columns = rows
                .iter()
                .filter_map(|row| Some(row["attname"].as_str()?.into()))
                .collect();
            let sql = "SELECT FROM pg_class WHERE oid = to_regclass($1) AND has_table_privilege(oid, 'SELECT')";
            let shows_pauses = match preset.pauses {
                Some(Pauses { table, .. }) => !rounds
                    .patiently(&[Statement {
                        sql,
                        parameter: table,
                        by_index: false,
                    }])
                    .await
                    .remove(0)?
                    .is_empty(),
                None => false,
            };
            self.schema = Schema {
                read_at: now,
                columns,
                shows_pauses,
                costs: HashMap::new(),
            };
        }
        Ok(Some(preset.with_columns(&self.schema.columns)))
    }

    async fn cost(&mut self, rounds: &Rounds<'_>, figure: &Query, queue: &str) -> Answer<Cost> {
        let key = (queue.to_owned(), figure.what);
        if !self.schema.costs.contains_key(&key) {
            self.schema
                .costs
                .insert(key.clone(), cost::of(rounds, figure, queue).await?);
        }
        Ok(self.schema.costs[&key])
    }

    async fn read_preset(&mut self, preset: &Preset, reading: &mut Reading<'_>, now: i64) {
        for queue in reading.order.clone() {
            reading
                .ask(Question {
                    queue,
                    figure: preset.waiting(),
                    by_index: true,
                    is_vital: true,
                })
                .await;
        }
        // The slow ones among those must not wait behind figures that matter less.
        reading.ask_the_slow_again().await;
        for queue in reading.order.clone() {
            for figure in preset.others() {
                let offer = self.ask_if_cheap(reading, queue, figure.clone()).await.map(|index| {
                    let (schema, table) = (self.schema_name().unwrap_or_default(), preset.jobs.0);
                    format!(
                        "The table is too large to scan, so {} are unknown. To have them, run: CREATE INDEX ON \"{}\".{table} {index};",
                        figure.what,
                        schema.replace('"', "\"\"")
                    )
                });
                reading.found[queue].gaps.extend(offer);
            }
            if !reading.found[queue].shows_jobs() {
                self.ask_if_cheap(reading, queue, preset.existence()).await;
            }
            let has_backlog = reading.found[queue].count("waiting") > Some(0.0);
            if let Some(figure) = preset
                .pause()
                .filter(|_| has_backlog && self.schema.shows_pauses)
            {
                reading
                    .ask(Question {
                        queue,
                        figure,
                        by_index: true,
                        is_vital: false,
                    })
                    .await;
            }
        }
        self.count_long_backlogs(preset, reading, now).await;
    }

    /// That takes the server up to a second, so it is done once a minute. It is asked together with the other slow figures.
    async fn count_long_backlogs(&mut self, preset: &Preset, reading: &mut Reading<'_>, now: i64) {
        const COLUMN: &str = "waiting_in_all";
        self.long_counts
            .retain(|_, (at, _)| (0..LONG_COUNT_KEPT).contains(&(now - *at)));
        let long = (0..reading.queues.len())
            .filter(|&queue| reading.found[queue].count("waiting") >= Some(MOST_ROWS.into()));
        let long = Vec::from_iter(long);
        let due = long
            .iter()
            .filter(|&&queue| !self.long_counts.contains_key(reading.queues[queue]));
        let questions = due.map(|&queue| Question {
            queue,
            figure: preset.all_waiting(),
            by_index: true,
            is_vital: false,
        });
        reading.slow.extend(Vec::from_iter(questions));
        reading.ask_the_slow_again().await;
        for queue in long {
            let found = &mut reading.found[queue];
            let count = found.count(COLUMN).unwrap_or(0.0);
            let &mut (_, count) = self
                .long_counts
                .entry(reading.queues[queue].into())
                .or_insert((now, count));
            found
                .fields
                .extend((count > 0.0).then(|| (COLUMN.to_owned(), count.into())));
        }
    }

    /// Otherwise it returns the index that is missing.
    async fn ask_if_cheap(
        &mut self,
        reading: &mut Reading<'_>,
        queue: usize,
        figure: Query,
    ) -> Option<&'static str> {
        if reading.found[queue].failure.is_some() {
            return None;
        }
        let cost = self
            .cost(reading.rounds, &figure, reading.queues[queue])
            .await;
        let question = Question {
            queue,
            figure,
            by_index: cost == Ok(Cost::ByIndex),
            is_vital: false,
        };
        match cost {
            Ok(Cost::TooHigh) => return question.figure.needs.map(|(_, index)| index),
            Ok(_) => reading.ask(question).await,
            Err(failure) => reading.found[queue].take(&question, Err(failure)),
        }
        None
    }

    /// Postgres does not work out a column that nobody asks for, so a slow query may still give its `waiting` in time.
    async fn read_own(&self, reading: &mut Reading<'_>) {
        let whole = self.query.trim().trim_end_matches(';');
        let question = |queue, what, sql, is_vital| Question {
            queue,
            figure: Query {
                what,
                sql,
                needs: None,
            },
            by_index: false,
            is_vital,
        };
        for queue in reading.order.clone() {
            reading
                .ask(question(queue, "the waiting jobs", whole.into(), true))
                .await;
        }
        let slow = Vec::from_iter(reading.slow.drain(..).map(|question| question.queue));
        for &queue in &slow {
            reading
                .ask(question(
                    queue,
                    "the waiting jobs",
                    format!("SELECT waiting FROM (\n{whole}\n) own"),
                    true,
                ))
                .await;
        }
        reading.slow.extend(
            slow.iter()
                .map(|&queue| question(queue, "the query's other figures", whole.into(), false)),
        );
        reading.ask_the_slow_again().await;
        for found in &mut reading.found {
            match own_sql::figures(&std::mem::take(&mut found.fields)) {
                Ok((fields, gaps)) => {
                    found.fields = fields;
                    // Where the whole query was too slow, that is why its other columns are missing.
                    if found.gaps.is_empty() {
                        found.gaps = gaps;
                    }
                }
                Err(failure) => {
                    found.failure.get_or_insert(failure);
                }
            }
        }
    }
}

/// One reading of all queues.
struct Reading<'a> {
    rounds: &'a Rounds<'a>,
    queues: Vec<&'a str>,
    /// Where time is short, another queue comes last each minute.
    order: Vec<usize>,
    found: Vec<Found>,
    /// Those for which a moment was not enough.
    slow: Vec<Question>,
}

impl Reading<'_> {
    async fn ask(&mut self, question: Question) {
        let answer = self.rounds.briefly(question.statement(&self.queues)).await;
        if is_slow(&answer) {
            self.slow.push(question)
        } else {
            self.found[question.queue].take(&question, answer)
        }
    }

    async fn ask_the_slow_again(&mut self) {
        let slow = std::mem::take(&mut self.slow);
        let answers = self
            .rounds
            .patiently(&Vec::from_iter(
                slow.iter().map(|question| question.statement(&self.queues)),
            ))
            .await;
        slow.iter()
            .zip(answers)
            .for_each(|(question, answer)| self.found[question.queue].take(question, answer));
    }
}

#[async_trait(?Send)]
impl Reader for Postgres {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let services = Vec::from_iter(services.iter().map(|service| service.names()));
        let (login, schema) = (
            &Login::to(&self.server, poll.secrets).await?,
            self.schema_name(),
        );
        let session = Session::open(login, schema.as_deref()).await?;
        let rounds = &Rounds {
            session,
            login,
            schema: schema.as_deref(),
            deadline: poll.deadline,
        };
        let queues = services.concat();
        let mut order = Vec::from_iter(0..queues.len());
        rotation::rotate(&mut order, poll.now);
        let mut reading = Reading {
            rounds,
            found: vec![Found::default(); queues.len()],
            queues,
            order,
            slow: Vec::new(),
        };
        match self.preset(rounds, poll.now).await? {
            Some(preset) => self.read_preset(&preset, &mut reading, poll.now).await,
            None => self.read_own(&mut reading).await,
        }

        let (mut found, is_preset) = (
            reading.found.into_iter(),
            Preset::named(&self.query).is_some(),
        );
        let look = |queues: &Vec<&str>| {
            let own = Vec::from_iter(found.by_ref().take(queues.len()));
            let gaps = std::collections::BTreeSet::from_iter(
                own.iter().flat_map(|found| found.gaps.clone()),
            );
            let samples = own
                .iter()
                .map(|found| found.sample(is_preset, poll.now))
                .collect::<Answer<_>>()?;
            Ok(Samples {
                gaps: Vec::from_iter(gaps),
                ..Samples::of(samples)
            })
        };
        Ok(services.iter().map(look).collect())
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let Some(Preset {
            jobs: (jobs, queue),
            ..
        }) = Preset::named(&self.query)
        else {
            return Ok(Vec::new());
        };
        let session = Session::open(
            &Login::to(&self.server, poll.secrets).await?,
            self.schema_name().as_deref(),
        )
        .await?;
        let sql = &format!(
            "SELECT DISTINCT name FROM (SELECT {queue} AS name FROM {jobs} LIMIT {MOST_ROWS}) jobs"
        );
        let rows = session
            .rows(
                Statement {
                    sql,
                    parameter: "",
                    by_index: false,
                },
                10 * rounds::MOMENT,
            )
            .await?;
        Ok(rows
            .iter()
            .filter_map(|row| Some(row["name"].as_str()?.into()))
            .collect())
    }
}
