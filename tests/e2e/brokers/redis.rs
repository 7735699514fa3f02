use std::path::Path;

use serde_json::json;

use super::{PASSWORD, Shop, busy_worker, from_manual};
use crate::support::account::Task;
use crate::support::servers::{Server, contained, free_port, redis, redis_with, run};
use crate::support::workers::Worker;
use crate::support::{Running, wait_until};

pub fn command(server: &Server, words: &[&str]) -> String {
    run(
        &[&["redis-cli", "-c", "-p", &server.port.to_string()], words].concat(),
        Path::new("/"),
    )
}

pub fn allow(server: &Server, password: &str) {
    let line = from_manual("ACL SETUSER").replace(">PASSWORD", &format!("resetpass >{password}"));
    assert_eq!(command(server, &Vec::from_iter(line.split(' '))), "OK\n");
}

fn run_a_task_on(shop: &Shop, host: &str) {
    let task = Task {
        service: Some("worker".into()),
        ends_at: f64::INFINITY,
        ..Task::default()
    };
    shop.account.state().tasks.push(task);
    shop.account.state().task_host = Some(host.into());
}

pub fn shop(kind: &str, server: &Server) -> Shop {
    allow(server, PASSWORD);
    Shop::new(&format!(
        "kind: {kind}, url: '{}', secret: /secret",
        server.url.replace("//", "//headroom@")
    ))
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq_on_redis_and_on_valkey() {
    for mut server in [redis(), redis_with("valkey-server", &[])] {
        server.url += "/3";
        let (_worker, mut shop) = (
            busy_worker(Worker::Sidekiq, &server),
            shop("sidekiq", &server),
        );
        let counts = shop.reads(10, 2);
        assert!(
            counts["done"] == 3.0 && (0.0..60.0).contains(&counts["oldest_age"].as_f64().unwrap()),
            "{counts}"
        );

        shop.config = shop.config.replace("concurrency: 2", "concurrency: 7");
        shop.run("check")
            .says("concurrency is 7, but each task runs 2 jobs at once");
        shop.config = shop.config.replace("concurrency: 7, ", "");
        assert_eq!(shop.record()["situation"]["rules"]["concurrency"], 2);

        shop.account
            .state()
            .metrics
            .steady
            .insert("Headroom SentMessages prod worker".into(), (2 * 3600, 30.0));
        shop.run("backtest --days 1 --service-time 2s")
            .says("A task runs 2 jobs at once, as its workers say");
        let log = shop
            .scaler()
            .scheduled()
            .log
            .iter()
            .map(ToString::to_string)
            .collect();
        shop.account
            .state()
            .parameters
            .insert("/secret".into(), "another password".into());
        shop.run("backtest --days 1 --service-time 2s")
            .says("No worker has confirmed the concurrency of 1");
        shop.account.state().log_events = log;
        shop.run("backtest --days 1 --service-time 2s")
            .says("A task runs 2 jobs at once, as its workers say");
    }
}

#[test]
#[ignore = "needs the real workers"]
fn bullmq() {
    let server = redis();
    let (_worker, shop) = (
        busy_worker(Worker::BullMq, &server),
        shop("bullmq", &server),
    );
    Worker::BullMq.send_later(&server, 4, 1.0, 3600.0);
    assert_eq!(shop.reads(10, 2)["done"], 3.0);
    command(&server, &["HSET", "bull:jobs:meta", "concurrency", "2"]);
    assert_eq!(
        shop.record()["situation"]["estimate"]["stall"],
        json!({ "kind": "few_groups", "workers": 2.0 })
    );
}

#[test]
#[ignore = "needs the real workers"]
fn celery_by_its_heartbeats_and_in_a_shared_database_by_its_hosts() {
    let server = redis();
    let (worker, shop) = (
        busy_worker(Worker::Celery, &server),
        shop("celery", &server),
    );
    command(
        &server,
        &[
            "EVAL",
            "for n = 1, 150000 do redis.call('SET', 'celery-task-meta-' .. n, '{}') end",
            "0",
        ],
    );
    shop.reads(2, 2);
    // The worker has prefetched four for each of its two processes.
    assert_eq!(shop.record()["situation"]["estimate"]["waiting"], 10.0);

    command(
        &server,
        &["SADD", "_kombu.binding.other", "other\x06\x16\x06\x16other"],
    );
    assert!(shop.record()["situation"]["depth"]["broker"]["running"].is_null());
    shop.run("check")
        .says("on the host of one of this service's tasks");
    run_a_task_on(&shop, run(&["uname", "-n"], Path::new("/")).trim());
    shop.reads(2, 2);

    drop(worker);
    command(
        &server,
        &[
            "EVAL",
            "for _, key in ipairs(redis.call('KEYS', 'jobs*')) do redis.call('DEL', key) end",
            "0",
        ],
    );
    shop.account.add_worker("worker", 0, 0);
    assert_eq!(shop.record()["decision"]["desired"], 1);
}

#[test]
#[ignore = "needs the real workers"]
fn celery_jobs_with_an_eta_do_not_wait_and_any_separator_is_found() {
    let server = redis();
    let (jobs, shop) = (
        tempfile::NamedTempFile::new().unwrap(),
        shop("celery", &server),
    );
    Worker::Celery.send_later(&server, 6, 1.0, 3600.0);
    let _worker = Worker::Celery.start(&server, jobs.path());
    wait_until(|| command(&server, &["ZCARD", "unacked_index"]) == "6\n");
    let situation = shop.record()["situation"].take();
    assert!(
        situation["estimate"]["waiting"] == 0.0 && situation["depth"]["in_flight"] == 6,
        "{situation}"
    );

    let other = redis();
    command(&other, &["SADD", "_kombu.binding.jobs", "jobs::jobs"]);
    (1..10).for_each(|step| drop(command(&other, &["LPUSH", &format!("jobs:{step}"), "{}"])));
    assert_eq!(
        self::shop("celery", &other).record()["situation"]["depth"]["visible"],
        9
    );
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
        let job = json!({ "class": "Mail", "enqueued_at": (now.as_second() - 40) * per_second })
            .to_string();
        command(&server, &["LPUSH", "queue:jobs", &job]);
        command(
            &server,
            &[
                "HSET",
                &now.strftime(minute_key).to_string(),
                "Mail|p",
                "10",
                "Mail|ms",
                "25000",
                "Other|p",
                "7",
            ],
        );
        command(&server, &["SADD", "processes", "other", "dead"]);
        command(
            &server,
            &[
                "HSET",
                "other",
                "info",
                r#"{"queues":["theirs"]}"#,
                "busy",
                "0",
            ],
        );
        let counts = shop("sidekiq", &server).reads(1, 0);
        assert!(
            counts["service_time"] == 2.5 && counts["done"].is_null(),
            "{counts}"
        );
        assert!(
            (40.0..100.0).contains(&counts["oldest_age"].as_f64().unwrap()),
            "{counts}"
        );
    }
}

