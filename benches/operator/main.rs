//! What many resources cost the operator and a real control plane.
//!
//! `RESOURCES` is their number, 1,000 by default, and `MINUTES` the time for which they are measured, 5 by default.
//! `WAITING` is the number of messages that stand in each queue, 0 by default. With any, each resource also has a
//! stored hour and three weeks of history.
//! `OPERATOR` is the path of the program, by default that of this build.

mod past;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use support::kubernetes::api::{Api, metric_values};
use support::kubernetes::broker::Broker;
use support::kubernetes::cluster::Cluster;
use support::kubernetes::kubelet::Kubelet;
use support::kubernetes::namespace::{DEPLOYMENT, Namespace, POD};
use support::kubernetes::operator::{Operator, Release};
use support::kubernetes::{TICK, wait_for};
use support::{NOWHERE, peak_memory};

const RESOURCES_PER_NAMESPACE: usize = 50;
const LAST_TICK: &str = "headroom_last_tick_timestamp_seconds";
/// A new resource's reason changes while it has been watched only briefly, and that time is not measured.
const SETTLING_TIME: Duration = Duration::from_secs(120);
/// Each tick is seen, since the metrics are read more than twice in the time between two.
const SCRAPE_PERIOD: Duration = Duration::from_secs(2);

fn main() {
    let resources = setting("RESOURCES", 1000);
    let minutes = setting("MINUTES", 5);
    let waiting = setting("WAITING", 0);
    let program = setting(
        "OPERATOR",
        PathBuf::from(env!("CARGO_BIN_EXE_headroom-operator")),
    );

    let mut cluster = Cluster::start();
    let release = Release::install(&cluster, "headroom", &json!({}));
    cluster.start_controllers();
    let _brokers = add_teams(&cluster, resources, waiting);
    let operator = release.run(&cluster, &program, NOWHERE);
    let start = Instant::now();
    wait_for(|| count_ready(&operator), |&ready| ready == resources);
    println!(
        "{resources} resources were ready {} s after the operator's start.",
        start.elapsed().as_secs()
    );
    std::thread::sleep(SETTLING_TIME);

    let writes_before = writes(&cluster.api);
    let cpu_before = cpu_seconds(&operator);
    let duration = Duration::from_secs(60 * minutes);
    let ticks = watch_ticks(&operator, duration);
    let cpu_share = (cpu_seconds(&operator) - cpu_before) / duration.as_secs_f64();
    let writes_after = writes(&cluster.api);
    assert_eq!(count_ready(&operator), resources);
    assert_eq!(ticks.len(), resources);

    let megabytes = peak_memory(&operator.process.0).unwrap();
    println!("peak memory: {megabytes:.0} MB");
    println!("processor: {:.1}% of a core", 100.0 * cpu_share);
    report_ticks(&ticks, duration);
    println!("writes a minute, of all resources together:");
    for (kind, after) in writes_after {
        let rate = (after - writes_before[kind]) / minutes as f64;
        println!("  {kind:13} {rate:7.1}");
    }
}

fn setting<T: std::str::FromStr>(variable: &str, default: T) -> T {
    match std::env::var(variable) {
        Ok(text) => text
            .parse()
            .unwrap_or_else(|_| panic!("{variable} cannot be {text}")),
        Err(_) => default,
    }
}

