//! What is deployed, against the code: permissions and metrics. `deploy/checks` evaluates the roles' resources.

use std::collections::BTreeSet;
use std::process::Command;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::account::{Account, Group, Host, Instance, Queue, Task, only_reads};
use crate::support::lambda::{DRAINER, Function, Invocation, SCALER};
use crate::support::{project_file, read};

const CONFIG: &str = "
services:
- {cluster: prod, service: brokered, queue: q, broker: b, max_tasks: 99}
- {cluster: prod, service: secretive, queue: q, broker: c, max_tasks: 99}
- {cluster: prod, service: busy, queue: busy, owner: shop, max_tasks: 6, max_wait: 1s}
- {cluster: prod, service: calm, queue: calm, owner: shop, max_tasks: 99, policy: backlog, backlog_per_task: 9}
- {cluster: prod, service: dry, queue: dry, max_tasks: 99, dry_run: true}
- {cluster: prod, service: gone, queue: gone, owner: shop, max_tasks: 99}
- {group: scaled, queue: renders, max_tasks: 99, policy: backlog, backlog_per_task: 9, scale_in_cooldown: 0,
   scale_in_guard: agent, schedules: {from: 2000-01-01, duration: 1h, min_tasks: 1}}
brokers:
- {broker: b, kind: sidekiq, url: 'redis://127.0.0.1:9', secret: /absent}
- {broker: c, kind: bullmq, secret: 'arn:aws:secretsmanager:us-east-1:123456789012:secret:absent-a1b2c3'}
groups:
- {group: hosts, hook: drain, ecs_cluster: prod, process: app}";

/// Runs a function, for three minutes, in an account that makes it use every call that it has.
fn exercise(binary: &str) -> (Account, Invocation) {
    let account = Account::new();
    ["busy", "calm", "dry", "brokered", "secretive", "ticks"]
        .iter()
        .for_each(|name| account.add_worker(name, 5, 500));
    let mut state = account.state();
    state
        .parameters
        .insert("/headroom/all".into(), CONFIG.into());
    state.metrics.steady_traffic("busy", 7200, 60.0, 5.0);
    state.queues.insert(
        "calm".into(),
        Queue {
            visible: 0,
            in_flight: 1,
        },
    );
    let task = |service: &str| Task {
        service: Some(service.into()),
        ends_at: f64::MAX,
        ..Task::default()
    };
    state.tasks.extend([
        task("busy"),
        task("calm"),
        Task {
            instance: "i-1".into(),
            ..Task::default()
        },
    ]);
    let instances = [(
        "i-1".into(),
        Instance::new("Warmed:Terminating:Wait", state.now()),
    )]
    .into();
    state
        .groups
        .insert("hosts".into(), Group::new("drain", 3600.0, instances));
    let instances = ["i-2", "i-3", "i-4"]
        .map(|id| (id.into(), Instance::new("InService", 0.0)))
        .into();
    state
        .groups
        .insert("scaled".into(), Group::new("drain", 3600.0, instances));
    state.queues.insert(
        "renders".into(),
        Queue {
            visible: 0,
            in_flight: 1,
        },
    );
    state.container_instances.insert("i-1".into(), false);
    state.hosts.insert("i-1".into(), Host::Says("idle", 0.0));
    drop(state);
    let variables = [
        ("HEADROOM_CONFIG_PATH", "/headroom"),
        ("HEADROOM_ALARMS", "true"),
        ("HEADROOM_TICK", "15s"),
        ("HEADROOM_TICK_QUEUE", "http://127.0.0.1/1/ticks"),
    ];
    let minute = |_| {
        account.pass(60.0);
        Function::start(binary, &account.url, &variables).scheduled()
    };
    let last = (0..3).map(minute).collect::<Vec<_>>().pop().unwrap();
    (account, last)
}

const POLICIES: [&str; 6] = [
    "scaler",
    "drainer",
    "agent-run",
    "agent-host",
    "read-only",
    "on-call",
];

fn shared(file: &str) -> Value {
    serde_json::from_str(&read(&format!("deploy/shared/{file}.json"))).unwrap()
}

/// AWS may ask for these on behalf of another call.
const IMPLIED: [&str; 1] = ["ecs:ListTagsForResource"];

/// Without those that Lambda itself uses, or that are implied.
fn actions(policy: &str) -> BTreeSet<String> {
    let is_lambdas = |statement: &&Value| {
        statement["Sid"]
            .as_str()
            .is_some_and(|sid| sid == "Log" || sid.starts_with("Lambda"))
    };
    listed(policy, |statement| !is_lambdas(statement))
        .into_iter()
        .filter(|action| !IMPLIED.contains(&&action[..]))
        .collect()
}

