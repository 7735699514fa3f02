use super::testing::{group, load, service};
use super::*;
use crate::control::{Bounds, Guard, Policy, Promise};
use crate::units::Seconds;

const CLEAN: &str = "defaults:\n  cluster: prod\nservices:\n  - service: a\n    queue: a\n    max_wait: 90s\n    max_tasks: 10\n";

/// Returns the one problem of a bad entry with these keys, which stands beside a good entry.
fn problem_of(keys: &str) -> String {
    let defaults = "defaults: {cluster: prod, queue: q, max_tasks: 9}";
    let config = load(&format!(
        "{defaults}\nservices:\n- {{service: good, queue: other}}\n- {{service: bad, {keys}}}"
    ));
    assert_eq!(
        (config.services.len(), config.problems.len()),
        (1, 1),
        "{keys}"
    );
    config.problems[0].to_string()
}

#[test]
fn unstated_keys_take_their_documented_defaults() {
    let plain = service("");
    let promise = Promise {
        max_wait: Seconds(60.0),
        percentile: 95.0,
        service_time: None,
        startup_time: None,
        forecast: true,
    };
    assert_eq!(plain.rules.policy, Policy::Wait(promise));
    assert_eq!(
        (plain.bounds, plain.rules.guard, plain.rules.concurrency),
        (Bounds { min: 1, max: 100 }, Guard::Auto, 1)
    );
    let backlog = service("policy: backlog, backlog_per_task: 5").rules;
    assert_eq!(
        (backlog.scale_out_cooldown.0, backlog.scale_in_cooldown.0),
        (60.0, 300.0)
    );
}

#[test]
fn a_bad_entry_is_named_with_its_key_value_and_remedy_and_disables_only_itself() {
    for (keys, expected) in [
        (
            "max_wiat: 5s",
            "max_wiat: unknown key; did you mean max_wait?",
        ),
        ("max_wait: soon", "max_wait: write a duration such as 90s"),
        ("max_wait: 30 sek", "max_wait: \"30 sek\": write a duration"),
        ("max_wait: -5", "max_wait: -5: write a duration"),
        ("max_wait: NaN", "max_wait: write a duration"),
        (
            "percentile: 100",
            "percentile: 100: write a number from 1 to 99.999",
        ),
        (
            "concurrency: 0",
            "concurrency: 0: write a whole number from 1",
        ),
        ("min_tasks: 1.5", "min_tasks: 1.5: write a whole number"),
        ("min_tasks: 10", "min_tasks: 10: lower it to max_tasks (9)"),
        ("max_tasks: null", "max_tasks is missing; add it"),
        (
            "step: 2",
            "step: 2: a key of another policy; remove it, or set policy: threshold",
        ),
        ("policy: backlog", "backlog_per_task is missing"),
        (
            "policy: threshold, scale_out_above: 5, scale_in_below: 6",
            "scale_in_below: 6: lower it to scale_out_above (5)",
        ),
        (
            "scale_in_guard: always",
            "write one of auto, in_flight, protected, agent, idle, none",
        ),
        (
            "max_interrupted: 0.1",
            "max_interrupted: 0.1: write a percentage with its sign",
        ),
        (
            "max_interrupted: 1%, scale_in_guard: idle",
            "it applies only under scale_in_guard: auto",
        ),
        ("pool: nope", "there is no pool nope"),
        ("group: hosts", "service: a key of an ECS service"),
        (
            "overflow_to: {service: good, max_tasks: 5}",
            "service prod/good is listed twice",
        ),
        ("queue: [{name: a, max_wiat: 1}]", "did you mean max_wait?"),
        (
            "schedules: [{from: soon, duration: 1h, min_tasks: 1}]",
            "write a date and a time",
        ),
        ("queue: 'a b'", "queue: write a queue's name"),
        (
            "queue: other",
            "queue other is listed twice, first in test.yaml, services[0] (good)",
        ),
        (
            "queue: 'arn:aws:sqs:us-east-1:123456789012:other'",
            "queue other is listed twice",
        ),
        ("cluster: 'é'", "write the cluster's name"),
        ("broker: nope", "there is no broker nope"),
        ("max_scale_in: 0.25", "write a percentage such as 25%"),
        ("owner: \"o'brien\"", "write the team's name"),
        (
            "schedules: [{cron: '0 9 * *', duration: 1h, min_tasks: 1}]",
            "schedules[0]: cron: write five fields",
        ),
        (
            "schedules: [{cron: '0 9 30 2 *', duration: 1h, min_tasks: 1}]",
            "no such date",
        ),
        (
            "schedules: [{cron: '0 9 * * *', duration: 1h, time_zone: Mars/Base, min_tasks: 1}]",
            "time_zone: unknown time zone",
        ),
        (
            "schedules: [{cron: '0 9 * * *', duration: 1h}]",
            "add min_tasks, max_tasks or both",
        ),
    ] {
        let problem = problem_of(keys);
        assert!(
            problem.starts_with("test.yaml, services[1] (bad): ") && problem.contains(expected),
            "{problem}"
        );
    }
}

