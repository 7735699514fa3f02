//! `headroom pin` and `cap`. Each stores its tag, and then sets the count without waiting for the scaler.

use anyhow::{bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::subject::Subject;
use super::tagging::{TERRAFORM, after, note, store};
use crate::aws::Aws;
use crate::cli::access::Access;
use crate::cli::online::records::is_about;
use crate::cli::output::{Output, progress};
use crate::cli::values;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::{Config, ServiceConfig};
use crate::control::{Count, Override, Tasks};
use crate::formats::tags::{CAP, Overrides, PIN, count_text};
use crate::scaler::{Mode, Target};
use crate::units::Seconds;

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

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pin,
    Cap,
}

/// A pin or a cap that is being set.
struct Request<'a> {
    kind: Kind,
    args: &'a CountArgs,
    config: &'a Config,
    service: &'a ServiceConfig,
    aws: &'a Aws,
    now: i64,
}

/// The counts that a pin or a cap leads to.
struct Counts {
    /// Each target's desired count now.
    before: Vec<u32>,
    /// Each target's count under the override.
    after: Vec<u32>,
    /// The sentence that says what settled the count.
    why: String,
}

pub async fn pin(PinArgs { force, count }: PinArgs) -> anyhow::Result<Output> {
    let config = count.access.config().await?;
    let subject = Subject::named(&config, &count.service)?;
    let service = &subject.service;
    let tasks = count.tasks;
    let max = service.whole_bounds().max;
    ensure!(
        tasks <= max || force,
        "{tasks} is above the max_tasks of {}, {max}; pass --force to run that many all the same",
        service.address
    );
    if let Some(pool) = service.pool.as_ref().filter(|pool| tasks > pool.max_tasks) {
        bail!(
            "pool {} allows {} in all; pin at no more than that, or raise its max_tasks",
            pool.name,
            Count(pool.max_tasks)
        );
    }
    // The maximum of an invalid entry may be unknown, and the pin must still hold once the entry is corrected.
    let is_forced = force && (tasks > max || subject.problem.is_some());
    set(Kind::Pin, is_forced, &config, &subject, &count).await
}

pub async fn cap(count: CountArgs) -> anyhow::Result<Output> {
    let config = count.access.config().await?;
    let subject = Subject::named(&config, &count.service)?;
    set(Kind::Cap, false, &config, &subject, &count).await
}

async fn set(
    kind: Kind,
    is_forced: bool,
    config: &Config,
    subject: &Subject,
    args: &CountArgs,
) -> anyhow::Result<Output> {
    let service = &subject.service;
    let address = &service.address;
    let tasks = args.tasks;
    let until = after(args.length)?;
    ensure!(
        !service.dry_run,
        "headroom does not set the count of {address}, which is a dry run in its configuration"
    );
    ensure!(
        !service.rules.paused,
        "headroom does not set the count of {address}, which is paused in its configuration"
    );
    let aws = &args.access.connect().await?;
    let _working = progress("Setting the count", None);
    let request = Request {
        kind,
        args,
        config,
        service,
        aws,
        now: Timestamp::now().as_second(),
    };
    let overrides = request.check_target().await?;

    let (key, name, state) = match kind {
        Kind::Pin => (PIN, "pin", format!("pinned at {} or more", Count(tasks))),
        Kind::Cap => (CAP, "cap", format!("capped at {}", Count(tasks))),
    };
    let value = count_text(Override { tasks, until }, is_forced);
    let note = note(aws, args.reason.as_deref()).await?;
    let unnoted = store(aws, service, key, &value, &note).await?;

    let is_valid = subject.problem.is_none();
    let counts = if is_valid {
        request.scalers_counts().await
    } else {
        request.counts_by_hand(&overrides).await
    };
    let mut desired = 0;
    let applied = match &counts {
        Ok(counts) => request
            .apply(counts, &mut desired)
            .await
            .map(|()| &counts.why),
        Err(cause) => Err(cause.clone()),
    };
    let outcome = match applied {
        Ok(why) if kind == Kind::Pin && desired < tasks => {
            format!("Its desired count is {desired}, and a limit allows no more for now. {why}")
        }
        Ok(_) => format!("Its desired count is {desired}."),
        Err(cause) if is_valid => format!(
            "The {name} is stored, and the scaler applies it on its next tick. This command could not do so at once: {cause}."
        ),
        Err(cause) => bail!(
            "the {name} is stored, but the count of {address} is unchanged until its entry is corrected, since this command could not set it: {cause}"
        ),
    };
    let mut lines = vec![format!("{address} is {state} until {until}. {outcome}")];
    if let Some(caveat) = subject.caveat() {
        lines.push(caveat);
        lines.push(format!(
            "Until then the count stays where it is now, even after the {name} ends."
        ));
    }
    lines.extend(unnoted);
    lines.push(TERRAFORM.into());
    Output::new(
        lines.join("\n"),
        json!({ "service": address.to_string(), name: Override { tasks, until }, "desired": desired, "problem": subject.problem }),
    )
}

