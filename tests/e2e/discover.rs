//! `discover`.

use serde_json::Value;

use crate::cli::{Run, command, headroom};
use crate::support::account::{Account, Group, ID, Instance};

#[test]
fn two_hundred_services_are_paired_rightly_ranked_and_written_as_a_file_that_passes_check() {
    let (account, url) = (Account::new(), |queue: &str| {
        format!("https://sqs.us-east-1.amazonaws.com/{ID}/{queue}")
    });
    for number in 0..200 {
        let (name, next) = (format!("s{number}"), format!("s{}", number + 1));
        account.add_worker(&name, if number == 0 { 1 } else { 10 + number }, 0);
        let mut state = account.state();
        state.metrics.steady_traffic(&name, 1800, 6.0, 0.5);
        state.queues.entry("dead-letters".into()).or_default();
        let service = state.services.get_mut(&name).unwrap();
        service.variables = vec![
            ("PASSWORD", "hunter2".into()),
            ("FAILED", url("dead-letters")),
        ];
        match number % 5 {
            0 => service.variables.push(("JOBS_URL", url(&name))),
            1 => service.variables.push(("QUEUE", name)),
            2 => (service.scaling_policy, service.alarm_on) = (Some("on-depth"), Some(name)),
            3 => (service.load_balanced, service.variables[0]) = (true, ("SEND_TO", url("s0"))),
            _ => service.variables.extend([
                ("FIRST", url(&name)),
                ("SECOND", url(&next.replace("200", "0"))),
            ]),
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let run = |words| Run::of(command(&account, words).current_dir(&folder));
    let discovery = run("discover --days 1 --json --write found.yaml");
    let (found, written) = (
        discovery.json(),
        std::fs::read_to_string(folder.path().join("found.yaml")).unwrap(),
    );
    let (paired, left) = (
        found["services"].as_array().unwrap(),
        found["left_out"].as_array().unwrap(),
    );
    assert!(
        paired.len() == 120 && paired.iter().all(|one| one["service"] == one["queue"]),
        "{found}"
    );
    assert_eq!(
        (&paired[0]["service"], &paired[119]["worth_moving"]),
        (&"s197".into(), &false.into())
    );
    let because = |text: &str| {
        left.iter()
            .filter(|one: &&Value| one["reason"].as_str().unwrap().contains(text))
            .count()
    };
    assert_eq!(
        (because("web service"), because("several queues")),
        (40, 40)
    );
    assert!(
        discovery.err.contains("which costs $0.018")
            && !(discovery.out + &written).contains("hunter2")
    );
    assert!(
        run("check --config found.yaml")
            .says("Services: 120.")
            .succeeded
            && account.writes().is_empty()
    );
    run("discover --write found.yaml").fails_in_one_sentence("exists already");
}

const HOURS: i64 = 3;

/// Returns an account in which `tasks` tasks have worked off 100 messages a second, each of 2 s.
fn busy_account(tasks: u64) -> Account {
    let account = Account::new();
    account.add_worker("orders", tasks, 0);
    let mut state = account.state();
    state
        .metrics
        .steady_traffic("orders", HOURS * 3600, 6000.0, 200.0);
    let counts = "ECS/ContainerInsights RunningTaskCount prod orders";
    state
        .metrics
        .steady
        .insert(counts.into(), (HOURS * 3600, tasks as f64));
    drop(state);
    account
}

fn only_pair(account: &Account) -> Value {
    headroom(account, "discover --json --pair orders=orders").json()["services"][0].take()
}

#[test]
fn tasks_that_were_never_full_give_a_bound_and_no_verdict_against_moving() {
    let account = busy_account(40);
    let pair = only_pair(&account);
    assert!(
        pair["service_time"] == 2.0 && pair["concurrency"] == 5,
        "{pair}"
    );
    assert!(
        pair["at_least"] == true && pair["worth_moving"].is_null(),
        "{pair}"
    );
    headroom(&account, "discover --pair orders=orders").says("at least 5 jobs of 2s");
}

#[test]
fn a_backlog_shows_that_a_task_runs_twenty_jobs_of_two_seconds() {
    let account = busy_account(10);
    let waiting = "AWS/SQS ApproximateNumberOfMessagesVisible orders";
    account
        .state()
        .metrics
        .steady
        .insert(waiting.into(), (HOURS * 3600, 3000.0));
    let pair = only_pair(&account);
    assert!(
        pair["service_time"] == 2.0 && pair["concurrency"] == 20 && pair["at_least"] == false,
        "{pair}"
    );
}

#[test]
fn the_figures_that_a_dry_run_stored_come_before_the_history() {
    let account = busy_account(40);
    for (name, value) in [("ServiceTime", 2.5), ("Concurrency", 20.0)] {
        let metric = format!("Headroom {name} prod orders dry-run");
        account
            .state()
            .metrics
            .steady
            .insert(metric, (HOURS * 3600, value));
    }
    let pair = only_pair(&account);
    assert!(
        pair["service_time"] == 2.5 && pair["concurrency"] == 20,
        "{pair}"
    );
    let saved =
        pair["task_hours_saved"].as_f64().unwrap() / pair["task_hours_now"].as_f64().unwrap();
    assert!(
        (0.5..0.69).contains(&saved) && pair["worth_moving"] == true,
        "{pair}"
    );
}

#[test]
fn a_nightly_batch_is_offered_the_promise_that_it_has_been_keeping() {
    let account = Account::new();
    account.add_worker("orders", 10, 0);
    let mut state = account.state();
    let start = state.now() as i64 / 60 * 60 - 12 * 3600;
    // After an hour, 6,000 jobs of 10 s arrive at once, and ten tasks take 100 minutes over them.
    for minute in 0..700 {
        let done = if (60..160).contains(&minute) {
            60.0
        } else {
            0.0
        };
        for (metric, value) in [
            (
                "AWS/SQS NumberOfMessagesSent",
                if minute == 60 { 6000.0 } else { 0.0 },
            ),
            ("AWS/SQS NumberOfMessagesDeleted", done),
            ("AWS/SQS ApproximateNumberOfMessagesNotVisible", done / 6.0),
            (
                "AWS/SQS ApproximateNumberOfMessagesVisible",
                done * (159 - minute).max(0) as f64,
            ),
            ("ECS/ContainerInsights RunningTaskCount prod", 10.0),
        ] {
            let series = state
                .metrics
                .written
                .entry(format!("{metric} orders"))
                .or_default();
            series.insert(start + 60 * minute, value);
        }
    }
    drop(state);
    let folder = tempfile::tempdir().unwrap();
    let words = "discover --json --pair orders=orders --write found.yaml";
    let pair = Run::of(command(&account, words).current_dir(&folder)).json()["services"][0].take();
    assert!(
        pair["max_wait"] == 7200.0 && pair["worth_moving"] == true,
        "{pair}"
    );
    let written = std::fs::read_to_string(folder.path().join("found.yaml")).unwrap();
    assert!(
        written.contains("max_wait: 120m") && !written.contains("broken"),
        "{written}"
    );
}

#[test]
fn groups_are_paired_by_their_alarms_or_by_hand_and_show_hours_and_no_dollars() {
    let account = Account::new();
    for (name, queue, alarm_on) in [
        ("gpus", "renders", Some("renders")),
        ("encoders", "videos", None),
    ] {
        let mut state = account.state();
        let instances =
            (0..8).map(|number| (format!("i-{name}{number}"), Instance::new("InService", 0.0)));
        let group = Group {
            policy: Some("on-depth"),
            alarm_on,
            ..Group::new("drain", 3600.0, instances.collect())
        };
        state.groups.insert(name.into(), group);
        state.queues.entry(queue.into()).or_default();
        state.metrics.steady_traffic(queue, HOURS * 3600, 6.0, 0.5);
    }
    let folder = tempfile::tempdir().unwrap();
    let run = |words| Run::of(command(&account, words).current_dir(&folder));
    let found = run("discover --json --pair encoders=videos --write found.yaml").json();
    let pairs = found["services"].as_array().unwrap();
    assert_eq!(pairs.len(), 2, "{found}");
    for pair in pairs {
        assert!(
            pair["dollars_now"].is_null() && pair["task_hours_saved"].as_f64() > Some(3000.0),
            "{pair}"
        );
    }
    let written = std::fs::read_to_string(folder.path().join("found.yaml")).unwrap();
    assert!(
        written.contains(r#"{group: "gpus", queue: "renders", min_tasks: 0, max_tasks: 50}"#),
        "{written}"
    );
    run("check --config found.yaml").says("Services: 2.");
}
