use std::path::Path;

use tempfile::TempDir;

use super::{PASSWORD, Shop, busy_worker, from_manual};
use crate::support::servers::{Server, certificates, postgres, run};
use crate::support::tables;
use crate::support::workers::Worker;

struct Database {
    server: Server,
    certificates: TempDir,
}

impl Database {
    fn new() -> Self {
        let certificates = certificates();
        let database = Self {
            server: postgres(certificates.path()),
            certificates,
        };
        database.sql(&format!(
            "CREATE USER headroom PASSWORD '{PASSWORD}'; ALTER USER headroom SET TIME ZONE 'Asia/Tokyo'"
        ));
        database
    }

    fn sql(&self, sql: &str) -> String {
        run(
            &["psql", "-XAtq", "-c", sql, &self.server.url],
            Path::new("/"),
        )
    }

    fn shop(&self, query: &str) -> Shop {
        let url = self.server.url.replace("app@", "headroom@");
        let shop = Shop::new(&format!(
            "kind: postgres, url: '{url}', secret: /secret, ca: /ca, query: {query:?}"
        ));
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
    database
        .shop("pg-boss")
        .run("plan")
        .fails_in_one_sentence("job");
    database.sql(&from_manual("GRANT"));
    let shop = database.shop("pg-boss");
    assert_eq!(shop.reads(10, 2)["done_last_minute"], 3.0);
    assert!(!shop.run("check").out.contains("pauses are unknown"));
}

#[test]
#[ignore = "needs Postgres"]
fn among_many_finished_rows_each_preset_reads_few_pages_and_check_offers_a_missing_index() {
    let database = Database::new();
    database.sql(&tables::given(150_000));
    let pages = || database.sql(tables::PAGES).trim().parse::<u64>().unwrap();
    for (preset, tables) in tables::PRESETS {
        database.sql(&format!("SET TIME ZONE 'UTC'; {tables}; {}", tables::GRANT));
        let (mut shop, before) = (database.shop(preset), pages());
        shop.config += "- {cluster: prod, service: idle, broker: b, queue: unused, max_tasks: 1}\n";
        shop.account.add_worker("idle", 1, 0);
        let record = shop.record();
        assert!(
            record["situation"]["depth"]["visible"] == 1 && pages() - before < 200,
            "{preset}: {record}"
        );

        let offers = shop.run("check").out;
        let indexes = Vec::from_iter(
            offers
                .lines()
                .filter(|line| line.contains("/worker"))
                .filter_map(|line| line.split_once("run: ")),
        );
        assert_eq!(
            indexes.len(),
            match preset {
                "pg-boss" => 2,
                "oban" => 1,
                _ => 0,
            },
            "{preset}: {offers}"
        );
        indexes
            .iter()
            .for_each(|(_, index)| drop(database.sql(index)));
        let (before, counts) = (pages(), shop.reads(1, 1));
        assert!(
            counts["done_last_minute"] == 1.0 && counts["oldest_age"].as_f64() >= Some(90.0),
            "{preset}: {counts}"
        );
        assert!(pages() - before < 200, "{preset}");
    }
}

#[test]
#[ignore = "needs Postgres"]
fn slow_queues_and_a_slow_figure_cost_only_themselves() {
    let database = Database::new();
    database.sql(
        "CREATE FUNCTION slowly(seconds int) RETURNS int STABLE LANGUAGE sql AS 'SELECT 1 FROM pg_sleep(seconds)'",
    );
    let mut shop = database.shop(
        "SELECT (SELECT 6 + slowly(30 * ($1 LIKE 'stuck%')::int)) AS waiting, (SELECT slowly(30 * ($1 = 'jobs')::int)) AS busy",
    );
    for queue in ["stuck1", "stuck2", "stuck3", "quick"] {
        shop.account.add_worker(queue, 1, 0);
        shop.config += &format!(
            "- {{cluster: prod, service: {queue}, broker: b, queue: {queue}, max_tasks: 1}}\n"
        );
    }
    let tick = shop.scaler().scheduled();
    let depth = |service: &str| &tick.record(service)["situation"]["depth"];
    assert!(
        depth("worker")["visible"] == 7 && depth("worker")["broker"]["running"].is_null(),
        "{tick:#?}"
    );
    assert!(
        depth("quick")["broker"]["running"] == 1 && depth("stuck2").is_null(),
        "{tick:#?}"
    );
}

#[test]
#[ignore = "needs Postgres"]
fn own_sql_can_only_read_and_only_briefly_and_an_unknown_authority_is_explained() {
    let database = Database::new();
    database.sql(&format!("{}; {}", tables::given(0), tables::GRANT));
    let mut untrusted = database.shop("oban");
    untrusted.config = untrusted.config.replace(
        "', secret: /secret, ca: /ca",
        "?sslmode=require', secret: /secret",
    );
    untrusted
        .run("plan")
        .fails_in_one_sentence("which lacks il-central-1");

    let mut own = database.shop("SELECT length($1) AS waiting, 1 AS busy;");
    own.config = own
        .config
        .replace("queue: jobs", "queue: \"a'; DROP TABLE good_jobs; --\"");
    own.reads(28, 1);
    database.sql("CREATE SEQUENCE counter; GRANT ALL ON counter TO headroom");
    for (query, fault) in [
        (
            "SELECT nextval('counter') AS waiting",
            "read-only transaction",
        ),
        ("SELECT 1 AS waiting FROM pg_sleep(30)", "statement timeout"),
        ("SELECT stage::int AS waiting FROM given", "SQLSTATE 22P02"),
    ] {
        database
            .shop(query)
            .run("plan")
            .fails_in_one_sentence(fault);
    }
}

#[test]
#[ignore = "needs Postgres"]
fn orphans_a_pause_and_a_backlog_beyond_the_first_count_are_seen_for_what_they_are() {
    let database = Database::new();
    database.sql(&format!(
        "CREATE TABLE river_job (queue text, state text, scheduled_at timestamptz, attempted_at timestamptz, finalized_at timestamptz);
        CREATE TABLE river_queue (name text, paused_at timestamptz); CREATE INDEX ON river_job (state, queue, scheduled_at);
        INSERT INTO river_job SELECT 'jobs', 'running', now(), now() - interval '3 days' FROM generate_series(1, 700); {}",
        tables::GRANT
    ));
    let shop = database.shop("river");
    assert_eq!(shop.record()["situation"]["estimate"]["busy"], 0.0);
    database.sql(
        "INSERT INTO river_job SELECT 'jobs', 'available', now() FROM generate_series(1, 250000)",
    );
    // The orphans make no worker busy, under a backlog either.
    let estimate = shop.record()["situation"]["estimate"].take();
    assert!(
        estimate["waiting"] == 250_000.0 && estimate["busy"] == 0.0,
        "{estimate}"
    );
    database.sql("INSERT INTO river_queue VALUES ('jobs', now())");
    shop.run("check")
        .says("700 jobs have been marked as running")
        .says("jobs are in a paused queue");
    assert_eq!(shop.record()["decision"]["desired"], 1);
}

#[test]
#[ignore = "needs Postgres"]
fn own_sql_may_sum_an_empty_table_and_a_bad_row_is_named_without_its_payload() {
    let database = Database::new();
    database.sql(&format!(
        "CREATE TABLE work (due int, taken int); {}",
        tables::GRANT
    ));
    let shop = database.shop("SELECT sum(due) AS waiting, sum(taken) AS busy FROM work");
    shop.reads(0, 0);
    database.sql("INSERT INTO work VALUES (3, NULL)");
    shop.run("check").says("column busy is NULL");

    for (columns, fault) in [
        ("'many' AS waiting", r#"column waiting is "many""#),
        ("-2 AS waiting", "column waiting is -2"),
        ("'NaN'::float AS waiting", r#"column waiting is "NaN""#),
        ("1 AS waiting, true AS busy", "column busy is true"),
        (
            "1 AS waiting, interval '1 day 90 s' AS oldest_age",
            r#"column oldest_age is "1 day 00:01:30""#,
        ),
        ("'hunter2' AS waiting", "column waiting is text (not shown)"),
        (
            "json_build_object('card', 'hunter2') AS waiting",
            "column waiting is an array or JSON",
        ),
        (
            "count(*), 'hunter2' AS args",
            "no column waiting; its columns are: ",
        ),
        ("1 AS waiting WHERE false", "gives no row"),
        ("generate_series(1, 2) AS waiting", "gives several rows"),
    ] {
        let run = database.shop(&format!("SELECT {columns}")).run("plan");
        run.fails_in_one_sentence(fault);
        assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
    }
}

#[test]
#[ignore = "needs Postgres and the real workers"]
fn a_queue_that_pg_boss_has_paused_starts_no_task() {
    let database = Database::new();
    let pg_boss_12 = |verb: &str| {
        let words = ["node", "pause.js", &database.server.url, verb];
        run(&words, &Worker::PgBoss.folder());
    };
    pg_boss_12("pause");
    database.sql(&from_manual("GRANT"));
    let shop = database.shop("pg-boss");
    shop.account.add_worker("worker", 0, 0);
    assert_eq!(shop.record()["decision"]["desired"], 0);
    shop.run("check").says("jobs are in a paused queue");
    pg_boss_12("resume");
    shop.reads(2, 0);
    assert_eq!(shop.record()["decision"]["desired"], 1);
}

/// GoodJob does not install from Debian, so its rows are written by hand.
#[test]
#[ignore = "needs Postgres"]
fn a_good_job_pause_keeps_one_task_and_is_void_once_a_worker_ignores_it() {
    let database = Database::new();
    database.sql(&format!(
        r#"SET TIME ZONE 'UTC';
        CREATE TABLE good_jobs (queue_name text, created_at timestamp, scheduled_at timestamp, performed_at timestamp, finished_at timestamp);
        CREATE TABLE good_job_settings (key text, value jsonb, updated_at timestamp);
        INSERT INTO good_job_settings VALUES ('pauses', '{{"queues": ["jobs"]}}', now() - interval '1 minute');
        INSERT INTO good_jobs SELECT 'jobs', now() FROM generate_series(1, 500);
        INSERT INTO good_jobs VALUES ('jobs', now(), now(), now() - interval '2 minutes', now()), ('other', now(), now(), now(), now()); {}"#,
        tables::GRANT
    ));
    let shop = database.shop("good_job");
    shop.account.add_worker("worker", 0, 0);
    shop.reads(0, 0);
    for _ in 0..12 {
        shop.scaler().scheduled();
        assert_eq!(shop.account.desired("worker"), 1);
        shop.account.pass(120.0);
    }

    database.sql("SET TIME ZONE 'UTC'; INSERT INTO good_jobs VALUES ('jobs', now(), now(), now())");
    shop.reads(500, 1);
    database.sql("SET TIME ZONE 'UTC'; UPDATE good_jobs SET finished_at = now() WHERE performed_at IS NOT NULL");
    shop.reads(500, 0);
}
