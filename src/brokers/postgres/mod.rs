//! Reads queues in PostgreSQL, with the preset for one of five libraries or with the user's own SQL.

mod batch;
mod cost;
mod library;
mod own_sql;
mod presets;
mod runner;
mod session;

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;

use super::login::Login;
use super::reader::{Answers, Poll, Reader};
use crate::config::Server;
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Samples};
use batch::{Batch, QueueResult};
use library::Library;
use presets::{Preset, QUICK_COUNT_LIMIT};
use runner::Runner;
use session::{Session, Statement};

/// The time limit of the statement that lists the queues' names.
const LISTING_TIME: Duration = Duration::from_millis(1500);

pub struct Postgres {
    server: Server,
    /// The name of a preset, or SQL.
    query: String,
    library: Library,
}

impl Postgres {
    pub fn new(server: Server, query: String) -> Self {
        Self {
            server,
            query,
            library: Library::default(),
        }
    }

    fn preset(&self) -> Option<Preset> {
        Preset::named(&self.query)
    }

    /// Returns the schema that the entry names, or else the preset's.
    fn schema_name(&self) -> Option<String> {
        self.server
            .prefix
            .clone()
            .or(self.preset().map(|preset| preset.schema.into()))
    }

    /// Makes a service's samples from the results of its queues.
    fn samples(&self, results: &[QueueResult], now: i64) -> Answer<Samples> {
        let is_capped = self.preset().is_some();
        let samples = results
            .iter()
            .map(|result| result.sample(is_capped, now))
            .collect::<Answer<_>>()?;
        let gaps: BTreeSet<String> = results
            .iter()
            .flat_map(|result| result.gaps.clone())
            .collect();
        Ok(Samples {
            gaps: gaps.into_iter().collect(),
            ..Samples::of(samples)
        })
    }
}

#[async_trait(?Send)]
impl Reader for Postgres {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let login = Login::to(&self.server, poll.secrets).await?;
        let schema = self.schema_name();
        let runner = Runner {
            session: Session::open(&login, schema.as_deref()).await?,
            login: &login,
            schema: schema.as_deref(),
            deadline: poll.deadline,
        };
        let services: Vec<Vec<&str>> = requests.iter().map(|request| request.names()).collect();
        let mut batch = Batch::new(&runner, services.concat(), poll.now);
        match self.preset() {
            Some(preset) => self.library.read(preset, &mut batch).await?,
            None => own_sql::read(&self.query, &mut batch).await,
        }

        let mut answers = Vec::new();
        for queues in &services {
            let results: Vec<QueueResult> = batch.results.drain(..queues.len()).collect();
            answers.push(self.samples(&results, poll.now));
        }
        Ok(answers)
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let Some(preset) = self.preset() else {
            return Ok(Vec::new());
        };
        let login = Login::to(&self.server, poll.secrets).await?;
        let session = Session::open(&login, self.schema_name().as_deref()).await?;
        let sql = format!(
            "SELECT DISTINCT name FROM (SELECT {} AS name FROM {} LIMIT {QUICK_COUNT_LIMIT}) jobs",
            preset.queue_column, preset.jobs_table
        );
        let rows = session.rows(Statement::new(&sql, ""), LISTING_TIME).await?;
        Ok(rows
            .iter()
            .filter_map(|row| Some(row["name"].as_str()?.into()))
            .collect())
    }
}
