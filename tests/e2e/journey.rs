//! A company's 60 services, from discovery to the month's report, with the manual's commands.

use std::collections::BTreeSet;

use serde_json::Value;
use tempfile::TempDir;

use crate::cli::{Run, command};
use crate::support::account::{Account, ID};
use crate::support::lambda::{Function, SCALER};

const HOURS: i64 = 26;

/// Six services of each of ten kinds. The first six kinds are workers on SQS, each with a queue of its own name.
fn company() -> Account {
    let (account, url) = (Account::new(), |queue: &str| {
        format!("https://sqs.us-east-1.amazonaws.com/{ID}/{queue}")
    });
    for number in 0..60 {
        let (name, worked_by_another) = (format!("s{number}"), format!("s{}", number / 10 * 10));
        account.add_worker(&name, 10, 0);
        let mut state = account.state();
        if number % 10 < 6 {
            state.metrics.steady_traffic(&name, HOURS * 3600, 2.0, 0.2);
            state.queues.entry(format!("{name}-dlq")).or_default();
        } else {
            state.queues.remove(&name);
        }
        let service = state.services.get_mut(&name).unwrap();
        (service.stop_timeout, service.bounds) = (Some(120), (number == 0).then_some((4, 40)));
        let words = |text: &str| text.split(' ').map(String::from).collect();
        match number % 10 {
            0 => {
                service.variables = vec![
                    ("QUEUE_URL", url(&name)),
                    ("\x1b[2J_DLQ", url(&format!("{name}-dlq"))),
                ]
            }
            1 => {
                service.variables = vec![(
                    "COPILOT_TOPIC_QUEUE_URIS",
                    format!(r#"{{"events":"{}"}}"#, url(&name)),
                )]
            }
            2 => service.command = words(&format!("celery -A shop worker -Q {name}")),
            3 => service.may_receive = Some(vec![name]),
            4 => {
                service.variables = vec![(
                    "MESSENGER_TRANSPORT_DSN",
                    format!("sqs://sqs.us-east-1.amazonaws.com/{ID}/{name}?wait_time=20"),
                )]
            }
            5 => {
                service.variables =
                    vec![("FIRST", url(&worked_by_another)), ("SECOND", url(&name))];
                service.may_receive = Some(vec![name]);
            }
            6 => service.variables = vec![("TARGET_QUEUE_URL", url(&worked_by_another))],
            7 => {
                (service.variables, service.may_receive) = (
                    vec![("QUEUE_URL", url(&worked_by_another))],
                    Some(Vec::new()),
                )
            }
            8 => {
                (service.variables, service.load_balanced) =
                    (vec![("QUEUE_URL", url(&worked_by_another))], true)
            }
            _ => service.command = words("bundle exec sidekiq -q mail"),
        }
    }
    account
}

struct Platform {
    account: Account,
    folder: TempDir,
}

impl Platform {
    fn run(&self, words: &str) -> Run {
        Run::of(
            command(&self.account, words)
                .current_dir(&self.folder)
                .env("HEADROOM_CONFIG_PATH", "/headroom"),
        )
    }

    fn deploy(&self, config: &str) {
        self.account
            .state()
            .parameters
            .insert("/headroom/services".into(), config.into());
    }

    /// Returns the last minute's log.
    fn minutes(&self, count: usize) -> Vec<Value> {
        let minute = |_| {
            self.account.pass(60.0);
            let variables = [
                ("HEADROOM_CONFIG_PATH", "/headroom"),
                ("HEADROOM_ALARMS", "true"),
            ];
            let log = Function::start(SCALER, &self.account.url, &variables)
                .scheduled()
                .log;
            self.account
                .state()
                .log_events
                .extend(log.iter().map(ToString::to_string));
            log
        };
        (0..count).map(minute).collect::<Vec<_>>().pop().unwrap()
    }

    /// As if each service's last minute had been like that for a day.
    fn stretch_to_a_day(&self) {
        for series in self.account.state().metrics.written.values_mut() {
            let (&last, &value) = series.last_key_value().unwrap();
            series.extend(
                (last - 24 * 3600..last)
                    .step_by(60)
                    .map(|minute| (minute, value)),
            );
        }
    }
}

fn discover(platform: &Platform) -> String {
    let found = platform.run("discover --json --write headroom.yaml").json();
    let safe = found["services"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["doubt"].is_null());
    let pairs: BTreeSet<_> = safe
        .map(|one| (one["service"].to_string(), one["queue"].to_string()))
        .collect();
    let workers = (0..60)
        .filter(|number| number % 10 < 6)
        .map(|number| format!("\"s{number}\""));
    assert_eq!(
        pairs,
        workers.map(|name| (name.clone(), name)).collect(),
        "{}",
        found["left_out"]
    );
    assert!(
        found["other_workers"].as_array().unwrap().len() == 6
            && found["total_saving"].as_f64() > Some(1000.0)
    );
    let config = std::fs::read_to_string(platform.folder.path().join("headroom.yaml")).unwrap();
    assert!(
        config.contains("min_tasks: 4, max_tasks: 40")
            && config.contains("broker: sidekiq, queue: [\"mail\"]"),
        "{config}"
    );
    assert!(platform.run("check --config headroom.yaml").succeeded);
    config.replace("service: \"s1\",", "service: \"s1\", owner: payments,")
}

fn incident(platform: &Platform) {
    let account = &platform.account;
    account.state().queues.get_mut("s1").unwrap().visible = 4000;
    account.state().metrics.steady.insert(
        "AWS/SQS ApproximateAgeOfOldestMessage s1".into(),
        (600, 900.0),
    );
    platform
        .run("cap s1 --tasks 2 --for 1h --reason database")
        .says("capped at 2")
        .says("ignore_tags");
    let log = platform.minutes(3);
    assert!(
        log.iter()
            .any(|line| line["LateAtLimit"] == 1.0 && line["Owner"] == "payments")
    );
    let status = platform.run("status");
    let first = status
        .out
        .lines()
        .find(|line| line.contains("prod/"))
        .unwrap();
    assert!(
        ["prod/s1 ", "LATE", "database - by night-shift"]
            .iter()
            .all(|text| first.contains(text)),
        "{}",
        status.out
    );
    platform.run("explain --service s1 --since 1h").says("to 2");
    platform
        .run("explain --service s1x --since 1h")
        .fails_in_one_sentence("no record of s1x");
    platform.run("resume s1");
    platform.minutes(1);
    assert!(account.desired("s1") > 2);

    account.pass(3600.0);
    platform
        .run("status --owner payments")
        .says("NOT RUNNING")
        .says("Not scaled for 1h");
    assert!(
        platform
            .run("pause --all --reason migration")
            .says("prod/s55 is paused")
            .succeeded
    );
}

#[test]
#[ignore = "takes a minute or two"]
fn sixty_services_go_through_discovery_a_dry_run_going_live_an_incident_and_a_report() {
    let platform = &Platform {
        account: company(),
        folder: TempDir::new().unwrap(),
    };
    let config = discover(platform);
    platform.deploy(&config);
    platform.minutes(5);
    assert_eq!(platform.account.writes(), ["cloudwatch:PutMetricData"]);
    platform.run("report --owner payments").says("TOO EARLY");
    assert!(
        platform
            .run("explain --service s1 --since 1h")
            .says("a dry run")
            .out
            .lines()
            .count()
            <= 2
    );
    platform.stretch_to_a_day();
    assert_eq!(
        platform
            .run("report --since 25h")
            .out
            .matches("  READY: with")
            .count(),
        36
    );

    platform.deploy(&config.replace("dry_run: true", "dry_run: false"));
    let mut counts = vec![10];
    for _ in 0..9 {
        platform.minutes(1);
        counts.push(platform.account.desired("s2"));
    }
    assert!(
        counts[9] < 8 && counts.windows(2).all(|pair| pair[0] - pair[1] <= 2),
        "{counts:?}"
    );
    assert!(
        (0..60)
            .filter(|number| number % 10 >= 6)
            .all(|number| platform.account.desired(&format!("s{number}")) == 10)
    );

    incident(platform);
    let yesterday =
        (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24)).strftime("%Y-%m-%d");
    let page = format!("{}/company.html", env!("CARGO_TARGET_TMPDIR"));
    platform
        .run(&format!(
            "report --from {yesterday} --csv month.csv --report {page}"
        ))
        .says("payments");
    assert_eq!(
        std::fs::read_to_string(platform.folder.path().join("month.csv"))
            .unwrap()
            .lines()
            .count(),
        37
    );
}
