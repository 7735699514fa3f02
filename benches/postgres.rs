//! What a tick of the built scaler costs a real PostgreSQL server, for each preset, among three million finished rows.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::path::Path;
use std::time::Instant;

use support::account::Account;
use support::lambda::{Function, SCALER};
use support::servers::{certificates, postgres, run};
use support::tables;

const FINISHED: u32 = 3_000_000;

fn main() {
    let certificates = certificates();
    let (server, account) = (postgres(certificates.path()), Account::new());
    let sql = |sql: &str| run(&["psql", "-XAtq", "-c", sql, &server.url], Path::new("/"));
    let pages = || sql(tables::PAGES).trim().parse::<u64>().unwrap();
    sql(&format!(
        "CREATE USER headroom PASSWORD 'secret'; {}",
        tables::given(FINISHED)
    ));
    account.add_worker("worker", 1, 0);
    let ca = std::fs::read_to_string(certificates.path().join("ca.pem")).unwrap();
    account
        .state()
        .parameters
        .extend([("/secret".into(), "secret".into()), ("/ca".into(), ca)]);

    println!("preset       pages  tick     figures left out");
    for (preset, tables) in tables::PRESETS {
        sql(&format!("SET TIME ZONE 'UTC'; {tables}; {}", tables::GRANT));
        let url = server.url.replace("app@", "headroom@");
        let config = format!(
            "brokers: [{{broker: b, kind: postgres, query: {preset}, url: '{url}', secret: /secret, ca: /ca}}]\n\
             services: [{{cluster: prod, service: worker, broker: b, queue: jobs, max_tasks: 1}}]"
        );
        let mut scaler = Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG", &config)]);
        let first = scaler.scheduled();
        let record = first.record("worker");
        assert_eq!(record["situation"]["depth"]["visible"], 1, "{record}");
        let (before, start) = (pages(), Instant::now());
        let time = scaler.scheduled().ended - start;
        let left_out = record["gaps"].as_array().map_or(0, Vec::len);
        println!(
            "{preset:11}  {:5}  {:4} ms  {left_out}",
            pages() - before,
            time.as_millis()
        );
    }
}