#[test]
fn minimums_above_a_pools_limit_name_their_entries() {
    let member = |name| {
        format!(
            "{{cluster: c, service: {name}, queue: {name}, pool: db, min_tasks: 6, max_tasks: 9}}"
        )
    };
    let config = load(&format!(
        "services: [{}, {}]\n---\npools: [{{pool: db, max_tasks: 10}}]",
        member("a"),
        member("b")
    ));
    assert!(
        config.problems[0]
            .to_string()
            .contains("pools[0] (db): the min_tasks of c/a, c/b come to 12")
    );
}

#[test]
fn a_value_that_is_no_number_disables_only_its_entry() {
    for value in [".nan", ".inf", "-.inf", "1e999"] {
        assert!(problem_of(&format!("percentile: {value}")).contains("write a number from"));
    }
}

#[test]
fn a_default_that_the_policy_lacks_is_passed_over() {
    let config = load(
        "defaults: {cluster: c, max_wait: 5s, max_tasks: 3}\nservices: [{service: a, queue: a, policy: backlog, backlog_per_task: 9}]",
    );
    assert_eq!((config.services.len(), config.problems.len()), (1, 0));
}

#[test]
fn of_a_service_in_two_documents_the_first_stays_and_a_broken_document_costs_only_itself() {
    let document = |name: &str, text: &str| Document {
        author: Author::Deployer,
        name: name.into(),
        text: text.into(),
    };
    let again = "services: [{cluster: 'arn:aws:ecs:us-east-1:123456789012:cluster/prod', service: a, queue: b, max_tasks: 1}]";
    let config = Config::load(&[
        document("one", CLEAN),
        document("two", again),
        document("three", "services: ["),
    ]);
    assert_eq!(
        config
            .services
            .iter()
            .map(|service| service.bounds.max)
            .collect::<Vec<_>>(),
        [10]
    );
    assert!(config.problems.iter().any(|problem| {
        problem
            .to_string()
            .contains("service prod/a is listed twice, first in one")
    }));
    assert_eq!(
        config
            .problems_of(List::Groups)
            .map(|problem| &problem.place[..])
            .collect::<Vec<_>>(),
        ["three"]
    );
}

#[test]
fn queues_of_one_name_in_two_accounts_are_two_queues() {
    let arn = |account| format!("'arn:aws:sqs:us-east-1:{account}:jobs'");
    assert_eq!(
        service(&format!(
            "queue: [{}, {}]",
            arn("111111111111"),
            arn("222222222222")
        ))
        .queues
        .len(),
        2
    );
}

#[test]
fn yaml_as_people_save_it_reads_like_the_clean_file() {
    let settings = |text: &str| {
        let config = load(text);
        assert_eq!(config.problems, [], "{text:?}");
        format!("{:?}", config.services)
    };
    for variant in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("# ours\n---\n{}\n---\n", CLEAN.replace("10", "10  # at most")),
        CLEAN.replace("10", "\"10\""),
        CLEAN.replace("90s", "1m30s"),
        CLEAN.replace("90s", "'90'"),
        CLEAN.replace("90s", "90 seconds"),
        format!("x-shared: &shared {{max_tasks: 10}}\n{}", CLEAN.replace("max_tasks: 10", "<<: *shared")),
        "{\n\t\"services\": [{\"cluster\": \"prod\", \"service\": \"a\", \"queue\": [\"a\"], \"max_wait\": 90, \"max_tasks\": 10}]\n}".into(),
    ] {
        assert_eq!(settings(&variant), settings(CLEAN));
    }
}

#[test]
fn a_tab_is_named_with_its_line() {
    let problem = load(&CLEAN.replace("    queue", "\tqueue"))
        .problems
        .remove(0);
    assert!(
        problem.message.contains("line 5 is indented with a tab"),
        "{problem}"
    );
}

#[test]
fn a_no_break_space_is_named_with_its_line() {
    let problem = load(&CLEAN.replace("queue: ", "queue:\u{a0}"))
        .problems
        .remove(0);
    assert!(
        problem.message.contains("line 5 has a no-break space"),
        "{problem}"
    );
}

