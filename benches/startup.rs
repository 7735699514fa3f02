//! Each built function from the start of its process to its first response, against a loopback account
//! that answers at once. The scaler has one service, and the drainer one waiting instance.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::Instant;

use support::account::{Account, Group, Instance};
use support::lambda::{DRAINER, Function, SCALER};

const STARTS: usize = 21;
const HOST: &str = "i-0123456789abcdef0";
const CONFIG: &str = "
services: [{cluster: prod, service: worker, queue: worker, max_tasks: 99}]
groups: [{group: hosts, hook: drain, grace: 10m}]";

fn main() {
    let account = Account::new();
    account.add_worker("worker", 10, 0);
    let instance = Instance::new("Terminating:Wait", account.state().now());
    let instances = [(HOST.into(), instance)].into();
    account
        .state()
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));

    println!("function  median time  peak memory");
    for (name, binary, subject) in [("scaler", SCALER, "worker"), ("drainer", DRAINER, HOST)] {
        let measure = |_| {
            let start = Instant::now();
            let mut function =
                Function::start(binary, &account.url, &[("HEADROOM_CONFIG", CONFIG)]);
            let invocation = function.scheduled();
            assert!(
                invocation.result.is_ok() && invocation.record(subject)["level"] != "ERROR",
                "{invocation:?}"
            );
            (
                invocation.ended - start,
                function.peak_memory().unwrap_or(f64::NAN),
            )
        };
        let mut starts: Vec<_> = (0..STARTS).map(measure).collect();
        starts.sort_by_key(|&(time, _)| time);
        let (time, memory) = starts[STARTS / 2];
        println!("{name:8} {:9} ms {memory:9.0} MB", time.as_millis());
    }
}
