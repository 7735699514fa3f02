//! The built functions on 1,000 instances or services, against a loopback account with rate limits. Every
//! invocation is a new process, and takes its real minute. The set-ups run side by side.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use support::account::{Account, Bucket, Fault, Group, Host, Instance, Task};
use support::lambda::{DRAINER, Function, SCALER};

const SIZE: usize = 1000;
/// Longer than the hook's timeout, so that a missed heartbeat shows.
const LEAST_MINUTES: usize = 11;

fn main() {
    std::thread::scope(|threads| {
        threads.spawn(|| drain("all in their grace", "grace: 1h", |_| true));
        threads.spawn(|| drain("all idle", "grace: 0", |_| false));
        threads.spawn(|| {
            drain(
                "ECS hosts, the last 200 idle",
                "ecs_cluster: prod",
                |number| number < 800,
            )
        });
        threads.spawn(|| {
            drain(
                "probed hosts, half idle, 2% offline",
                "process: app",
                |number| number % 2 == 0,
            )
        });
        threads.spawn(|| scale("queues at 0.8 s a read, 400 clusters", 400, 5.0));
        threads.spawn(|| scale("a fifth of ECS's rate of updates", 1, 1.0));
    });
}

fn limited(updates_a_second: f64) -> Account {
    let account = Account::new();
    account.state().rate_limits = vec![
        (&["autoscaling"], Bucket::new(40.0, 10.0)),
        (&["ssm:SendCommand"], Bucket::new(3.0, 3.0)),
        (
            &["ecs:UpdateService"],
            Bucket::new(10.0 * updates_a_second, updates_a_second),
        ),
        (&["ecs:DescribeServices"], Bucket::new(100.0, 20.0)),
        (
            &[
                "ecs:List",
                "ecs:DescribeTasks",
                "ecs:DescribeContainerInstances",
            ],
            Bucket::new(100.0, 20.0),
        ),
    ];
    account
}

/// Returns the first minute after which `done` held.
fn minutes(
    account: &Account,
    start: impl Fn() -> Function,
    least: usize,
    done: impl Fn() -> bool,
) -> Option<usize> {
    let mut first = None;
    for minute in 1..=40 {
        let next = Instant::now() + Duration::from_secs(60);
        start().scheduled().result.unwrap();
        first = first.or(done().then_some(minute));
        if first.is_some() && minute >= least {
            break;
        }
        std::thread::sleep(next - Instant::now());
        account.pass(0.0);
        account.state().calls.clear();
    }
    first
}

fn drain(label: &str, keys: &str, busy: fn(usize) -> bool) {
    let (account, id) = (limited(5.0), |number| format!("i-{number:017}"));
    let mut state = account.state();
    let instances = (0..SIZE)
        .map(|number| (id(number), Instance::new("Terminating:Wait", state.now())))
        .collect();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 600.0, instances));
    for number in 0..SIZE {
        state.container_instances.insert(id(number), false);
        state.tasks.extend(busy(number).then(|| Task {
            instance: id(number),
            ends_at: f64::MAX,
            ..Task::default()
        }));
        if number % 50 != 0 {
            state.hosts.insert(
                id(number),
                Host::Says(if busy(number) { "busy a job" } else { "idle" }, 8.0),
            );
        }
    }
    drop(state);
    let config = format!("groups: [{{group: hosts, hook: drain, {keys}}}]");
    let count = |test: &dyn Fn(usize, Option<&str>) -> bool| {
        account.state().groups["hosts"]
            .instances
            .values()
            .enumerate()
            .filter(|(number, own)| test(*number, own.result.as_deref()))
            .count()
    };
    let start = || Function::start(DRAINER, &account.url, &[("HEADROOM_CONFIG", &config)]);
    let sweeps = minutes(&account, start, LEAST_MINUTES, || {
        count(&|number, result| !busy(number) && result.is_none()) == 0
    });
    let lost =
        count(&|number, result| result == Some("timed out") || (busy(number) && result.is_some()));
    println!(
        "{SIZE} instances, {label}: every idle one gone after {sweeps:?} sweeps; {lost} timed out or let go busy"
    );
}

fn scale(label: &str, clusters: usize, updates_a_second: f64) {
    let (account, name) = (limited(updates_a_second), |number| format!("s{number}"));
    for number in 0..SIZE {
        // With updates that scarce, a fifth of the services needs one.
        account.add_worker(
            &name(number),
            if updates_a_second < 5.0 && number % 5 != 0 {
                15
            } else {
                1
            },
            1500,
        );
        let entry = format!(
            "cluster: prod{}, service: s{number}, queue: s{number}",
            number % clusters
        );
        let mut state = account.state();
        let document = state
            .parameters
            .entry(format!("/headroom/{}", number / 30))
            .or_insert("services:\n".into());
        *document +=
            &format!("- {{{entry}, max_tasks: 99, policy: backlog, backlog_per_task: 100}}\n");
    }
    account
        .state()
        .faults
        .push(("sqs", "", Fault::Slow(Duration::from_millis(800))));
    let start = || {
        Function::start(
            SCALER,
            &account.url,
            &[("HEADROOM_CONFIG_PATH", "/headroom")],
        )
    };
    let ticks = minutes(&account, start, 1, || {
        (0..SIZE).all(|number| account.desired(&name(number)) == 15)
    });
    println!("{SIZE} services, {label}: every count changed after {ticks:?} ticks");
}
