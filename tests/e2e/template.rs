//! The template against the code: permissions, metrics and variables.

use std::collections::BTreeSet;
use std::process::Command;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::account::{Account, Group, Host, Instance, Queue, Task};
use crate::support::lambda::{DRAINER, Function, Invocation, SCALER};
use crate::support::template::resources;
use crate::support::{project_file, read};

const CONFIG: &str = "
services:
- {cluster: prod, service: busy, queue: busy, max_tasks: 99}
- {cluster: prod, service: calm, queue: calm, max_tasks: 99, policy: backlog, backlog_per_task: 9}
- {cluster: prod, service: dry, queue: dry, max_tasks: 99, dry_run: true}
groups:
- {group: hosts, hook: drain, ecs_cluster: prod, process: app}";

/// Runs a function, for three minutes, in an account that makes it use every call that it has.
fn exercise(binary: &str) -> (Account, Invocation) {
    let account = Account::new();
    ["busy", "calm", "dry"].iter().for_each(|name| account.add_worker(name, 5, 500));
    let mut state = account.state();
    state.parameters.insert("/headroom/all".into(), CONFIG.into());
    state.metrics.steady_traffic("busy", 7200, 60.0, 5.0);
    state.queues.insert("calm".into(), Queue { visible: 0, in_flight: 1 });
    let task = |service: &str| Task { service: Some(service.into()), ends_at: f64::MAX, ..Task::default() };
    state.tasks.extend([task("busy"), task("calm"), Task { instance: "i-1".into(), ..Task::default() }]);
    let instances = [("i-1".into(), Instance::new("Warmed:Terminating:Wait", state.now()))].into();
    state.groups.insert("hosts".into(), Group::new("drain", 3600.0, instances));
    state.container_instances.insert("i-1".into(), false);
    state.hosts.insert("i-1".into(), Host::Says("idle", 0.0));
    drop(state);
    let minute = |_| {
        (
            account.pass(60.0),
            Function::start(binary, &account.url, &[("HEADROOM_CONFIG_PATH", "/headroom")]).scheduled(),
        )
            .1
    };
    let last = (0..3).map(minute).collect::<Vec<_>>().pop().unwrap();
    (account, last)
}

fn actions_in(policy: &Value) -> BTreeSet<String> {
    match policy {
        Value::Object(fields) if fields.contains_key("Action") => {
            serde_json::from_value(fields["Action"].clone()).unwrap()
        }
        Value::Object(fields) => fields.values().flat_map(actions_in).collect(),
        Value::Array(items) => items.iter().flat_map(actions_in).collect(),
        _ => BTreeSet::new(),
    }
}

fn role(name: &str) -> BTreeSet<String> {
    actions_in(&resources()[name]["Properties"]["Policies"])
}

/// Lambda itself, and not our code, writes the log.
fn without_logging(mut actions: BTreeSet<String>) -> BTreeSet<String> {
    assert!(actions.remove("logs:CreateLogStream") && actions.remove("logs:PutLogEvents"));
    actions
}

fn command_line_policy() -> BTreeSet<String> {
    let page = read("docs/permissions.md");
    actions_in(&serde_json::from_str(page.split("```json").nth(1).unwrap().split("```").next().unwrap()).unwrap())
}

#[test]
fn each_role_allows_what_its_function_calls_and_nothing_else() {
    assert_eq!(exercise(SCALER).0.actions(), without_logging(role("ScalerRole")));
    assert_eq!(exercise(DRAINER).0.actions(), without_logging(role("DrainerRole")));
}

/// This also finds a call that no test has reached.
#[test]
fn each_operation_in_the_source_is_in_a_role_and_each_read_in_the_command_lines_policy() {
    let call = Regex::new(r"\b(sqs|ecs|cloudwatch|autoscaling|ssm|logs|scaling)\s*\.(\w+)\(\)").unwrap();
    let (mut of_functions, mut all) = (BTreeSet::new(), BTreeSet::new());
    for file in std::fs::read_dir(project_file("src/aws")).unwrap().map(|entry| entry.unwrap().path()) {
        for found in call.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let service = if &found[1] == "scaling" { "application-autoscaling" } else { &found[1] };
            let operation: String = found[2].split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
            all.insert(format!("{service}:{operation}"));
            of_functions.extend(
                (!["account.rs", "own_host.rs"].iter().any(|name| file.ends_with(name)))
                    .then(|| format!("{service}:{operation}")),
            );
        }
    }
    assert_eq!(of_functions, without_logging(&role("ScalerRole") | &role("DrainerRole")));
    all.retain(|action| {
        crate::support::account::only_reads(action) && action != "autoscaling:DescribeAutoScalingInstances"
    });
    assert_eq!(all, command_line_policy());
}

