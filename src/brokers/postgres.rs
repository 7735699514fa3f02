//! Queues in PostgreSQL: five libraries by name, or any SQL.
//!
//! Each statement runs in a read-only transaction with a time limit, and the queue's name is its parameter.

use serde::Deserialize;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Host;

use super::{Login, Notes, Samples, Source, decoded, tls, with_causes};
use crate::failure::{Answer, Failure};
use crate::source::{Counts, Depth, Sample};
use crate::units::Seconds;

/// No count goes beyond this, so a longer backlog costs no more to read.
const MOST_ROWS: u32 = 100_000;
const STATEMENT_TIMEOUT: &str = "1500ms";

pub struct Postgres<'a>(pub Login<'a>, pub &'a str);

/// Each part is the FROM and WHERE of a statement, with the column of the time that matters there.
struct Preset {
    /// The table with a row for every job, and its column with the queue's name.
    jobs: (&'static str, &'static str),
    waiting: (&'static str, &'static str),
    busy: (&'static str, &'static str),
    done_at: &'static str,
    schema: &'static str,
}

fn preset(name: &str) -> Option<Preset> {
    Some(match name {
        "pg-boss" => Preset {
            jobs: ("job", "name"),
            waiting: ("job WHERE name = $1 AND state < 'active' AND start_after <= now()", "start_after"),
            busy: ("job WHERE name = $1 AND state = 'active'", "started_on"),
            done_at: "completed_on",
            schema: "pgboss",
        },
        "solid_queue" => Preset {
            jobs: ("solid_queue_jobs", "queue_name"),
            waiting: (
                "(SELECT created_at AS due FROM solid_queue_ready_executions WHERE queue_name = $1 UNION ALL \
                 SELECT scheduled_at FROM solid_queue_scheduled_executions WHERE queue_name = $1 AND scheduled_at <= now()) jobs",
                "due",
            ),
            busy: (
                "solid_queue_claimed_executions claim JOIN solid_queue_jobs job ON job.id = claim.job_id WHERE queue_name = $1",
                "claim.created_at",
            ),
            done_at: "finished_at",
            schema: "public",
        },
        "good_job" => Preset {
            jobs: ("good_jobs", "queue_name"),
            waiting: (
                "good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at IS NULL \
                 AND coalesce(scheduled_at, created_at) <= now()",
                "coalesce(scheduled_at, created_at)",
            ),
            busy: (
                "good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at IS NOT NULL",
                "performed_at",
            ),
            done_at: "finished_at",
            schema: "public",
        },
        "oban" => Preset {
            jobs: ("oban_jobs", "queue"),
            waiting: (
                "oban_jobs WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
                "scheduled_at",
            ),
            busy: ("oban_jobs WHERE queue = $1 AND state = 'executing'", "attempted_at"),
            done_at: "completed_at",
            schema: "public",
        },
        "river" => Preset {
            jobs: ("river_job", "queue"),
            waiting: (
                "river_job WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
                "scheduled_at",
            ),
            busy: ("river_job WHERE queue = $1 AND state = 'running'", "attempted_at"),
            done_at: "finalized_at",
            schema: "public",
        },
        _ => return None,
    })
}

impl Preset {
    /// Of a count that was cut short, the oldest row is not known.
    fn sql(&self) -> String {
        let ((jobs, queue), done_at) = (self.jobs, self.done_at);
        let counted = |(rows, time): (&str, &str), count: &str, age: &str| {
            format!(
                "(SELECT count(*) AS {count}, CASE WHEN count(*) < {MOST_ROWS} THEN coalesce(extract(epoch FROM now() - min(at)), 0) END AS {age} \
                 FROM (SELECT {time}::timestamptz AS at FROM {rows} LIMIT {MOST_ROWS}) counted) of_{count}"
            )
        };
        let done = format!(
            "SELECT FROM {jobs} WHERE {queue} = $1 AND {done_at} > now() - interval '1 minute' LIMIT {MOST_ROWS}"
        );
        format!(
            "SELECT *, (SELECT count(*) FROM ({done}) done) AS done_last_minute, EXISTS (SELECT FROM {jobs} WHERE {queue} = $1) AS found FROM {}, {}",
            counted(self.waiting, "waiting", "oldest_age"),
            counted(self.busy, "busy", "longest_job")
        )
    }
}

#[derive(Deserialize)]
struct Row {
    waiting: f64,
    busy: Option<f64>,
    oldest_age: Option<f64>,
    longest_job: Option<f64>,
    done_last_minute: Option<f64>,
    found: Option<bool>,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // Only these classes are sure to quote no row: connection, login, database, transaction, SQL, resources, operator.
            Some(error) if ["08", "28", "3D", "25", "42", "53", "57"].contains(&&error.code().code()[..2]) => {
                Self::other(error.message())
            }
            Some(error) => Self::other(format!("the query fails with SQLSTATE {}", error.code().code())),
            None => with_causes(&error),
        }
    }
}

