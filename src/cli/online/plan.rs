//! `headroom plan`: one tick of the scaler and one pass of the drainer that change nothing. `status` runs them too.

use futures::future::{join, join_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::calendar;
use crate::aws::DEFAULT_PROBE_DOCUMENT;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress, table};
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::Config;
use crate::drainer::{self, Drainer, InstanceRecord, Verdict};
use crate::formats::Record;
use crate::scaler::Mode;

#[derive(clap::Args)]
#[group(id = "plan")]
pub struct Args {
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    pub namespace: String,
    /// The stack's SSM document; hosts are not asked, but their last answers are read
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    probe_document: String,
    #[command(flatten)]
    pub access: Access,
}

/// What the scaler and the drainer would do now.
pub struct Rehearsal {
    pub now: i64,
    pub services: Vec<Record>,
    instances: Vec<InstanceRecord>,
    /// The groups' warnings, each with its group's name.
    pub warnings: Vec<String>,
    /// The errors of the configuration and the groups. Each names its subject.
    pub errors: Vec<String>,
    /// True if there are groups, all could be read, and none holds an instance.
    no_instance_waits: bool,
}

impl Rehearsal {
    /// Connects to AWS, and runs a tick and a pass that only read.
    pub async fn of(config: &Config, args: &Args) -> anyhow::Result<Self> {
        let mut aws = args.access.connect().await?;
        aws.probe_document = args.probe_document.clone();
        let _reading = progress("Reading the account", None);
        let now = Timestamp::now().as_second();
        let mut scaler = Process::new(&args.namespace, Mode::ReadOnly);
        let drainer = Drainer::default();
        let passes = config
            .groups
            .iter()
            .map(|group| drainer.pass(&aws, &aws, group, None, drainer::Access::ReadOnly, now));
        let (services, groups) =
            join(scaler.tick(&aws, &config.services, now), join_all(passes)).await;

        let mut warnings = Vec::new();
        let mut errors: Vec<String> = config.problems.iter().map(ToString::to_string).collect();
        for group in &groups {
            warnings.extend(
                group
                    .warnings
                    .iter()
                    .map(|warning| format!("{}: {warning}", group.group)),
            );
            errors.extend(
                group
                    .errors
                    .iter()
                    .map(|error| format!("{}: {error}", group.group)),
            );
        }
        let no_instance_waits = !groups.is_empty()
            && groups
                .iter()
                .all(|group| group.errors.is_empty() && group.instances.is_empty());
        let instances = groups
            .into_iter()
            .flat_map(|group| group.instances)
            .collect();
        Ok(Self {
            now,
            services,
            instances,
            warnings,
            errors,
            no_instance_waits,
        })
    }

    /// Adds the instances, the warnings and the errors to a command's own text and JSON.
    pub fn present(&self, mut parts: Vec<String>, mut json: Value) -> anyhow::Result<Output> {
        let mut warnings = self.service_messages(|record| &record.warnings);
        warnings.extend_from_slice(&self.warnings);
        let mut errors = self.service_messages(|record| &record.errors);
        errors.extend_from_slice(&self.errors);
        if !self.instances.is_empty() {
            parts.push(table(
                &["group", "instance", ">waited", "would", "reason"],
                self.instances.iter().map(instance_row),
            ));
        }
        if self.no_instance_waits {
            parts.push("No instance is waiting.\n".into());
        }
        parts.push(
            warnings
                .iter()
                .map(|warning| format!("warning: {warning}\n"))
                .collect(),
        );
        parts.retain(|part| !part.is_empty());
        json["instances"] = json!(self.instances);
        json["warnings"] = json!(warnings);
        json["errors"] = json!(errors);
        let failure = (!errors.is_empty()).then(|| errors.join("\n"));
        Ok(Output::new(parts.join("\n"), json)?.failing_with(failure))
    }

    /// Returns one kind of message from every service's record, each with its service's name before it.
    fn service_messages(&self, messages_of: fn(&Record) -> &Vec<String>) -> Vec<String> {
        let mut messages = Vec::new();
        for record in &self.services {
            for text in messages_of(record) {
                messages.push(format!("{}/{}: {text}", record.cluster, record.service));
            }
        }
        messages
    }
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let config = args.access.config().await?;
    let rehearsal = Rehearsal::of(&config, &args).await?;
    let mut openings = Vec::new();
    for service in &config.services {
        for opening in calendar::openings(service, rehearsal.now) {
            openings.push(format!("{}: {opening}", service.address));
        }
    }
    let services = &rehearsal.services;
    let mut parts = Vec::new();
    if !services.is_empty() {
        let headings = ["service", ">current", ">wanted", "reason"];
        parts.push(table(&headings, services.iter().map(service_row)));
    }
    parts.push(openings.iter().map(|line| format!("{line}\n")).collect());
    rehearsal.present(
        parts,
        json!({ "services": services, "schedules": openings }),
    )
}

fn service_row(record: &Record) -> Vec<String> {
    let (current, wanted) = match record.counts() {
        Some((current, wanted)) => (current.to_string(), wanted.to_string()),
        None => ("-".into(), "-".into()),
    };
    let mode = if record.dry_run { " (dry run)" } else { "" };
    vec![
        format!("{}/{}{mode}", record.cluster, record.service),
        current,
        wanted,
        record.why(),
    ]
}

fn instance_row(record: &InstanceRecord) -> Vec<String> {
    let step = if matches!(record.verdict, Some(Verdict::Idle | Verdict::Deadline)) {
        "complete"
    } else {
        "heartbeat"
    };
    let waited = record
        .waited
        .map_or("-".into(), |waited| waited.to_string());
    vec![
        record.group.clone(),
        record.instance.clone(),
        waited,
        step.into(),
        record.why(),
    ]
}
