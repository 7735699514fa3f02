//! `headroom plan`: one tick and one sweep that change nothing. `status` shows the same from another side.

use futures::future::{join, join_all};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::calendar;
use crate::aws::{Aws, DEFAULT_PROBE_DOCUMENT};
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

pub struct Rehearsal {
    pub aws: Aws,
    pub now: i64,
    pub services: Vec<Record>,
    instances: Vec<InstanceRecord>,
    /// Of the configuration and the groups. Each names its subject.
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    no_instance_waits: bool,
}

impl Rehearsal {
    pub async fn of(config: &Config, args: &Args) -> anyhow::Result<Self> {
        let mut aws = args.access.connect().await?;
        aws.probe_document = args.probe_document.clone();
        let _reading = progress("Reading the account", None);
        let (now, mut scaler, drainer) = (
            Timestamp::now().as_second(),
            Process::new(&args.namespace, Mode::ReadOnly),
            Drainer::default(),
        );
        let passes = config
            .groups
            .iter()
            .map(|group| drainer.pass((&aws, &aws), group, None, drainer::Access::ReadOnly, now));
        let (services, groups) =
            join(scaler.tick(&aws, &config.services, now), join_all(passes)).await;

        let (mut warnings, mut errors) = (
            Vec::new(),
            Vec::from_iter(config.problems.iter().map(ToString::to_string)),
        );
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
            aws,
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
        let named = |of: fn(&Record) -> &Vec<String>, others: &[String]| -> Vec<String> {
            let own = self.services.iter().flat_map(|record| {
                of(record)
                    .iter()
                    .map(|text| format!("{}/{}: {text}", record.cluster, record.service))
            });
            own.chain(others.iter().cloned()).collect()
        };
        let (warnings, errors) = (
            named(|record| &record.warnings, &self.warnings),
            named(|record| &record.errors, &self.errors),
        );
        if !self.instances.is_empty() {
            parts.push(table(
                &["group", "instance", ">waited", "would", "reason"],
                self.instances.iter().map(instance_row),
            ));
        }
        parts.extend(
            self.no_instance_waits
                .then(|| "No instance is waiting.\n".into()),
        );
        parts.push(
            warnings
                .iter()
                .map(|warning| format!("warning: {warning}\n"))
                .collect(),
        );
        parts.retain(|part| !part.is_empty());
        (json["instances"], json["warnings"], json["errors"]) =
            (json!(self.instances), json!(warnings), json!(errors));
        Ok(Output::new(parts.join("\n"), json)?
            .failing_with((!errors.is_empty()).then(|| errors.join("\n"))))
    }
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let config = args.access.config().await?;
    let rehearsal = Rehearsal::of(&config, &args).await?;
    let openings = config.services.iter().flat_map(|service| {
        calendar::openings(service, rehearsal.now)
            .into_iter()
            .map(|next| format!("{}: {next}", service.address))
    });
    let (openings, services): (Vec<String>, _) = (openings.collect(), &rehearsal.services);
    let rows = (!services.is_empty()).then(|| {
        table(
            &["service", ">current", ">wanted", "reason"],
            services.iter().map(service_row),
        )
    });
    let parts = vec![
        rows.unwrap_or_default(),
        openings.iter().map(|line| format!("{line}\n")).collect(),
    ];
    rehearsal.present(
        parts,
        json!({ "services": services, "schedules": openings }),
    )
}

fn service_row(record: &Record) -> Vec<String> {
    let (current, wanted) = record
        .counts()
        .map_or(("-".into(), "-".into()), |(current, wanted)| {
            (current.to_string(), wanted.to_string())
        });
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
