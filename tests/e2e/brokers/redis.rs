use std::path::Path;

use serde_json::json;

use super::{PASSWORD, Shop, busy_worker, from_manual};
use crate::support::servers::{Server, free_port, redis, redis_with, run};
use crate::support::wait_until;
use crate::support::workers::Worker;

pub fn command(server: &Server, words: &[&str]) -> String {
    run(&[&["redis-cli", "-c", "-p", &server.port.to_string()], words].concat(), Path::new("/"))
}

pub fn allow(server: &Server, password: &str) {
    let line = from_manual("ACL SETUSER").replace(">PASSWORD", &format!("resetpass >{password}"));
    assert_eq!(command(server, &Vec::from_iter(line.split(' '))), "OK\n");
}

pub fn shop(kind: &str, server: &Server) -> Shop {
    allow(server, PASSWORD);
    Shop::new(&format!("kind: {kind}, url: '{}', secret: /secret", server.url.replace("//", "//headroom@")))
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq_on_redis_and_on_valkey() {
    for mut server in [redis(), redis_with("valkey-server", &[])] {
        server.url += "/3";
        let (_worker, shop) = (busy_worker(Worker::Sidekiq, &server), shop("sidekiq", &server));
        let counts = shop.reads(10, 2);
        assert!(counts["done"] == 3.0 && (0.0..60.0).contains(&counts["oldest_age"].as_f64().unwrap()), "{counts}");
    }
}

#[test]
#[ignore = "needs the real workers"]
fn bullmq() {
    let server = redis();
    let (_worker, shop) = (busy_worker(Worker::BullMq, &server), shop("bullmq", &server));
    Worker::BullMq.send_later(&server, 4, 1.0, 3600.0);
    assert_eq!(shop.reads(10, 2)["done"], 3.0);
}

#[test]
#[ignore = "needs the real workers"]
fn celery_by_its_heartbeats_unless_another_service_shares_the_database() {
    let server = redis();
    let (_worker, shop) = (busy_worker(Worker::Celery, &server), shop("celery", &server));
    // The worker has prefetched four for each of its two processes.
    command(&server, &["EVAL", "for n = 1, 150000 do redis.call('SET', 'celery-task-meta-' .. n, '{}') end", "0"]);
    shop.reads(2, 2);
    assert_eq!(shop.record()["situation"]["depth"]["in_flight"], 10);

    command(&server, &["SADD", "_kombu.binding.other", "other\x06\x16\x06\x16other"]);
    let record = shop.record();
    assert!(record["situation"]["depth"]["broker"]["running"].is_null());
    shop.run("check").says("a Redis database of its own");
}

#[test]
#[ignore = "needs the real workers"]
fn at_zero_tasks_a_delayed_job_starts_a_task_when_it_falls_due() {
    for (kind, worker) in [("sidekiq", Worker::Sidekiq), ("bullmq", Worker::BullMq)] {
        let server = redis();
        let shop = shop(kind, &server);
        shop.account.add_worker("worker", 0, 0);
        worker.send_later(&server, 1, 1.0, 3600.0);
        assert_eq!(shop.record()["decision"]["desired"], 0, "{kind}");
        worker.send_later(&server, 1, 1.0, 1.0);
        shop.reads(1, 0);
        shop.scaler().scheduled();
        assert_eq!(shop.account.desired("worker"), 1, "{kind}");
    }
}

/// These versions do not install from Debian, so their keys are written by hand.
#[test]
#[ignore = "needs Redis"]
fn sidekiq_7_and_8_give_the_service_time_in_a_shared_redis() {
    for (minute_key, per_second) in [("j|%Y%m%d|%-H:%-M", 1), ("j|%y%m%d|%-H:%M", 1000)] {
        let (server, now) = (redis(), jiff::Timestamp::now());
        let job = json!({ "class": "Mail", "enqueued_at": (now.as_second() - 40) * per_second }).to_string();
        command(&server, &["LPUSH", "queue:jobs", &job]);
        command(
            &server,
            &["HSET", &now.strftime(minute_key).to_string(), "Mail|p", "10", "Mail|ms", "25000", "Other|p", "7"],
        );
        command(&server, &["SADD", "processes", "other", "dead"]);
        command(&server, &["HSET", "other", "info", r#"{"queues":["theirs"]}"#, "busy", "0"]);
        let counts = shop("sidekiq", &server).reads(1, 0);
        assert!(counts["service_time"] == 2.5 && counts["done"].is_null(), "{counts}");
        assert!((40.0..100.0).contains(&counts["oldest_age"].as_f64().unwrap()), "{counts}");
    }
}

#[test]
#[ignore = "needs the real workers"]
fn a_wrong_name_or_prefix_is_found_by_check_and_scales_nothing_in() {
    let server = redis();
    Worker::BullMq.send(&server, 1, 1.0);
    let mut shop = shop("bullmq, prefix: shop", &server);
    assert!(!shop.run("check").says("no sign of queue jobs").says("jobs (with prefix bull)").succeeded);

    shop.account.add_worker("worker", 5, 0);
    shop.config = shop.config.replace("concurrency: 2", "service_time: 1s");
    for _ in 0..6 {
        shop.account.pass(60.0);
        shop.scaler().scheduled();
    }
    assert_eq!(shop.account.desired("worker"), 5);
    shop.run("status").says("never shown a sign of this queue");
}

#[test]
#[ignore = "needs Redis"]
fn a_cluster_is_read_through_any_of_its_nodes() {
    let node =
        |()| redis_with("redis-server", &["--cluster-enabled", "yes", "--cluster-port", &free_port().to_string()]);
    let nodes = [(); 3].map(node);
    let addresses = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.port));
    command(&nodes[0], &["--cluster", "create", &addresses[0], &addresses[1], &addresses[2], "--cluster-yes"]);
    wait_until(|| nodes.iter().all(|node| command(node, &["CLUSTER", "INFO"]).contains("cluster_state:ok")));
    nodes.iter().for_each(|node| allow(node, PASSWORD));
    command(&nodes[0], &["LPUSH", "{bull}:jobs:wait", "1", "2", "3"]);
    command(&nodes[0], &["LPUSH", "{bull}:jobs:active", "4"]);
    for node in &nodes {
        shop("bullmq, prefix: '{bull}'", node).reads(3, 1);
    }
}

#[test]
#[ignore = "needs the real workers"]
fn bull_4_is_read_and_its_queues_are_listed() {
    let server = redis();
    Worker::Bull.send(&server, 3, 1.0);
    let mut shop = shop("bullmq", &server);
    shop.reads(3, 0);
    shop.config = shop.config.replace("queue: jobs", "queue: jbos");
    shop.run("check").says("no sign of queue jbos").says("it has jobs");
}
