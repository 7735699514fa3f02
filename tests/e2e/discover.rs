//! `discover`.

use serde_json::Value;

use crate::cli::{Run, command};
use crate::support::account::{Account, ID};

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
        discovery.err.contains("which costs $0.01")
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