#[test]
fn size_nesting_and_alias_bombs_are_refused() {
    let levels = (1..12).map(|level| {
        format!(
            "x-{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        )
    });
    let bomb = format!("x-0: &a0 [x]\n{}", levels.collect::<String>());
    for text in [
        format!("{CLEAN}#{}", "x".repeat(2 << 20)),
        format!("services: {}{}", "[".repeat(5000), "]".repeat(5000)),
        bomb,
    ] {
        let config = load(&text);
        assert!(
            config.services.is_empty()
                && config.problems.len() == 1
                && config.problems[0].list.is_none()
        );
    }
}

#[test]
fn five_thousand_services_may_share_an_anchor() {
    let entries: String = (0..5000)
        .map(|n| format!("- {{<<: *all, service: s{n}, queue: q{n}}}\n"))
        .collect();
    assert_eq!(
        load(&format!(
            "x-all: &all {{cluster: c, max_tasks: 5}}\nservices:\n{entries}"
        ))
        .services
        .len(),
        5000
    );
}

#[test]
fn queues_go_by_name_url_or_arn() {
    for (text, account, region) in [
        ("jobs.fifo", None, None),
        (
            "arn:aws-cn:sqs:cn-north-1:123456789012:jobs.fifo",
            Some("123456789012"),
            Some("cn-north-1"),
        ),
        (
            "https://sqs.eu-west-1.amazonaws.com/123456789012/jobs.fifo",
            Some("123456789012"),
            Some("eu-west-1"),
        ),
        (
            "https://eu-west-1.queue.amazonaws.com/123456789012/jobs.fifo",
            Some("123456789012"),
            Some("eu-west-1"),
        ),
        (
            "https://queue.amazonaws.com/123456789012/jobs.fifo",
            Some("123456789012"),
            Some("us-east-1"),
        ),
        (
            "http://127.0.0.1:5000/123456789012/jobs.fifo",
            Some("123456789012"),
            None,
        ),
    ] {
        let queue: Queue = text.parse().unwrap();
        assert_eq!(
            (
                &queue.name[..],
                queue.account.as_deref(),
                queue.region.as_deref()
            ),
            ("jobs.fifo", account, region)
        );
    }
}

#[test]
fn a_group_needs_a_check_and_a_signal_needs_a_process() {
    for (keys, expected) in [
        (
            "dry_run: true",
            "add ecs_cluster, pid_file, process or grace",
        ),
        (
            "grace: 1m, signal: TERM",
            "add pid_file, process or signal_pid_file",
        ),
        ("pid_file: /a, signal: KILL", "write one of TERM"),
        ("systemd_unit: workers.target", "name a service, timer"),
        ("systemd_unit: '*'", "write a unit's name"),
        ("systemd_unit: --all", "write a unit's name"),
        ("systemd_unit: worker@.service", "write a unit's name"),
        ("job_process: a, signal: TERM", "which process gets it"),
        ("pid_file: app.pid", "write an absolute path"),
        ("pid_file: '/run/{a,b}.pid'", "write a list of paths"),
        ("process: 'sidekiq*'", "a name is no pattern"),
        ("grace: 2h, deadline: 1h", "outlast the deadline"),
        ("grace: 1m, ignore_tasks: [agent]", "add ecs_cluster"),
    ] {
        let problem = load(&format!("groups: [{{group: g, hook: h, {keys}}}]"))
            .problems
            .remove(0);
        assert!(
            problem.message.contains(expected) && problem.list == Some(List::Groups),
            "{problem}"
        );
    }
    assert_eq!(
        group("pid_file: /a, signal: sigusr1").host.unwrap().signal,
        Some("USR1")
    );
}

#[test]
fn every_example_of_the_manual_loads() {
    let mut examples = 0;
    for page in crate::manual::pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text
            .split("```yaml\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        for block in blocks.filter(|block| {
            block
                .lines()
                .any(|line| line == "services:" || line == "groups:")
        }) {
            assert_eq!(load(block).problems, [], "in {}", page.display());
            examples += 1;
        }
    }
    assert!(examples >= 15, "only {examples} examples were found");
}

#[test]
fn the_stored_sample_of_format_1_opens_whole() {
    let config = load(include_str!("../../docs/samples/config-1.yaml"));
    assert_eq!(
        (
            config.services.len(),
            config.groups.len(),
            &config.problems[..]
        ),
        (3, 2, &[][..])
    );
    assert_eq!(
        config.services[0]
            .rules
            .promise()
            .map(|promise| promise.max_wait),
        Some(Seconds(30.0))
    );
}

