//! `headroom plan` and `headroom status`: two views of one tick and one sweep that change nothing.

use futures::future::{join, join_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::calendar;
use crate::aws::DEFAULT_PROBE_DOCUMENT;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress, table};
use crate::control::Reason;
use crate::drainer::{self, Drainer, InstanceRecord, Verdict};
use crate::scaler::{DEFAULT_NAMESPACE, Mode, Record, Scaler};

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Plan,
    Status,
}

#[derive(clap::Args)]
pub struct Args {
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// The stack's SSM document; hosts are not asked, but their last answers are read
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    probe_document: String,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args, view: View) -> anyhow::Result<Output> {
    let config = args.access.config().await?;
    let mut aws = args.access.connect().await?;
    aws.probe_document = args.probe_document;
    let _reading = progress("Reading the account", None);
    let now = Timestamp::now().as_second();
    let mut scaler = Scaler::new(args.namespace, Mode::ReadOnly);
    let drainer = Drainer::default();
    let passes =
        config.groups.iter().map(|group| drainer.pass((&aws, &aws), group, None, drainer::Access::ReadOnly, now));
    let (services, groups) = join(scaler.tick(&aws, &config.services, now), join_all(passes)).await;
    let instances: Vec<&InstanceRecord> = groups.iter().flat_map(|group| &group.instances).collect();

    let mut errors: Vec<String> = config.problems.iter().map(ToString::to_string).collect();
    errors.extend(
        services.iter().flat_map(|record| record.errors.iter().map(|error| format!("{}: {error}", record.service))),
    );
    errors.extend(groups.iter().flat_map(|group| group.errors.iter().map(|error| format!("{}: {error}", group.group))));
    let warnings: Vec<&String> = services
        .iter()
        .flat_map(|record| &record.warnings)
        .chain(groups.iter().flat_map(|group| &group.warnings))
        .collect();

    let mut parts = Vec::new();
    if !services.is_empty() {
        parts.push(match view {
            View::Plan => table(&["service", ">current", ">wanted", "reason"], services.iter().map(service_row)),
            View::Status => table(
                &["service", ">tasks", ">waiting", "promise", "override", "reason"],
                services.iter().map(status_row),
            ),
        });
    }
    if !instances.is_empty() {
        parts.push(table(
            &["group", "instance", ">waited", "would", "reason"],
            instances.iter().map(|record| instance_row(record)),
        ));
    } else if !groups.is_empty() && groups.iter().all(|group| group.errors.is_empty()) {
        parts.push("No instance is waiting.\n".into());
    }
    let planned = config.services.iter().filter(|_| view == View::Plan);
    let openings: Vec<String> = planned
        .flat_map(|service| calendar::openings(service, now).into_iter().map(|next| format!("{}: {next}", service.id)))
        .collect();
    parts.extend((!openings.is_empty()).then(|| openings.join("\n") + "\n"));
    parts.extend(warnings.iter().map(|warning| format!("warning: {warning}\n")));
    let services = if view == View::Plan { json!(services) } else { services.iter().map(status).collect() };
    let json = json!({ "services": services, "schedules": openings, "instances": instances, "warnings": warnings, "errors": errors });
    Ok(Output::new(parts.join("\n"), json)?.failing_with((!errors.is_empty()).then(|| errors.join("\n"))))
}

fn service_row(record: &Record) -> Vec<String> {
    let (current, wanted) =
        record.counts().map_or(("-".into(), "-".into()), |(current, wanted)| (current.to_string(), wanted.to_string()));
    let mode = if record.dry_run { " (dry run)" } else { "" };
    vec![format!("{}/{}{mode}", record.cluster, record.service), current, wanted, record.why()]
}

fn status(record: &Record) -> Value {
    let situation = record.situation.as_ref();
    let paused = record
        .decision
        .iter()
        .flat_map(|decision| &decision.reasons)
        .any(|reason| matches!(reason, Reason::Paused { .. }));
    json!({
        "cluster": record.cluster,
        "service": record.service,
        "desired": situation.map(|situation| situation.tasks.desired),
        "running": situation.map(|situation| situation.tasks.running),
        "waiting": situation.and_then(|situation| situation.depth).map(|depth| depth.visible),
        "promise": situation.and_then(|situation| situation.rules.promise()),
        "late": record.late().next().is_some(),
        "paused": paused,
        "pin": situation.and_then(|situation| situation.claims.pin),
        "dry_run": record.dry_run,
        "reason": record.why(),
    })
}

fn status_row(record: &Record) -> Vec<String> {
    let Some(situation) = &record.situation else {
        return [format!("{}/{}", record.cluster, record.service)]
            .into_iter()
            .chain(["-"; 4].map(String::from))
            .chain([record.why()])
            .collect();
    };
    let late: Vec<String> = record
        .late()
        .map(|late| late.queue.as_ref().map_or("LATE".into(), |queue| format!("{queue} is LATE")))
        .collect();
    let promise = situation.rules.promise().map_or("none".into(), |promise| {
        format!(
            "{}% in {}: {}",
            promise.percentile,
            promise.max_wait,
            if late.is_empty() { "on time".into() } else { late.join(", ") }
        )
    });
    let overrides = [
        (status(record)["paused"] == true).then(|| "paused".into()),
        situation.claims.pin.map(|pin| format!("pinned at {} until {}", pin.tasks, pin.until)),
        record.dry_run.then(|| "dry run".into()),
    ];
    vec![
        format!("{}/{}", record.cluster, record.service),
        format!("{}/{}", situation.tasks.running, situation.tasks.desired),
        situation.depth.map_or("-".into(), |depth| depth.visible.to_string()),
        promise,
        overrides.into_iter().flatten().collect::<Vec<String>>().join(", "),
        record.why(),
    ]
}

fn instance_row(record: &InstanceRecord) -> Vec<String> {
    let step = if matches!(record.verdict, Some(Verdict::Idle | Verdict::Deadline)) { "complete" } else { "heartbeat" };
    let waited = record.waited.map_or("-".into(), |waited| waited.to_string());
    vec![record.group.clone(), record.instance.clone(), waited, step.into(), record.why()]
}