#[test]
#[ignore = "needs the real workers"]
fn a_wrong_name_or_prefix_is_found_by_check_and_scales_nothing_in() {
    let server = redis();
    Worker::BullMq.send(&server, 1, 1.0);
    let mut shop = shop("bullmq, prefix: shop", &server);
    assert!(
        !shop
            .run("check")
            .says("no sign of queue jobs")
            .says("jobs (with prefix bull)")
            .succeeded
    );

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
    let node = |()| {
        redis_with(
            "redis-server",
            &[
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                &free_port().to_string(),
            ],
        )
    };
    let nodes = [(); 3].map(node);
    let addresses = nodes
        .each_ref()
        .map(|node| format!("127.0.0.1:{}", node.port));
    command(
        &nodes[0],
        &[
            "--cluster",
            "create",
            &addresses[0],
            &addresses[1],
            &addresses[2],
            "--cluster-yes",
        ],
    );
    wait_until(|| {
        nodes
            .iter()
            .all(|node| command(node, &["CLUSTER", "INFO"]).contains("cluster_state:ok"))
    });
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
    shop.run("check")
        .says("no sign of queue jbos")
        .says("it has jobs");
}

#[test]
#[ignore = "needs the real workers"]
fn discover_asks_a_redis_that_it_can_reach_for_the_workers_on_a_services_tasks() {
    let own_name = run(&["uname", "-n"], Path::new("/"));
    for (worker, kind, host, concurrency) in [
        (Worker::Sidekiq, "sidekiq", own_name.trim(), json!(2)),
        (Worker::BullMq, "bullmq", "ip-127-0-0-1", json!(null)),
    ] {
        let server = redis();
        let (_worker, shop) = (busy_worker(worker, &server), shop(kind, &server));
        shop.reads(10, 2);
        shop.account
            .state()
            .services
            .get_mut("worker")
            .unwrap()
            .variables = vec![("REDIS_URL", server.url.clone())];
        let found = || {
            crate::cli::headroom(&shop.account, "discover --json").json()["other_workers"].take()
        };
        assert_eq!(found(), json!([]));
        run_a_task_on(&shop, host);
        let found = &found()[0];
        assert_eq!(
            (&found["kind"], &found["queues"], &found["concurrency"]),
            (&json!(kind), &json!(["jobs"]), &concurrency)
        );
    }
}

