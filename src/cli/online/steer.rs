//! `headroom pin`, `cap`, `pause` and `resume`. Each sets or removes a tag that the scaler heeds.

use anyhow::{anyhow, bail, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;

use crate::aws::Aws;
use crate::cli::access::{Access, choose};
use crate::cli::output::{Output, progress};
use crate::cli::values;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::{Config, ServiceConfig};
use crate::control::Override;
use crate::failure::Answer;
use crate::formats::tags::{CAP, NOTE, Overrides, PAUSED, PIN, count_text, note_text};
use crate::scaler::{Mode, Target};
use crate::units::Seconds;

const TERRAFORM: &str = "It is a tag, which `terraform apply` removes unless the AWS provider lists it under ignore_tags.";

#[derive(clap::Args)]
pub struct Chosen {
    /// The service or group: NAME, or CLUSTER/NAME
    #[arg(required_unless_present = "all")]
    service: Option<String>,
    /// Every service of the configuration
    #[arg(long, conflicts_with = "service")]
    all: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct CountArgs {
    /// The service or group: NAME, or CLUSTER/NAME
    service: String,
    /// The number of tasks
    #[arg(long, value_parser = values::tasks)]
    tasks: u32,
    /// For how long, up to 30d
    #[arg(long = "for", value_name = "DURATION", value_parser = values::override_length)]
    length: Seconds,
    /// Why; `status` shows it, with your name
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The scaler's metric namespace
    #[arg(long, default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct PinArgs {
    /// Go above max_tasks
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    count: CountArgs,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    /// For how long, up to 30d [default: until it is resumed]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::override_length)]
    length: Option<Seconds>,
    /// Why; `status` shows it, with your name
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    chosen: Chosen,
}

fn after(length: Seconds) -> anyhow::Result<Timestamp> {
    Ok(Timestamp::from_second(
        Timestamp::now().as_second() + length.0 as i64,
    )?)
}

/// Who is asking, and why, as a tag's value.
async fn note(aws: &Aws, reason: Option<&str>) -> anyhow::Result<String> {
    let who = aws
        .caller()
        .await
        .ok()
        .or(std::env::var("USER").ok())
        .filter(|name| !name.is_empty());
    let parts: Vec<String> = reason
        .map(String::from)
        .into_iter()
        .chain(who.map(|who| format!("by {who}")))
        .collect();
    note_text(&parts.join(" - ")).map_err(|remedy| anyhow!("--reason: {remedy}"))
}

/// Returns a sentence if only the note could not be stored.
async fn store(
    aws: &Aws,
    service: &ServiceConfig,
    (key, value): (&str, &str),
    note: &str,
) -> Answer<Option<String>> {
    aws.tag(service, key, Some(value)).await?;
    let noted = aws.tag(service, &format!("{key}{NOTE}"), Some(note)).await;
    Ok(noted
        .err()
        .map(|failure| format!("Your name and reason were not stored: {failure}.")))
}

pub async fn pin(PinArgs { force, count }: PinArgs) -> anyhow::Result<Output> {
    let (config, tasks) = (count.access.config().await?, count.tasks);
    let service = choose(&config, Some(&count.service))?;
    let (id, max) = (&service.address, service.whole_bounds().max);
    ensure!(
        tasks <= max || force,
        "{tasks} is above the max_tasks of {id}, {max}; pass --force to run that many all the same"
    );
    if let Some(pool) = service.pool.as_ref().filter(|pool| tasks > pool.max_tasks) {
        bail!(
            "pool {} allows {} tasks in all, and that always holds",
            pool.name,
            pool.max_tasks
        );
    }
    set_count(&config, service, PIN, &count).await
}

pub async fn cap(count: CountArgs) -> anyhow::Result<Output> {
    let config = count.access.config().await?;
    set_count(&config, choose(&config, Some(&count.service))?, CAP, &count).await
}

async fn set_count(
    config: &Config,
    service: &ServiceConfig,
    key: &str,
    args: &CountArgs,
) -> anyhow::Result<Output> {
    let (id, tasks, until, now) = (
        &service.address,
        args.tasks,
        after(args.length)?,
        Timestamp::now().as_second(),
    );
    ensure!(
        !service.dry_run && !service.rules.paused,
        "headroom does not set the count of {id}, which is paused or a dry run in its configuration"
    );
    let (aws, max, is_pin) = (
        args.access.connect().await?,
        service.whole_bounds().max,
        key == PIN,
    );
    let _working = progress("Setting the count", None);
    let described = aws.describe(&[&service.address], now).await.remove(0)?;
    ensure!(
        !Overrides::read(&described.tags, max, now).paused,
        "{id} is paused; run `headroom resume {id}` first"
    );
    if let Some(sizes) = described.sizes.filter(|sizes| {
        if is_pin {
            tasks > sizes.max
        } else {
            tasks < sizes.min
        }
    }) {
        bail!(
            "the group's own sizes, {} to {}, do not allow {tasks}; change them first",
            sizes.min,
            sizes.max
        );
    }
    let value = count_text(Override { tasks, until }, is_pin && tasks > max);
    let unnoted = store(
        &aws,
        service,
        (key, &value),
        &note(&aws, args.reason.as_deref()).await?,
    )
    .await?;

    // The scaler's own decision, for which a pool's other members must be read too.
    let members = config.services.iter().filter(|other| {
        other.address == *id || (other.pool.is_some() && other.pool == service.pool)
    });
    let records = Process::new(&args.namespace, Mode::ReadOnly)
        .tick(&aws, &Vec::from_iter(members.cloned()), now)
        .await;
    let record = records
        .into_iter()
        .find(|record| record.cluster == id.scope() && record.service == id.name())
        .unwrap_or_default();
    let before = record
        .situation
        .iter()
        .flat_map(|situation| &situation.inputs)
        .flat_map(|inputs| &inputs.targets);
    let counts = record.decision.iter().flat_map(|decision| &decision.counts);
    let (mut desired, mut unset) = (0, record.decision.is_none().then(|| record.why()));
    for ((target, from), &to) in service
        .targets()
        .zip(before.map(|target| target.tasks.desired))
        .zip(counts)
    {
        let moves = if is_pin { to > from } else { to < from };
        match if moves {
            aws.set_desired(target, from, to).await.map(|()| to)
        } else {
            Ok(from)
        } {
            Ok(count) => desired += count,
            Err(failure) => (desired, unset) = (desired + from, Some(failure.message)),
        }
    }

    let (name, what) = if is_pin {
        ("pin", format!("pinned at {tasks} tasks or more"))
    } else {
        ("cap", format!("capped at {tasks} tasks"))
    };
    let outcome = match unset {
        Some(why) => format!(
            "The {name} is stored, and the scaler applies it on its next tick. This command could not do so at once: {why}."
        ),
        None if is_pin && desired < tasks => {
            format!(
                "Its desired count is {desired}, and a limit allows no more for now. {}",
                record.why()
            )
        }
        None => format!("Its desired count is {desired}."),
    };
    let lines = [format!("{id} is {what} until {until}. {outcome}")]
        .into_iter()
        .chain(unnoted)
        .chain([TERRAFORM.into()]);
    Output::new(
        Vec::from_iter(lines).join("\n"),
        json!({ "service": id.to_string(), name: Override { tasks, until }, "desired": desired }),
    )
}

impl Chosen {
    /// Does something to each service, and reports on all. One that fails costs no other.
    async fn each(
        &self,
        change: impl AsyncFn(&ServiceConfig) -> Answer<(String, serde_json::Value)>,
    ) -> anyhow::Result<Output> {
        let config = self.access.config().await?;
        if !self.all {
            let (text, json) = change(choose(&config, self.service.as_deref())?).await?;
            return Output::new(text, json);
        }
        let bar = progress("Tagging", Some(config.services.len() as u64));
        let answers = join_all(
            config
                .services
                .iter()
                .map(async |service| change(service).await.inspect(|_| bar.inc(1))),
        )
        .await;
        let problems = config.problems.iter().map(ToString::to_string);
        let failures: Vec<String> = answers
            .iter()
            .filter_map(|answer| Some(answer.as_ref().err()?.to_string()))
            .chain(problems)
            .collect();
        let (lines, services): (Vec<_>, Vec<_>) = answers.into_iter().flatten().unzip();
        Ok(
            Output::new(lines.join("\n"), json!({ "services": services }))?
                .failing_with((!failures.is_empty()).then(|| failures.join("\n"))),
        )
    }
}

pub async fn pause(
    PauseArgs {
        length,
        reason,
        chosen,
    }: PauseArgs,
) -> anyhow::Result<Output> {
    let (aws, until) = (
        chosen.access.connect().await?,
        length.map(after).transpose()?,
    );
    let (value, note) = (
        until.map_or("true".into(), |until| until.to_string()),
        note(&aws, reason.as_deref()).await?,
    );
    let pause = async |service: &ServiceConfig| {
        let unnoted = store(&aws, service, (PAUSED, &value), &note)
            .await?
            .map_or(String::new(), |sentence| format!(" {sentence}"));
        let end = until.map_or("you resume it".into(), |until| until.to_string());
        let text = format!(
            "{} is paused, and its count stays as it is until {end}.{unnoted}",
            service.address
        );
        Ok((
            text,
            json!({ "service": service.address.to_string(), "paused": true, "until": until }),
        ))
    };
    let output = chosen.each(pause).await?;
    Ok(Output {
        text: format!("{}\n{TERRAFORM}", output.text),
        ..output
    })
}

pub async fn resume(chosen: Chosen) -> anyhow::Result<Output> {
    let aws = chosen.access.connect().await?;
    let resume = async |service: &ServiceConfig| {
        let tags = aws
            .describe(&[&service.address], Timestamp::now().as_second())
            .await
            .remove(0)?
            .tags;
        for (key, _) in tags
            .iter()
            .filter(|(key, _)| [PAUSED, PIN, CAP].contains(&key.trim_end_matches(NOTE)))
        {
            aws.tag(service, key, None).await?;
        }
        let state = match service.rules.paused {
            true => "has no override, but its configuration still pauses it",
            false => "is scaled as usual from the next tick",
        };
        Ok((
            format!("{} {state}.", service.address),
            json!({ "service": service.address.to_string(), "paused": service.rules.paused }),
        ))
    };
    chosen.each(resume).await
}