#[test]
fn a_bad_broker_is_named_with_its_remedy_and_never_shows_a_password() {
    for (keys, expected) in [
        (
            "kind: sidekiq, url: 'redis://:hunter2@jobs/0'",
            "it holds a password",
        ),
        (
            "kind: sidekiq, url: 'redis://:hunter2#/@jobs/0'",
            "put the password in a secret",
        ),
        (
            "kind: postgres, query: oban, url: 'postgres://db/shop?password=hunter2'",
            "it holds a password",
        ),
        (
            "kind: bullmq, url: 'redis://jobs', secret: hunter2",
            "write the name of an SSM parameter",
        ),
        (
            "kind: bullmq, url: 'redis://jobs', password: hunter2",
            "unknown key",
        ),
        (
            "kind: sidekiq, url: 'redis://app:123/hunter2@jobs'",
            "it holds a password",
        ),
        (
            "kind: sidekiq, uri: 'redis://:hunter2@jobs'",
            "uri: unknown key",
        ),
        (
            "kind: celery, url: 'sentinel://jobs:26379'",
            "Sentinel is not supported",
        ),
        (
            "kind: sidekiq, secret: 'arn:aws:secretsmanager:us-east-1:1:secret:jobs:password::'",
            "write #key",
        ),
        ("kind: rabbitmq, url: 'amqp://mq'", "its management API"),
        (
            "kind: postgres, url: 'postgres://db/shop', query: pgboss",
            "write one of pg-boss",
        ),
        (
            "kind: cloudwatch, namespace: N, waiting: W, prefix: p",
            "the kind cloudwatch has no such key",
        ),
    ] {
        let problem = load(&format!("brokers: [{{broker: b, {keys}}}]"))
            .problems
            .remove(0)
            .to_string();
        assert!(
            problem.contains(expected) && !problem.contains("hunter2"),
            "{problem}"
        );
    }
}

#[test]
fn a_pool_does_not_grow_while_a_member_cannot_be_read_and_the_error_says_so() {
    let is_stopped_by = |other: &str| {
        let good = "pools: [{pool: db, max_tasks: 200}]\nservices: [{cluster: c, service: a, queue: a, max_tasks: 150, pool: db}]";
        let config = Config::load(&[good, other].map(|text| Document {
            author: Author::Deployer,
            name: text.into(),
            text: text.into(),
        }));
        let pool = config.services[0].pool.clone().unwrap();
        let says_so = config.problems[0]
            .message
            .ends_with("(pool db does not grow until then)");
        assert_eq!(pool.invalid_member.is_some(), says_so, "{other}");
        says_so
    };
    for (keys, expected) in [
        ("max_tasks: 120, max_wiat: 1, pool: db", true),
        ("max_tasks: 120, pol: db", true),
        ("max_tasks: 120, pool: bd", true),
        ("max_tasks: 120, pool: [db]", true),
        ("max_tasks: 120, max_wiat: 1", false),
        ("max_tasks: 120, max_wiat: 1, pool: null", false),
    ] {
        let document = format!("services: [{{cluster: c, service: b, queue: b, {keys}}}]");
        assert_eq!(is_stopped_by(&document), expected, "{keys}");
    }
    assert!(is_stopped_by(
        "services: [{cluster: c, service: b, pool: db"
    ));
    assert!(!is_stopped_by(
        "# pool: db\nservices: [{cluster: c, service: mongodb-sync, queue: db"
    ));
}

/// Returns the hosts of the brokers that the services got, and the problems.
fn brokers_of(documents: &[(&str, String)]) -> (Vec<String>, String) {
    let document = |(name, text): &(&str, String)| Document {
        author: Author::Deployer,
        name: (*name).into(),
        text: text.clone(),
    };
    let config = Config::load(&Vec::from_iter(documents.iter().map(document)));
    let host = |service: &ServiceConfig| {
        Some(
            service
                .source()
                .server()?
                .url
                .as_ref()?
                .host_str()?
                .to_owned(),
        )
    };
    (
        config.services.iter().filter_map(host).collect(),
        format!("{:?}", config.problems),
    )
}

