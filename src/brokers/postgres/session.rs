//! A connection to PostgreSQL. Each statement has a read-only transaction of its own, with a time limit, so a pooler may stand between.

use std::net::IpAddr;
use std::time::Duration;

use futures::future::join3;
use serde_json::{Map, Value};
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::brokers::login::Login;
use crate::brokers::reader::with_causes;
use crate::brokers::tls::{self, Roots};
use crate::failure::{Answer, Failure, FailureKind};
use crate::redact;

/// The time that a connection gets to close properly, without which the server logs an error.
const CLOSING_TIME: Duration = Duration::from_millis(100);

const DEFAULT_PORT: u16 = 5432;
/// The most rows that a statement returns.
const MAX_RESULT_ROWS: u32 = 200;
/// The classes of SQLSTATE whose messages are sure to quote no row: connection, database, transaction, SQL, resources
/// and operator.
const CLASSES_WITHOUT_DATA: [&str; 6] = ["08", "3D", "25", "42", "53", "57"];
const AUTHORIZATION_CLASS: &str = "28";

/// A row's values, by the names of their columns.
pub type Fields = Map<String, Value>;

pub struct Session {
    client: Client,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
    schema: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sql: &'a str,
    /// The value of `$1`.
    pub parameter: &'a str,
    /// The planner must use an index. With a LIMIT, it would bet on finding rows early in a scan of the table, and
    /// lose where there are none.
    pub by_index: bool,
}

impl<'a> Statement<'a> {
    /// Returns a statement that leaves the planner free to scan a table.
    pub fn new(sql: &'a str, parameter: &'a str) -> Self {
        Self {
            sql,
            parameter,
            by_index: false,
        }
    }
}

impl Session {
    pub async fn open(login: &Login, schema: Option<&str>) -> Answer<Self> {
        let tls = MakeRustlsConnect::new(tls::config(login.ca.as_deref(), Roots::PublicAndRds)?);
        let (client, connection) = config(login).connect(tls).await.map_err(explain)?;
        Ok(Self {
            client,
            connection: tokio::spawn(connection),
            schema: schema.map(String::from),
        })
    }

    /// Runs a statement, and returns its rows as JSON, so that any numeric type will do and a column may be missing.
    /// A statement that exceeds `limit` fails as deferred.
    pub async fn rows(&self, statement: Statement<'_>, limit: Duration) -> Answer<Vec<Fields>> {
        let sql = format!(
            "SELECT row_to_json(reading)::text FROM (\n{}\n) reading LIMIT {MAX_RESULT_ROWS}",
            statement.sql
        );
        let rows = self.run(&sql, statement, limit).await?;
        Ok(rows
            .iter()
            .filter_map(|row| serde_json::from_str(row.try_get(0).ok()?).ok())
            .collect())
    }

    /// Returns the lines of the planner's plan for a statement, as YAML without indentation.
    pub async fn plan(&self, statement: Statement<'_>, limit: Duration) -> Answer<Vec<String>> {
        let sql = format!("EXPLAIN (FORMAT YAML) {}", statement.sql);
        let rows = self.run(&sql, statement, limit).await?;
        let texts = rows.iter().filter_map(|row| row.try_get::<_, &str>(0).ok());
        Ok(texts
            .flat_map(str::lines)
            .map(|line| line.trim().into())
            .collect())
    }

    /// Runs `sql`, which wraps `statement`, in a read-only transaction with the statement's parameter and settings.
    async fn run(&self, sql: &str, statement: Statement<'_>, limit: Duration) -> Answer<Vec<Row>> {
        // Rails and Ecto keep UTC in columns without a zone. Compiling a plan, or starting workers for it, costs more than it saves.
        let mut begin = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {}; SET LOCAL TIME ZONE 'UTC'; SET LOCAL jit = off;",
            limit.as_millis().max(1)
        );
        if statement.by_index {
            begin +=
                "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;";
        }
        if let Some(schema) = &self.schema {
            begin += &format!(
                "SET LOCAL search_path = \"{}\";",
                schema.replace('"', "\"\"")
            );
        }
        // The three requests go out together, in this order.
        let (begun, rows, ended) = join3(
            self.client.batch_execute(&begin),
            self.client
                .query_typed(sql, &[(&statement.parameter, Type::TEXT)]),
            self.client.batch_execute("ROLLBACK"),
        )
        .await;
        begun.and(ended).and(rows).map_err(explain)
    }
}

impl Drop for Session {
    /// Aborts the connection after a while, since with a server that hangs it would wait for ever.
    fn drop(&mut self) {
        let connection = self.connection.abort_handle();
        tokio::spawn(async move {
            tokio::time::sleep(CLOSING_TIME).await;
            connection.abort();
        });
    }
}

/// Returns the settings for a connection. Every `sslmode` but `disable` is taken as `verify-full`, since the others
/// might give the password to a stranger. Only a local server has no TLS by default.
fn config(login: &Login) -> Config {
    let host = login.host();
    let is_local = host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback());
    let mode = match login.parameter("sslmode").as_deref() {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if is_local && login.ca.is_none() => SslMode::Disable,
        _ => SslMode::Require,
    };
    let mut config = Config::new();
    config
        .host(host)
        .port(login.port().unwrap_or(DEFAULT_PORT))
        .ssl_mode(mode)
        .application_name("headroom");
    config.user(&login.user).dbname(&login.path);
    if let Some(password) = login.password() {
        config.password(password);
    }
    config
}

/// Turns an error into a failure with a remedy. The server's words are kept only where they cannot quote a row.
fn explain(error: tokio_postgres::Error) -> Failure {
    let Some(server_error) = error.as_db_error() else {
        let cause = tls::explain(&error).unwrap_or_else(|| with_causes(&error));
        let remedy = match &cause.message {
            text if text.contains("does not support TLS") => {
                "; turn TLS on there, or add ?sslmode=disable to url"
            }
            text if text.contains("password missing") => "; name one with secret",
            _ => "",
        };
        return Failure::other(format!("{cause}{remedy}"));
    };
    let code = server_error.code();
    let message = server_error.message();
    let class = &code.code()[..2];
    let quotes_no_row = CLASSES_WITHOUT_DATA.contains(&class);
    Failure::other(match *code {
        SqlState::QUERY_CANCELED => return Failure::new(FailureKind::Deferred, "the query passes its statement timeout"),
        _ if message.contains("no encryption") || message.contains("SSL off") || message.contains("SSL required") => {
            "it wants TLS, or does not admit this user; add ?sslmode=verify-full to url, and check pg_hba.conf".into()
        }
        _ if class == AUTHORIZATION_CLASS || message.contains("authentication failed") => {
            "it refuses the user or the password; check secret and the user in url (IAM authentication is not supported)".into()
        }
        SqlState::UNDEFINED_TABLE if redact::is_name(message) => return Failure::missing(message),
        _ if quotes_no_row && redact::is_name(message) => message.into(),
        _ => format!("the query fails with SQLSTATE {}", code.code()),
    })
}