fn listed(policy: &str, is_meant: impl Fn(&&Value) -> bool) -> BTreeSet<String> {
    let policy = shared(&format!("iam/{policy}"));
    let statements = policy["Statement"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_meant);
    statements
        .flat_map(|statement| {
            serde_json::from_value::<Vec<String>>(statement["Action"].clone()).unwrap()
        })
        .collect()
}

#[test]
fn each_role_allows_what_its_function_calls_and_nothing_else() {
    assert_eq!(exercise(SCALER).0.actions(), actions("scaler"));
    assert_eq!(exercise(DRAINER).0.actions(), actions("drainer"));
}

/// Returns the text of a file, or of all files in a folder.
fn text_of(path: &std::path::Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| text_of(&entry.unwrap().path()))
            .collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

/// The operations that these files of `src/aws` call.
fn calls_in(is_meant: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let call = Regex::new(
        r"\b(sqs|ecs|cloudwatch|autoscaling|ssm|secretsmanager|logs|scaling|iam)\s*\.(\w+)\(\)",
    )
    .unwrap();
    let mut calls = BTreeSet::new();
    let files = std::fs::read_dir(project_file("src/aws"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for file in files.filter(|file| is_meant(file.file_stem().unwrap().to_str().unwrap())) {
        for found in call.captures_iter(&text_of(&file)) {
            let service = if &found[1] == "scaling" {
                "application-autoscaling"
            } else {
                &found[1]
            };
            let operation: String = found[2]
                .split('_')
                .map(|word| word[..1].to_uppercase() + &word[1..])
                .collect();
            calls.insert(format!("{service}:{operation}"));
        }
    }
    calls
}

/// This also finds a call that no test has reached.
#[test]
fn each_operation_in_the_source_is_in_the_policy_of_whoever_calls_it() {
    let of_functions =
        calls_in(|file| !["account", "inventory", "own_host", "own_task"].contains(&file));
    assert_eq!(of_functions, &actions("scaler") | &actions("drainer"));
    let (reads, writes): (BTreeSet<_>, BTreeSet<_>) = calls_in(|file| !file.starts_with("own_"))
        .into_iter()
        .partition(|action| only_reads(action));
    // Who may read a broker's password is for its owner to say.
    assert_eq!(
        &reads
            - &[
                "ssm:GetParameter".into(),
                "secretsmanager:GetSecretValue".into()
            ]
            .into(),
        actions("read-only")
    );
    assert!((&writes - &of_functions).is_subset(&actions("on-call")));

    let mut of_task = calls_in(|file| ["own_task", "tasks", "definitions"].contains(&file));
    // The ECS agent makes this call, with the task's role.
    of_task.insert("ecs:UpdateTaskProtection".into());
    assert_eq!(of_task, actions("agent-run"));
    let mut of_host = &actions("drainer") | &calls_in(|file| file == "own_host");
    of_host.retain(|action| action.starts_with("autoscaling:"));
    assert_eq!(of_host, actions("agent-host"));
}

#[test]
#[ignore = "needs cfn-lint"]
fn every_action_is_on_awss_own_list() {
    let module = Command::new("python3")
        .args(["-c", "import cfnlint; print(cfnlint.__path__[0], end='')"])
        .output()
        .unwrap();
    let path = format!(
        "{}/data/AdditionalSpecs/Policies.json",
        String::from_utf8(module.stdout).unwrap()
    );
    let known: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let exists = |action: &str| {
        action.split_once(':').is_some_and(|(service, name)| {
            known[service]["Actions"].get(name.to_lowercase()).is_some()
        })
    };
    assert!(!exists("ecs:SetDesiredCount"));
    for action in POLICIES
        .into_iter()
        .flat_map(|policy| listed(policy, |_| true))
    {
        assert!(exists(&action), "{action}");
    }
}

/// A metric's name and its dimensions: names in order, and for a function's own metric the value.
fn metrics_written() -> BTreeSet<String> {
    let mut written = BTreeSet::new();
    for (account, last) in [exercise(SCALER), exercise(DRAINER)] {
        for datum in account
            .inputs("cloudwatch:PutMetricData")
            .iter()
            .flat_map(|input| input["MetricData"].as_array().unwrap())
        {
            let names: BTreeSet<&str> = datum["Dimensions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["Name"].as_str().unwrap())
                .collect();
            written.insert(format!(
                "{} {}",
                datum["MetricName"].as_str().unwrap(),
                Vec::from_iter(names).join(",")
            ));
        }
        for line in last.log.iter().filter(|line| line["_aws"].is_object()) {
            let directive = &line["_aws"]["CloudWatchMetrics"][0];
            assert_eq!(directive["Namespace"], "Headroom");
            let dimensions = match line["Function"].as_str() {
                Some(function) => format!("Function={function}"),
                None => serde_json::from_value::<Vec<String>>(directive["Dimensions"][0].clone())
                    .unwrap()
                    .join(","),
            };
            let names = directive["Metrics"]
                .as_array()
                .unwrap()
                .iter()
                .map(|metric| metric["Name"].as_str().unwrap());
            written.extend(names.map(|name| format!("{name} {dimensions}")));
        }
    }
    written
}

#[test]
fn every_metric_of_the_dashboard_and_the_alarms_is_one_that_the_code_writes() {
    let (alarms, dashboard) = (shared("alarms"), shared("dashboard"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let query =
        Regex::new(r#"^SELECT MAX\("(\w+)"\) FROM SCHEMA\("\$\{Namespace\}", ([\w", ]+)\)"#)
            .unwrap();
    let alarms = alarms
        .as_object()
        .unwrap()
        .values()
        .flat_map(|alarms| alarms.as_object().unwrap().values());
    let alarmed = alarms.map(|alarm| {
        match (
            alarm["Metrics"][0]["Expression"].as_str(),
            &alarm["Dimensions"][0],
        ) {
            (Some(each), _) => query
                .captures(each)
                .map(|found| format!("{} {}", &found[1], found[2].replace([' ', '"'], "")))
                .unwrap(),
            (None, dimension) => {
                format!(
                    "{} {}={}",
                    text(&alarm["MetricName"]),
                    text(&dimension["Name"]),
                    text(&dimension["Value"])
                )
            }
        }
    });
    let search =
        Regex::new(r#"^SORT\(SEARCH\('\{"\$\{Namespace\}",([\w,]+)\} MetricName="(\w+)"'"#)
            .unwrap();
    let lines = dashboard["widgets"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|widget| widget["type"] == "metric")
        .flat_map(|widget| widget["properties"]["metrics"].as_array().unwrap());
    let shown = lines.map(|line| match line[0]["expression"].as_str() {
        Some(expression) => search
            .captures(expression)
            .map(|found| format!("{} {}", &found[2], &found[1]))
            .unwrap(),
        None if line[2] == "Cluster" => {
            let variables = &dashboard["variables"];
            assert_eq!(line[3], variables[0]["pattern"]);
            assert_eq!(line[5], variables[1]["pattern"]);
            format!("{} Cluster,{}", text(&line[1]), text(&line[4]))
        }
        None => format!("{} {}={}", text(&line[1]), text(&line[2]), text(&line[3])),
    });
    let named: BTreeSet<String> = alarmed.chain(shown).collect();
    assert!(
        named.contains("WaitVsPromise Cluster,Service")
            && named.contains("PromisesAtRisk Function=scaler")
    );
    assert_eq!(&named - &metrics_written(), BTreeSet::new());
}

/// Every text in a JSON value that stands under `key`.
fn texts_under(value: &Value, key: &str) -> Vec<String> {
    match value {
        Value::Object(fields) if fields.contains_key(key) => {
            vec![
                fields[key]
                    .as_str()
                    .unwrap()
                    .replace("${Namespace}", "Headroom")
                    .replace("${Owner}", "shop"),
            ]
        }
        Value::Object(fields) => fields
            .values()
            .flat_map(|field| texts_under(field, key))
            .collect(),
        Value::Array(items) => items
            .iter()
            .flat_map(|item| texts_under(item, key))
            .collect(),
        _ => Vec::new(),
    }
}

/// Nothing that runs here parses these, so each is held to the part of its documented grammar that is in use.
#[test]
fn every_query_and_search_follows_its_grammar_with_each_name_quoted() {
    let (name, names) = (r#""\w+""#, r#""\w+"(, "\w+")*"#);
    let insights = format!(
        r"^SELECT MAX\({name}\) FROM SCHEMA\({names}\)( WHERE {name} = '[\w-]+')? GROUP BY {names} ORDER BY MAX\(\) DESC$"
    );
    let search = format!(
        r"^SORT\(SEARCH\('\{{{name}(,\w+)+\}} MetricName={name}', 'Maximum', 60\), MAX, DESC, 10\)$"
    );
    for (file, key, grammar) in [
        ("alarms", "Expression", insights),
        ("dashboard", "expression", search),
    ] {
        let (texts, grammar) = (
            texts_under(&shared(file), key),
            Regex::new(&grammar).unwrap(),
        );
        assert!(
            texts.len() >= 6
                && !grammar.is_match(
                    &texts[0]
                        .replace("\"Cluster\"", "Cluster")
                        .replace("Name=\"", "Name=")
                )
        );
        texts
            .iter()
            .for_each(|text| assert!(grammar.is_match(text), "{text}"));
    }
}