#[test]
fn a_service_gets_the_broker_that_its_owner_meant_or_none() {
    let broker =
        |host: &str| format!("brokers: [{{broker: jobs, kind: sidekiq, url: 'redis://{host}'}}]\n");
    let user = |name: &str| {
        format!(
            "services: [{{cluster: c, service: {name}, broker: jobs, queue: default, max_tasks: 9}}]\n"
        )
    };
    let team = |name: &str| broker(name) + &user(name);

    assert_eq!(
        brokers_of(&[("/a", team("a")), ("/b", team("b"))]),
        (vec!["a".into(), "b".into()], "[]".into())
    );
    assert_eq!(
        brokers_of(&[("/both", team("a") + "---\n" + &team("b"))]).0,
        ["a", "b"]
    );
    assert_eq!(
        brokers_of(&[
            ("/a", broker("a")),
            ("/copy", broker("a")),
            ("/c", user("c"))
        ])
        .0,
        ["a"]
    );
    let by_terraform = [
        ("/h/brokers/jobs", broker("platform")),
        ("/h/services/mail", user("mail")),
        ("/h/teams/b/brokers/jobs", broker("b")),
        ("/h/teams/b/services/b", user("b")),
    ];
    assert_eq!(brokers_of(&by_terraform).0, ["platform", "b"]);

    assert_eq!(
        brokers_of(&[
            ("/a", team("a")),
            ("/b", broker("b").replace("jobs", "Jobs") + &user("b"))
        ])
        .0,
        ["a"]
    );
    let (hosts, problems) =
        brokers_of(&[("/a", team("a")), ("/b", broker("b")), ("/c", user("c"))]);
    assert!(
        hosts == ["a"] && problems.contains("/a and /b each have a broker jobs"),
        "{problems}"
    );
    for faulty in [
        broker("b").replace("url", "uri"),
        broker("b").replace("broker:", "name:"),
        broker("b").replace("]", ""),
    ] {
        assert_eq!(
            brokers_of(&[("/a", team("a")), ("/b", faulty.clone()), ("/c", user("c"))]).0,
            ["a"],
            "{faulty}"
        );
        assert_eq!(
            brokers_of(&[("/a", team("a")), ("/b", faulty + &user("b"))]).0,
            ["a"]
        );
    }
}

#[test]
fn only_the_brokers_folder_of_a_deployment_is_the_deployers() {
    for (path, name, author) in [
        ("/h", "/h/brokers/jobs", Author::Deployer),
        ("h/", "/h/brokers/jobs", Author::Deployer),
        ("/h", "/h/payments", Author::Team),
        ("/h", "/h/brokers-of-mine/jobs", Author::Team),
        ("/h", "/h/teams/a/brokers/jobs", Author::Team),
        ("/h/teams/a", "/h/teams/a/brokers/jobs", Author::Team),
    ] {
        assert_eq!(Author::of_parameter(path, name), author, "{name}");
    }
}

#[test]
fn a_secrets_region_cannot_name_another_host() {
    for (region, is_sound) in [
        ("us-east-1", true),
        ("us-gov-west-1", true),
        ("eusc-de-east-1", true),
        ("other.example/", false),
        ("other.example/us-east-1", false),
        ("s3-us-west-2", false),
        ("", false),
    ] {
        let arn = format!("arn:aws:secretsmanager:{region}:123456789012:secret:jobs");
        let config = load(&format!(
            "brokers: [{{broker: b, kind: sidekiq, secret: '{arn}'}}]"
        ));
        assert_eq!(config.problems.is_empty(), is_sound, "{region}");
    }
}

#[test]
fn an_entry_that_is_repeated_in_parts_or_in_files_of_one_name_is_loaded_once() {
    let part = "pools: [{pool: db, max_tasks: 9}]\ngroups: [{group: g, hook: h, grace: 1m}]\n\
                services: [{cluster: c, service: a, queue: a, max_tasks: 1}]\n";
    let file = Document {
        name: "test.yaml".into(),
        text: part.into(),
        author: Author::Deployer,
    };
    for copies in 2..=5 {
        let in_parts = load(&vec![part; copies].join("---\n"));
        let last = in_parts.problems.last().unwrap();
        assert_eq!(
            last.place,
            format!("test.yaml, part {copies}, groups[0] (g)")
        );
        for config in [in_parts, Config::load(&vec![file.clone(); copies])] {
            assert_eq!((config.services.len(), config.groups.len()), (1, 1));
            assert_eq!(config.problems.len(), 3 * (copies - 1));
        }
    }
}

#[test]
fn nesting_past_the_limit_is_reported_as_that() {
    for depth in [17, 100, 300, 1500] {
        let indented = (0..depth).map(|level| format!("{}a:\n", " ".repeat(level)));
        for text in [
            format!("services: {}{}", "[".repeat(depth), "]".repeat(depth)),
            format!("services: {}1{}", "{a: ".repeat(depth), "}".repeat(depth)),
            format!("services:\n{}a", "- ".repeat(depth)),
            indented.collect(),
        ] {
            let message = load(&text).problems.remove(0).message;
            assert!(
                message.contains("limit of 16 levels"),
                "{depth} of {text:.20}: {message}"
            );
        }
    }
}
