use std::path::Path;

use tempfile::TempDir;

use super::{PASSWORD, Shop, busy_worker, from_manual};
use crate::support::servers::{Server, certificates, postgres, run};
use crate::support::workers::Worker;

struct Database {
    server: Server,
    certificates: TempDir,
}

impl Database {
    fn new() -> Self {
        let certificates = certificates();
        let database = Self { server: postgres(certificates.path()), certificates };
        database.sql(&format!(
            "CREATE USER headroom PASSWORD '{PASSWORD}'; ALTER USER headroom SET TIME ZONE 'Asia/Tokyo'"
        ));
        database
    }

    fn sql(&self, sql: &str) -> String {
        run(&["psql", "-XAtq", "-c", sql, &self.server.url], Path::new("/"))
    }

    fn shop(&self, query: &str) -> Shop {
        let url = self.server.url.replace("app@", "headroom@");
        let shop = Shop::new(&format!("kind: postgres, url: '{url}', secret: /secret, ca: /ca, query: {query:?}"));
        let ca = std::fs::read_to_string(self.certificates.path().join("ca.pem")).unwrap();
        shop.account.state().parameters.insert("/ca".into(), ca);
        shop
    }
}

#[test]
#[ignore = "needs Postgres and the real workers"]
fn pg_boss() {
    let database = Database::new();
    let _worker = busy_worker(Worker::PgBoss, &database.server);
    Worker::PgBoss.send_later(&database.server, 4, 1.0, 3600.0);
    database.shop("pg-boss").run("plan").fails_in_one_sentence("job");
    database.sql(&from_manual("GRANT"));
    assert_eq!(database.shop("pg-boss").reads(10, 2)["done_last_minute"], 3.0);
}

/// Each has a job that has waited for 90 s, one that runs, one that is done, one for later, and one of another queue.
const SCHEMAS: &str = "
    CREATE VIEW given AS SELECT *, (now() AT TIME ZONE 'UTC') + make_interval(secs => due) AS at FROM (VALUES
        (1, 'jobs', 'waiting', -90), (2, 'jobs', 'running', -20), (3, 'jobs', 'done', -10), (4, 'jobs', 'later', 900), (5, 'other', 'waiting', -500)
    ) jobs (id, queue, stage, due);
    CREATE VIEW timed AS SELECT *, CASE WHEN stage IN ('running', 'done') THEN at END AS began, CASE WHEN stage = 'done' THEN at END AS ended,
        CASE stage WHEN 'waiting' THEN 'available' WHEN 'later' THEN 'scheduled' WHEN 'done' THEN 'completed' ELSE stage END AS state FROM given;
    CREATE TABLE oban_jobs AS SELECT queue, replace(state, 'running', 'executing') AS state, at AS scheduled_at, began AS attempted_at, ended AS completed_at FROM timed;
    CREATE TABLE river_job AS SELECT queue, state, at::timestamptz AS scheduled_at, began::timestamptz AS attempted_at, ended::timestamptz AS finalized_at FROM timed;
    CREATE TABLE good_jobs AS SELECT queue AS queue_name, at AS scheduled_at, at AS created_at, began AS performed_at, ended AS finished_at FROM timed;
    CREATE TABLE solid_queue_jobs AS SELECT id, queue AS queue_name, at AS created_at, ended AS finished_at FROM timed;
    CREATE TABLE solid_queue_ready_executions AS SELECT queue AS queue_name, at AS created_at FROM timed WHERE stage = 'waiting';
    CREATE TABLE solid_queue_scheduled_executions AS SELECT queue AS queue_name, at AS scheduled_at FROM timed WHERE stage = 'later';
    CREATE TABLE solid_queue_claimed_executions AS SELECT id AS job_id, at AS created_at FROM timed WHERE stage = 'running';
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO headroom";

#[test]
#[ignore = "needs Postgres"]
fn the_other_presets_read_their_schemas_and_own_sql_can_only_read_and_only_briefly() {
    let database = Database::new();
    database.sql(&format!("SET TIME ZONE 'UTC'; {SCHEMAS}"));
    for preset in ["solid_queue", "good_job", "oban", "river"] {
        let counts = database.shop(preset).reads(1, 1);
        assert!(
            counts["done_last_minute"] == 1.0 && (90.0..140.0).contains(&counts["oldest_age"].as_f64().unwrap()),
            "{preset}: {counts}"
        );
    }

    let mut own = database.shop("SELECT length($1) AS waiting, 1 AS busy;");
    own.config = own.config.replace("queue: jobs", "queue: \"a'; DROP TABLE good_jobs; --\"");
    own.reads(28, 1);
    database.sql("CREATE SEQUENCE counter; GRANT ALL ON counter TO headroom");
    for (query, fault) in [
        ("SELECT nextval('counter') AS waiting", "read-only transaction"),
        ("SELECT 1 AS waiting FROM pg_sleep(30)", "statement timeout"),
        ("SELECT 'many' AS waiting", "must give one row"),
        ("SELECT stage::int AS waiting FROM given", "SQLSTATE 22P02"),
    ] {
        database.shop(query).run("plan").fails_in_one_sentence(fault);
    }
}
