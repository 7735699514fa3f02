use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use super::redis::{allow, command, shop};
use super::{PASSWORD, Shop};
use crate::support::NOWHERE;
use crate::support::servers::redis;

/// A server that says this to everyone, and then nothing more.
fn saying(text: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(text.as_bytes());
            open.push(stream);
        }
    });
    port
}

#[test]
fn brokers_that_are_down_hang_or_talk_nonsense_hold_only_their_own_services() {
    let kinds = [
        ("sidekiq", "redis"),
        ("bullmq", "redis"),
        ("celery", "redis"),
        ("rabbitmq", "http"),
        ("postgres, query: oban", "postgres"),
    ];
    let down: u16 = NOWHERE.rsplit(':').next().unwrap().parse().unwrap();
    let faulty = kinds.into_iter().flat_map(|kind| {
        [down, saying(""), saying("a customer's address\r\n\r\n")].map(|port| (kind, port))
    });
    let mut shop = Shop::new("");
    let (mut brokers, mut services) = (
        String::new(),
        "- {service: orders, queue: orders, policy: backlog, backlog_per_task: 1}\n".to_owned(),
    );
    shop.account.add_worker("orders", 1, 7);
    for (number, ((kind, scheme), port)) in faulty.enumerate() {
        shop.account.add_worker(&format!("s{number}"), 4, 0);
        brokers += &format!(
            "- {{broker: b{number}, kind: {kind}, url: '{scheme}://me@127.0.0.1:{port}/0', secret: /secret}}\n"
        );
        services += &format!("- {{service: s{number}, queue: jobs, broker: b{number}}}\n");
    }
    shop.config = format!(
        "defaults: {{cluster: prod, max_tasks: 9}}\nbrokers:\n{brokers}services:\n{services}"
    );
    let tick = shop.scaler().scheduled();
    assert_eq!(
        (
            tick.metric("Errors"),
            shop.account.desired("orders"),
            shop.account.inputs("ecs:UpdateService").len()
        ),
        (15.0, 7, 1)
    );
    assert!(
        tick.logged("ERROR", "broker b0: Connection refused")
            && tick.logged("ERROR", "broker b1: no answer within 4 seconds"),
        "{tick:#?}"
    );
    assert!(
        ["customer", "w%rd"]
            .iter()
            .all(|private| !format!("{tick:?}").contains(private)),
        "{tick:#?}"
    );
}

#[test]
#[ignore = "needs Redis"]
fn a_rotated_password_and_a_dead_connection_cost_no_tick_and_a_wrong_password_is_named() {
    let server = redis();
    let mut shop = shop("sidekiq", &server);
    let arn = "arn:aws:secretsmanager:us-east-1:123456789012:secret:jobs-a1b2c3";
    shop.config = shop.config.replace("/secret", &format!("'{arn}#password'"));
    let store = |password: &str| {
        shop.account
            .state()
            .secrets
            .insert(arn.into(), json!({ "password": password }).to_string())
    };
    store(PASSWORD);
    let mut scaler = shop.scaler();
    assert_eq!(scaler.scheduled().metric("Errors"), 0.0);

    allow(&server, "second");
    store("second");
    command(&server, &["CLIENT", "KILL", "USER", "headroom"]);
    assert_eq!(scaler.scheduled().metric("Errors"), 0.0);
    allow(&server, "third");
    let refused = scaler.scheduled();
    assert!(refused.logged("ERROR", "assword"), "{refused:?}");
}

#[test]
#[ignore = "needs Redis"]
fn a_million_jobs_and_a_huge_payload_cost_the_server_little() {
    let server = redis();
    let fill = r#"redis.call('LPUSH', 'queue:jobs', '{"args":"' .. string.rep('x', 8e6) .. '"}')
        for n = 1, 1e6 do redis.call('LPUSH', 'queue:jobs', '{}'); redis.call('ZADD', 'retry', n, '{"queue":"jobs","jid":' .. n .. '}') end"#;
    command(&server, &["EVAL", fill, "0"]);
    let sent = || -> u64 {
        let stats = command(&server, &["INFO", "stats"]);
        stats
            .lines()
            .find_map(|line| line.strip_prefix("total_net_output_bytes:"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    let shop = shop("sidekiq", &server);
    let mut scaler = shop.scaler();
    let first = scaler.scheduled();
    assert!(first.record("worker")["situation"]["depth"]["visible"].as_u64() > Some(1_000_000));
    assert!(!format!("{first:?}").contains("xxxx"));
    let before = sent();
    assert_eq!(scaler.scheduled().metric("Errors"), 0.0);
    assert!(sent() - before < 50_000);
}

#[test]
#[ignore = "needs Redis"]
fn where_the_broker_is_out_of_reach_status_and_check_go_by_the_scalers_record() {
    let server = redis();
    command(&server, &["LPUSH", "queue:jobs", "{}", "{}", "{}"]);
    let shop = shop("sidekiq", &server);
    let log = shop.scaler().scheduled().log;
    shop.account.state().log_events = log.iter().map(ToString::to_string).collect();
    drop(server);
    assert_eq!(
        shop.run("status --json").json()["services"][0]["waiting"],
        3
    );
    shop.run("status").says("This is the scaler's record");
    assert!(
        shop.run("check")
            .says("goes by the scaler's record")
            .says("SecretArns=arn:*:ssm:*:*:parameter/secret")
            .succeeded
    );
}

#[test]
#[ignore = "needs Redis"]
fn large_retries_and_large_running_jobs_are_not_all_held_at_once() {
    let server = redis();
    let fill = r#"local args = string.rep('x', 1.5e6)
        for n = 1, 200 do redis.call('ZADD', 'retry', n, '{"queue":"jobs","args":"' .. (n > 20 and args or '') .. '","jid":' .. n .. '}') end
        for process = 1, 40 do
            redis.call('SADD', 'processes', process)
            redis.call('HSET', process, 'info', '{"queues":["jobs"]}', 'busy', 5)
            for job = 1, 5 do redis.call('HSET', process .. ':work', job, '{"queue":"jobs","payload":{"args":"' .. args .. '"}}') end
        end"#;
    command(&server, &["EVAL", fill, "0"]);
    let shop = shop("sidekiq", &server);
    let mut scaler = shop.scaler();
    let depth = scaler.scheduled().record("worker")["situation"]["depth"].clone();
    assert!(
        depth["visible"].as_u64() >= Some(1) && depth["in_flight"] == 200,
        "{depth}"
    );
    assert!(
        scaler.peak_memory() < Some(128.0),
        "{:?}",
        scaler.peak_memory()
    );
}