#[test]
#[ignore = "needs the real workers"]
fn celery_is_matched_to_its_task_in_a_vpc_without_dns_host_names() {
    const TASK_ID: &str = "0f9de17a6465404e8b1b2356dc13c2f8";
    let server = redis();
    let shop = shop("celery", &server);
    command(
        &server,
        &["SADD", "_kombu.binding.other", "other\x06\x16\x06\x16other"],
    );
    Worker::Celery.send(&server, 2, 600.0);
    let jobs = tempfile::NamedTempFile::new().unwrap();
    let name = format!("celery@{TASK_ID}-2750272591");
    let mut celery = contained(&["celery", "-A", "shop", "worker", "-n", &name]);
    celery
        .envs(Worker::Celery.variables(&server))
        .env("JOBS", jobs.path());
    let _worker = Running(celery.current_dir(Worker::Celery.folder()).spawn().unwrap());
    wait_until(|| std::fs::read_to_string(&jobs).unwrap().lines().count() == 2);

    run_a_task_on(&shop, "ip-10-0-1-5.ec2.internal");
    // A listen may miss the heartbeat.
    wait_until(|| shop.run("check").out.contains("turn on enableDnsHostnames"));
    shop.account.state().runtime_id = Some(format!("{TASK_ID}-2750272591"));
    shop.reads(0, 2);
}

/// The `info` is that of Sidekiq 8.1, which does not install from Debian.
#[test]
#[ignore = "needs Redis"]
fn a_sidekiq_queue_has_only_the_threads_and_the_jobs_of_its_capsule() {
    let server = redis();
    let info = json!({ "queues": ["default", "jobs"], "capsules": {
        "default": { "concurrency": 10, "mode": "strict", "weights": { "default": 0 } },
        "narrow": { "concurrency": 2, "mode": "strict", "weights": { "jobs": 0 } },
    } });
    command(&server, &["SADD", "processes", "one"]);
    command(&server, &["SET", "stat:processed", "9000"]);
    command(
        &server,
        &["HSET", "one", "info", &info.to_string(), "busy", "3"],
    );
    for (thread, queue) in [("a", "jobs"), ("b", "jobs"), ("c", "default")] {
        let work = json!({ "queue": queue, "run_at": jiff::Timestamp::now().as_second() });
        command(&server, &["HSET", "one:work", thread, &work.to_string()]);
    }
    let mut shop = shop("sidekiq", &server);
    shop.config = shop.config.replace("concurrency: 2, ", "");
    assert!(shop.reads(0, 2)["done"].is_null());
    assert_eq!(shop.record()["situation"]["rules"]["concurrency"], 2);

    shop.config = shop.config.replace("queue: jobs", "queue: [default, jobs]");
    assert_eq!(shop.reads(0, 3)["done"], 9000.0);
    assert_eq!(shop.record()["situation"]["rules"]["concurrency"], 3);
}