#[test]
#[ignore = "needs cfn-lint"]
fn every_action_is_on_awss_own_list() {
    let module =
        Command::new("python3").args(["-c", "import cfnlint; print(cfnlint.__path__[0], end='')"]).output().unwrap();
    let path = format!("{}/data/AdditionalSpecs/Policies.json", String::from_utf8(module.stdout).unwrap());
    let known: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let exists = |action: &str| {
        action
            .split_once(':')
            .is_some_and(|(service, name)| known[service]["Actions"].get(name.to_lowercase()).is_some())
    };
    assert!(!exists("ecs:SetDesiredCount"));
    for action in [role("ScalerRole"), role("DrainerRole"), command_line_policy()].into_iter().flatten() {
        assert!(exists(&action), "{action}");
    }
}

/// A metric's name and its dimensions: names in order, and for a function's own metric the value.
fn metrics_written() -> BTreeSet<String> {
    let mut written = BTreeSet::new();
    for (account, last) in [exercise(SCALER), exercise(DRAINER)] {
        for datum in
            account.inputs("cloudwatch:PutMetricData").iter().flat_map(|input| input["MetricData"].as_array().unwrap())
        {
            let names: BTreeSet<&str> =
                datum["Dimensions"].as_array().unwrap().iter().map(|one| one["Name"].as_str().unwrap()).collect();
            written.insert(format!("{} {}", datum["MetricName"].as_str().unwrap(), Vec::from_iter(names).join(",")));
        }
        let line = last.log.iter().find(|line| line["_aws"].is_object()).unwrap();
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        assert_eq!((&directive["Namespace"], &directive["Dimensions"][0][0]), (&"Headroom".into(), &"Function".into()));
        let names = directive["Metrics"].as_array().unwrap().iter().map(|metric| metric["Name"].as_str().unwrap());
        written.extend(names.map(|name| format!("{name} Function={}", line["Function"].as_str().unwrap())));
    }
    written
}

#[test]
fn every_metric_of_the_dashboard_and_the_alarms_is_one_that_the_code_writes() {
    let (resources, text) = (resources(), |value: &Value| value.as_str().unwrap().to_owned());
    let alarms =
        resources.as_object().unwrap().values().filter(|resource| resource["Type"] == "AWS::CloudWatch::Alarm");
    let alarmed = alarms.map(|alarm| &alarm["Properties"]).map(|alarm| {
        let dimension = &alarm["Dimensions"][0];
        format!("{} {}={}", text(&alarm["MetricName"]), text(&dimension["Name"]), text(&dimension["Value"]))
    });
    let dashboard: Value = serde_json::from_str(&text(&resources["Dashboard"]["Properties"]["DashboardBody"])).unwrap();
    let search = Regex::new(r#"^SEARCH\('\{"\$\{Namespace\}",([\w,]+)\} MetricName="(\w+)"'"#).unwrap();
    let lines = dashboard["widgets"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|widget| widget["properties"]["metrics"].as_array().unwrap());
    let shown = lines.map(|line| match line[0]["expression"].as_str() {
        Some(expression) => search.captures(expression).map(|found| format!("{} {}", &found[2], &found[1])).unwrap(),
        None => format!("{} {}={}", text(&line[1]), text(&line[2]), text(&line[3])),
    });
    let named: BTreeSet<String> = alarmed.chain(shown).collect();
    assert!(named.contains("WaitVsPromise Cluster,Service") && named.contains("PromisesAtRisk Function=scaler"));
    assert_eq!(&named - &metrics_written(), BTreeSet::new());
}