/// Adds namespaces with a Redis each, in which every resource has a queue and a Deployment of one ready pod.
fn add_teams(cluster: &Cluster, resources: usize, waiting: usize) -> Vec<Broker> {
    let _kubelet = Kubelet::start(cluster);
    let names = Vec::from_iter((0..resources).map(|number| format!("worker-{number}")));
    let mut brokers = Vec::new();
    for (team, names) in names.chunks(RESOURCES_PER_NAMESPACE).enumerate() {
        let namespace = Namespace::create(&cluster.api, &format!("team-{team}"));
        let broker = Broker::start();
        for name in names {
            broker.send(name, waiting);
            namespace.add_workload(DEPLOYMENT, name, 1);
            // No pod takes a message, so a backlog must not bring more of them.
            let most = if waiting > 0 { 1 } else { 20 };
            let spec = json!({ "broker": broker.spec(), "queue": name, "minReplicas": 1, "maxReplicas": most });
            namespace.add_scaler(name, spec);
            if waiting > 0 {
                past::store(&namespace, name);
            }
        }
        let count_running = || {
            let pods = namespace.list(POD).into_iter();
            pods.filter(|pod| pod["status"]["phase"] == "Running")
                .count()
        };
        wait_for(count_running, |&running| running == names.len());
        brokers.push(broker);
    }
    brokers
}

fn count_ready(operator: &Operator) -> usize {
    let values = metric_values(&operator.get("/metrics").unwrap(), "headroom_ready", &[]);
    values.into_iter().filter(|&value| value == 1.0).count()
}

/// Returns the times of each resource's ticks, followed by the time at which the watch ended.
fn watch_ticks(operator: &Operator, duration: Duration) -> Vec<Vec<f64>> {
    let mut ticks = BTreeMap::<String, Vec<f64>>::new();
    let start = Instant::now();
    while start.elapsed() <= duration {
        let page = operator.get("/metrics").unwrap();
        for line in page.lines().filter(|line| line.starts_with(LAST_TICK)) {
            let (series, time) = line.rsplit_once(' ').unwrap();
            let times = ticks.entry(series.into()).or_default();
            times.push(time.parse().unwrap());
            times.dedup();
        }
        std::thread::sleep(SCRAPE_PERIOD);
    }
    let end = (Timestamp::now() - SCRAPE_PERIOD).as_second() as f64;
    let with_end = |times: Vec<f64>| [times, vec![end]].concat();
    ticks.into_values().map(with_end).collect()
}

fn report_ticks(ticks: &[Vec<f64>], duration: Duration) {
    let due = duration.as_secs() / TICK.as_secs();
    // The first time is that of a tick before the watch, and the last is no tick's.
    let fewest = ticks.iter().map(|times| times.len() - 2).min().unwrap();
    let longest_gap = |times: &Vec<f64>| {
        let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
        gaps.fold(0.0, f64::max)
    };
    let gaps = Vec::from_iter(ticks.iter().map(longest_gap));
    let missed_tick = 2.0 * TICK.as_secs_f64();
    println!("fewest ticks of a resource: {fewest} of {due}, give or take one");
    println!(
        "longest time between two ticks: {:.0} s",
        gaps.iter().copied().fold(0.0, f64::max)
    );
    println!(
        "resources that missed a tick: {}",
        gaps.iter().filter(|&&gap| gap >= missed_tick).count()
    );
}

/// Returns the API server's count of the requests to write each kind of object that the operator may write.
/// The leases include the API server's own, which it renews six times a minute.
fn writes(api: &Api) -> BTreeMap<&'static str, f64> {
    let page = api.get_text("/metrics").unwrap();
    let kinds = [
        "configmaps",
        "deployments",
        "events",
        "leases",
        "pods",
        "queuescalers",
    ];
    let count = |kind: &str| {
        let mut requests = 0.0;
        for verb in ["APPLY", "PATCH", "POST", "PUT"] {
            let labels = [
                &*format!("resource=\"{kind}\""),
                &format!("verb=\"{verb}\""),
            ];
            let values = metric_values(&page, "apiserver_request_total", &labels);
            requests += values.iter().sum::<f64>();
        }
        requests
    };
    kinds.into_iter().map(|kind| (kind, count(kind))).collect()
}

fn cpu_seconds(operator: &Operator) -> f64 {
    let process = procfs::process::Process::new(operator.process.0.id() as i32);
    let stat = process.unwrap().stat().unwrap();
    (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
}
