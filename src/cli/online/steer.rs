//! `headroom pin`, `pause` and `resume`. Each sets or removes a tag that the scaler heeds.

use anyhow::{bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use crate::aws::Aws;
use crate::cli::access::{Access, choose};
use crate::cli::output::Output;
use crate::cli::values;
use crate::config::{Config, ServiceConfig};
use crate::control::Pin;
use crate::scaler::Cloud;
use crate::scaler::overrides::{Overrides, PAUSED, PIN, pin_text};
use crate::units::Seconds;

#[derive(clap::Args)]
pub struct Named {
    /// The service or group: NAME, or CLUSTER/NAME
    service: String,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct PinArgs {
    /// The fewest tasks to run
    #[arg(long, value_parser = values::tasks)]
    tasks: u32,
    /// For how long, up to 30d
    #[arg(long = "for", value_name = "DURATION", value_parser = values::override_length)]
    length: Seconds,
    /// Go above max_tasks
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    named: Named,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    /// For how long, up to 30d [default: until it is resumed]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::override_length)]
    length: Option<Seconds>,
    #[command(flatten)]
    named: Named,
}

fn after(length: Seconds) -> anyhow::Result<Timestamp> {
    Ok(Timestamp::from_second(Timestamp::now().as_second() + length.0 as i64)?)
}

pub async fn pin(PinArgs { tasks, length, force, named }: PinArgs) -> anyhow::Result<Output> {
    let config = named.access.config().await?;
    let (service, pin, now) =
        (choose(&config, Some(&named.service))?, Pin { tasks, until: after(length)? }, Timestamp::now().as_second());
    let (id, max) = (&service.id, service.whole_bounds().max);
    ensure!(
        tasks <= max || force,
        "{tasks} is above the max_tasks of {id}, {max}; pass --force to run that many all the same"
    );
    ensure!(
        !service.dry_run && !service.rules.paused,
        "headroom does not set the count of {id}, which is paused or a dry run in its configuration"
    );
    if let Some(pool) = service.pool.as_ref().filter(|pool| tasks > pool.max_tasks) {
        bail!("pool {} allows {} tasks in all, and that always holds", pool.name, pool.max_tasks);
    }
    let aws = named.access.connect().await?;
    let described = aws.services(&[service], now).await.remove(0)?;
    ensure!(!Overrides::read(&described.tags, max, now).paused, "{id} is paused; run `headroom resume {id}` first");
    aws.tag(service, PIN, Some(&pin_text(pin, tasks > max))).await?;

    let (current, room) = (described.tasks.desired, room(&aws, &config, service, now).await?);
    let own_limit = described.sizes.map(|sizes| sizes.max).or(service.overflow.as_ref().map(|_| service.bounds.max));
    let desired = tasks.min(current.saturating_add(room)).min(own_limit.unwrap_or(tasks)).max(current);
    if desired > current {
        aws.set_desired(service, current, desired).await?;
    }
    let limited = if desired < tasks { " Its pool or its own size allows no more for now." } else { "" };
    let text = format!(
        "{id} is pinned at {tasks} tasks or more until {}. Its desired count is {desired}.{limited}",
        pin.until
    );
    Output::new(text, json!({ "service": id.to_string(), "pin": pin, "desired": desired }))
}

/// The tasks that the service's pool can still take.
async fn room(aws: &Aws, config: &Config, service: &ServiceConfig, now: i64) -> anyhow::Result<u32> {
    let Some(pool) = &service.pool else { return Ok(u32::MAX) };
    let members: Vec<_> =
        config.services.iter().filter(|other| other.pool == service.pool).flat_map(ServiceConfig::targets).collect();
    let mut room = pool.max_tasks;
    for member in aws.services(&members, now).await {
        room = room.saturating_sub(member.map(|member| member.tasks.desired.max(member.tasks.running))?);
    }
    Ok(room)
}

pub async fn pause(PauseArgs { length, named }: PauseArgs) -> anyhow::Result<Output> {
    let (service, until) = (named.access.service(Some(&named.service)).await?, length.map(after).transpose()?);
    named
        .access
        .connect()
        .await?
        .tag(&service, PAUSED, Some(&until.map_or("true".into(), |until| until.to_string())))
        .await?;
    let text = format!(
        "{} is paused, and its count stays as it is until {}.",
        service.id,
        until.map_or("you resume it".into(), |until| until.to_string())
    );
    Output::new(text, json!({ "service": service.id.to_string(), "paused": true, "until": until }))
}

pub async fn resume(named: Named) -> anyhow::Result<Output> {
    let (service, aws) = (named.access.service(Some(&named.service)).await?, named.access.connect().await?);
    let tags = aws.services(&[&service], Timestamp::now().as_second()).await.remove(0)?.tags;
    for (key, _) in tags.iter().filter(|(key, _)| key == PAUSED || key == PIN) {
        aws.tag(&service, key, None).await?;
    }
    let state = if service.rules.paused {
        "has no override, but its configuration still pauses it"
    } else {
        "is scaled as usual from the next tick"
    };
    Output::new(
        format!("{} {state}.", service.id),
        json!({ "service": service.id.to_string(), "paused": service.rules.paused }),
    )
}