impl Request<'_> {
    /// Refuses a target that is paused or does not accept the count. Returns the overrides that it has already.
    async fn check_target(&self) -> anyhow::Result<Overrides> {
        let address = &self.service.address;
        let tasks = self.args.tasks;
        let target = self.aws.describe(&[address], self.now).await.remove(0)?;
        let overrides = Overrides::read(&target.tags, self.service.whole_bounds().max, self.now);
        ensure!(
            !overrides.paused,
            "{address} is paused; run `headroom resume {address} --pause` first"
        );
        if let Some(sizes) = target.sizes {
            let fits = match self.kind {
                Kind::Pin => tasks <= sizes.max,
                Kind::Cap => tasks >= sizes.min,
            };
            ensure!(
                fits,
                "the group's own sizes, {} to {}, do not allow {tasks}; change them first",
                sizes.min,
                sizes.max
            );
        }
        Ok(overrides)
    }

    fn shares_pool_with(&self, other: &ServiceConfig) -> bool {
        let pools = self.service.pool.as_ref().zip(other.pool.as_ref());
        pools.is_some_and(|(pool, other)| pool.name == other.name)
    }

    /// Returns the scaler's own decision, for which a pool's other members must be read too.
    async fn scalers_counts(&self) -> Result<Counts, String> {
        let address = &self.service.address;
        let mut members = self.config.services.clone();
        members.retain(|other| other.address == *address || self.shares_pool_with(other));
        let mut scaler = Process::new(&self.args.namespace, Mode::ReadOnly);
        let records = scaler.tick(self.aws, &members, self.now).await;
        let record = records
            .into_iter()
            .find(|record| is_about(record, address))
            .unwrap_or_default();
        let why = record.why();
        let inputs = record.situation.and_then(|situation| situation.inputs);
        let (Some(inputs), Some(decision)) = (inputs, record.decision) else {
            return Err(why);
        };
        let before = inputs
            .targets
            .iter()
            .map(|target| target.tasks.desired)
            .collect();
        Ok(Counts {
            before,
            after: decision.counts,
            why,
        })
    }

    /// Returns the counts of a service that the scaler cannot decide for. A pin adds to the first target, within a cap
    /// and the pool's room. A cap takes from the last target first.
    async fn counts_by_hand(&self, overrides: &Overrides) -> Result<Counts, String> {
        let targets = self.tasks_of(self.service).await?;
        let before = Vec::from_iter(targets.iter().map(|tasks| tasks.desired));
        let total: u32 = before.iter().sum();
        let mut after = before.clone();
        let mut why = "A cap beats a pin.";
        match self.kind {
            Kind::Pin => {
                let capped = overrides.cap.map_or(u32::MAX, |cap| cap.tasks);
                let wanted = self.args.tasks.min(capped).saturating_sub(total);
                let room = self.room_in_pool().await?;
                if room < wanted {
                    why = "The service's pool is full.";
                }
                after[0] += wanted.min(room);
            }
            Kind::Cap => {
                let mut left = self.args.tasks;
                for count in &mut after {
                    *count = left.min(*count);
                    left -= *count;
                }
            }
        }
        Ok(Counts {
            before,
            after,
            why: why.into(),
        })
    }

    /// Returns the tasks that can be added before the service's pool is full.
    async fn room_in_pool(&self) -> Result<u32, String> {
        let Some(pool) = &self.service.pool else {
            return Ok(u32::MAX);
        };
        let mut room = pool.max_tasks;
        for member in Subject::all(self.config) {
            if self.shares_pool_with(&member.service) {
                for tasks in self.tasks_of(&member.service).await? {
                    room = room.saturating_sub(tasks.desired + tasks.surplus);
                }
            }
        }
        Ok(room)
    }

    /// Returns the tasks of each of a service's targets.
    async fn tasks_of(&self, service: &ServiceConfig) -> Result<Vec<Tasks>, String> {
        let addresses = Vec::from_iter(service.targets().map(|target| &target.address));
        let targets = self.aws.describe(&addresses, self.now).await;
        targets
            .into_iter()
            .map(|target| Ok(target.map_err(|failure| failure.message)?.tasks))
            .collect()
    }

    /// Sets each count that moves in the override's direction, and adds the resulting counts to `total`.
    async fn apply(&self, counts: &Counts, total: &mut u32) -> Result<(), String> {
        let mut result = Ok(());
        for (target, (&from, &to)) in self
            .service
            .targets()
            .zip(counts.before.iter().zip(&counts.after))
        {
            let mut count = match self.kind {
                Kind::Pin => from.max(to),
                Kind::Cap => from.min(to),
            };
            if count != from
                && let Err(failure) = self.aws.set_desired(target, from, count).await
            {
                count = from;
                result = Err(failure.message);
            }
            *total += count;
        }
        result
    }
}
