//! `headroom pin`, `cap`, `pause` and `resume`. Each sets or removes a tag that the scaler heeds.

mod count;
mod subject;
mod tagging;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::aws::Aws;
use crate::cli::access::Access;
use crate::cli::output::{Output, progress};
use crate::cli::values;
use crate::failure::Answer;
use crate::formats::tags::{CAP, NOTE, Overrides, PAUSED, PIN};
use crate::scaler::Target;
use crate::units::Seconds;
pub use count::{CountArgs, PinArgs, cap, pin};
pub(super) use subject::Subject;
use tagging::{TERRAFORM, after, note, store};

#[derive(clap::Args)]
struct Chosen {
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
pub struct ResumeArgs {
    /// End the pause [default: end the pause, the pin and the cap]
    #[arg(long)]
    pause: bool,
    /// End the pin
    #[arg(long)]
    pin: bool,
    /// End the cap
    #[arg(long)]
    cap: bool,
    #[command(flatten)]
    chosen: Chosen,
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

/// What a command did to one service.
struct Change {
    sentences: Vec<String>,
    json: Value,
}

impl Chosen {
    /// Makes a change to each chosen service, and reports on all. One that fails costs no other.
    async fn change_each(
        &self,
        change: impl AsyncFn(&Subject) -> Answer<Change>,
    ) -> anyhow::Result<Output> {
        let config = self.access.config().await?;
        if let Some(name) = &self.service {
            let Change { sentences, json } = change(&Subject::named(&config, name)?).await?;
            return Output::new(sentences.join(" "), json);
        }
        let subjects = Subject::all(&config);
        let bar = progress("Tagging", Some(subjects.len() as u64));
        let answers = join_all(subjects.iter().map(async |subject| {
            let answer = change(subject).await;
            bar.inc(1);
            answer
        }))
        .await;
        let mut lines = Vec::new();
        let mut services = Vec::new();
        let mut failures = Vec::new();
        for answer in answers {
            match answer {
                Ok(change) => {
                    lines.push(change.sentences.join(" "));
                    services.push(change.json);
                }
                Err(failure) => failures.push(failure.to_string()),
            }
        }
        failures.extend(config.problems.iter().map(ToString::to_string));
        let failure = (!failures.is_empty()).then(|| failures.join("\n"));
        Ok(Output::new(lines.join("\n"), json!({ "services": services }))?.failing_with(failure))
    }
}

pub async fn pause(args: PauseArgs) -> anyhow::Result<Output> {
    let aws = args.chosen.access.connect().await?;
    let until = args.length.map(after).transpose()?;
    let value = until.map_or("true".into(), |until| until.to_string());
    let end = until.map_or("you resume it".into(), |until| until.to_string());
    let note = note(&aws, args.reason.as_deref()).await?;
    let pause = async |subject: &Subject| {
        let address = &subject.service.address;
        let mut sentences = vec![format!(
            "{address} is paused, and its count stays as it is until {end}."
        )];
        sentences.extend(store(&aws, &subject.service, PAUSED, &value, &note).await?);
        sentences.extend(subject.caveat());
        let json = json!({ "service": address.to_string(), "paused": true, "until": until, "problem": subject.problem });
        Ok(Change { sentences, json })
    };
    let mut output = args.chosen.change_each(pause).await?;
    output.text += &format!("\n{TERRAFORM}");
    Ok(output)
}

pub async fn resume(args: ResumeArgs) -> anyhow::Result<Output> {
    let aws = args.chosen.access.connect().await?;
    let ends_all = !(args.pause || args.pin || args.cap);
    let mut keys = Vec::new();
    for (key, is_chosen) in [(PAUSED, args.pause), (PIN, args.pin), (CAP, args.cap)] {
        if is_chosen || ends_all {
            keys.push(key);
        }
    }
    args.chosen
        .change_each(async |subject| end_overrides(&aws, subject, &keys).await)
        .await
}

/// Removes the overrides with these keys, and says which ended and which remain.
async fn end_overrides(aws: &Aws, subject: &Subject, keys: &[&str]) -> Answer<Change> {
    let service = &subject.service;
    let address = &service.address;
    let now = Timestamp::now().as_second();
    let max = service.whole_bounds().max;
    let tags = aws.describe(&[address], now).await.remove(0)?.tags;
    let (removed, kept): (Vec<_>, Vec<_>) = tags
        .into_iter()
        .partition(|(key, _)| keys.contains(&key.trim_end_matches(NOTE)));
    for (key, _) in &removed {
        aws.tag(service, key, None).await?;
    }

    let mut sentences = Vec::new();
    for name in names(&Overrides::read(&removed, max, now)) {
        sentences.push(format!("The {name} of {address} has ended."));
    }
    if sentences.is_empty() {
        sentences.push(format!("{address} had nothing to end."));
    }
    let remaining = Overrides::read(&kept, max, now);
    let remaining_names = names(&remaining);
    for name in &remaining_names {
        sentences.push(format!(
            "The {name} of {address} still holds; end it with --{name}."
        ));
    }
    if let Some(caveat) = subject.caveat() {
        sentences.push(caveat);
    } else if service.rules.paused {
        sentences.push(format!(
            "{address} is not scaled, since its configuration still pauses it."
        ));
    } else if service.dry_run {
        sentences.push(format!(
            "{address} is not scaled, since its configuration makes it a dry run."
        ));
    } else if remaining_names.is_empty() {
        sentences.push(format!("{address} is scaled as usual from the next tick."));
    }
    let json = json!({
        "service": address.to_string(),
        "paused": service.rules.paused || remaining.paused,
        "pin": remaining.pin,
        "cap": remaining.cap,
        "problem": subject.problem,
    });
    Ok(Change { sentences, json })
}

/// Returns the names of the overrides that are in force.
fn names(overrides: &Overrides) -> Vec<&'static str> {
    let all = [
        ("pause", overrides.paused),
        ("pin", overrides.pin.is_some()),
        ("cap", overrides.cap.is_some()),
    ];
    all.into_iter()
        .filter(|&(_, is_in_force)| is_in_force)
        .map(|(name, _)| name)
        .collect()
}