impl Postgres<'_> {
    fn config(&self) -> Answer<Config> {
        let (url, mut config) = (&self.0.server.url, Config::new());
        let host = url.host().map_or(String::new(), |host| {
            if let Host::Ipv6(address) = host { address.to_string() } else { host.to_string() }
        });
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let mode = match url.query_pairs().find(|(key, _)| key == "sslmode").as_ref().map(|(_, mode)| &mode[..]) {
            Some("disable") => SslMode::Disable,
            None if is_local && self.0.ca.is_none() => SslMode::Disable,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => {
                return Err(Failure::other(
                    "write sslmode=verify-full or sslmode=disable, since any other might send the password in the clear",
                ));
            }
        };
        config
            .host(host)
            .port(url.port().unwrap_or(5432))
            .user(self.0.user())
            .ssl_mode(mode)
            .application_name("headroom");
        config.dbname(decoded(url.path().trim_start_matches('/')));
        if let Some(password) = self.0.password() {
            config.password(password);
        }
        Ok(config)
    }

    /// The connection ends with the work, or with the future that does it.
    async fn connected<T>(&self, work: impl AsyncFnOnce(&Client) -> T) -> Answer<T> {
        let (client, connection) = self.config()?.connect(MakeRustlsConnect::new(tls::config(self.0.ca())?)).await?;
        tokio::select! {
            result = work(&client) => Ok(result),
            ended = connection => Err(ended.err().map_or(Failure::other("it closed the connection"), Failure::from)),
        }
    }

    /// Each row as JSON, so that any numeric type will do, and a column may be missing.
    async fn rows(&self, client: &Client, sql: &str, queue: &str) -> Answer<Vec<String>> {
        let schema = self.0.server.prefix.as_deref().or(preset(self.1).map(|preset| preset.schema));
        let path = schema
            .map_or(String::new(), |schema| format!("SET LOCAL search_path = \"{}\";", schema.replace('"', "\"\"")));
        // Rails and Ecto keep UTC in columns without a zone.
        let begin = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = '{STATEMENT_TIMEOUT}'; SET LOCAL TIME ZONE 'UTC'; {path}"
        );
        client.batch_execute(&begin).await?;
        let sql = format!(
            "SELECT row_to_json(reading)::text FROM (\n{}\n) reading LIMIT 100",
            sql.trim().trim_end_matches(';')
        );
        let rows = client.query_typed(&sql, &[(&queue, Type::TEXT)]).await;
        client.batch_execute("ROLLBACK").await?;
        rows?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    async fn depth(&self, client: &Client, queue: &str, now: i64) -> Answer<Depth> {
        let rows = self.rows(client, &preset(self.1).map_or(self.1.into(), |preset| preset.sql()), queue).await?;
        let row =
            Some(&rows).filter(|rows| rows.len() == 1).and_then(|rows| serde_json::from_str::<Row>(&rows[0]).ok());
        let remedy = "the query must give one row, with the number waiting, and perhaps busy, oldest_age in seconds, and done_last_minute";
        let row = row.filter(|row| row.waiting >= 0.0).ok_or_else(|| Failure::other(remedy))?;
        let (running, time) = (row.busy.map(|jobs| jobs as u64), |seconds: f64| Seconds(seconds.max(0.0)));
        let counts = Counts {
            at: now,
            running,
            oldest_age: row.oldest_age.map(time).or((row.waiting == 0.0).then_some(Seconds::ZERO)),
            longest_job: row.longest_job.map(time),
            done_last_minute: row.done_last_minute,
            found: row.found.unwrap_or(row.done_last_minute > Some(0.0)),
            ..Counts::default()
        };
        Ok(Depth {
            visible: row.waiting as u64,
            in_flight: running.unwrap_or(0),
            broker: Some(counts),
            ..Depth::default()
        })
    }

    async fn sample(&self, client: &Client, queues: &[&str], now: i64) -> Answer<Sample> {
        let mut depths = Vec::new();
        for queue in queues {
            depths.push(self.depth(client, queue, now).await?);
        }
        let counts = depths[0].broker.unwrap_or_default();
        let gaps = [
            (counts.running.is_none(), "The query has no column busy, so the running jobs are unknown."),
            (
                counts.done_last_minute.is_none(),
                "The query has no column done_last_minute. Add it, or state service_time.",
            ),
        ];
        Ok(Sample {
            depths,
            gaps: gaps.into_iter().filter(|gap| gap.0).map(|gap| gap.1.into()).collect(),
            ..Sample::default()
        })
    }
}

impl Source for Postgres<'_> {
    async fn read(&self, services: &[Vec<&str>], _: &mut Notes, now: i64) -> Samples {
        self.connected(async |client| {
            let mut samples = Vec::new();
            for queues in services {
                samples.push(self.sample(client, queues, now).await);
            }
            samples
        })
        .await
    }

    async fn known_queues(&self, _: &mut Notes) -> Answer<Vec<String>> {
        let Some(Preset { jobs: (jobs, queue), .. }) = preset(self.1) else { return Ok(Vec::new()) };
        let sql = format!("SELECT DISTINCT name FROM (SELECT {queue} AS name FROM {jobs} LIMIT {MOST_ROWS}) jobs");
        let rows = self.connected(async |client| self.rows(client, &sql, "").await).await??;
        let name =
            |row: &String| Some(serde_json::from_str::<serde_json::Value>(row).ok()?["name"].as_str()?.to_owned());
        Ok(rows.iter().filter_map(name).collect())
    }
}
