//! `headroom status`.

use futures::future::join_all;
use serde_json::{Value, json};

use super::plan::{self, Rehearsal};
use super::records::{DEFAULT_LOG_GROUP, fresh_errors, last_record};
use crate::cli::access::choose;
use crate::cli::output::{Output, percent, table};
use crate::config::ServiceConfig;
use crate::control::Reason;
use crate::formats::{Record, state};
use crate::metrics::Metrics;
use crate::series::Range;
use crate::units::Seconds;

/// How far back a tick is looked for, and the age from which the scaler counts as stopped. A point takes a minute or two
/// to become readable.
const LOOK_BACK: i64 = 6 * 3600;
const STOPPED: Seconds = Seconds(300.0);
const ASKED_IN_THE_LOG: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Only this service or group
    service: Option<String>,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The scaler's log group, for its errors and for a broker that cannot be reached from here
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    log_group: String,
    #[command(flatten)]
    plan: plan::Args,
}

struct Status<'a> {
    record: &'a Record,
    config: &'a ServiceConfig,
    /// Since the scaler last stored this service's count.
    last_ran: Option<Seconds>,
}

pub async fn run(args: Args) -> anyhow::Result<Output> {
    let mut config = args.plan.access.config_of(args.owner.as_deref()).await?;
    let shown: Vec<ServiceConfig> = match &args.service {
        Some(name) => vec![choose(&config, Some(name))?.clone()],
        None => config.services.clone(),
    };
    if args.service.is_some() {
        config
            .groups
            .retain(|group| group.group == shown[0].address.name());
    }
    // A count depends on the other members of its pool, whoever owns them.
    let everyone = if args.owner.is_some() {
        args.plan.access.config().await?.services
    } else {
        config.services
    };
    let matters = |other: &ServiceConfig| {
        shown.iter().any(|own| {
            own.address == other.address || (own.pool.is_some() && own.pool == other.pool)
        })
    };
    config.services = everyone.into_iter().filter(matters).collect();
    let mut rehearsal = Rehearsal::of(&config, &args.plan).await?;
    rehearsal.services.retain(|record| {
        shown.iter().any(|own| {
            own.address.scope() == record.cluster && own.address.name() == record.service
        })
    });

    let (aws, now) = (&rehearsal.aws, rehearsal.now);
    for (record, config) in rehearsal
        .services
        .iter_mut()
        .zip(&shown)
        .filter(|(_, config)| !config.source().keeps_history())
    {
        if record
            .situation
            .as_ref()
            .is_some_and(|situation| situation.depth.is_none())
            && let Some(last) = last_record(aws, &args.log_group, &config.address, now).await
        {
            let warning = format!(
                "This is the scaler's record of {}, since from here the command {}",
                last.time,
                record.errors.join("; ")
            );
            *record = Record {
                warnings: [vec![warning], last.warnings].concat(),
                ..last
            };
        }
    }
    add_scalers_errors(&mut rehearsal, &args).await;

    let aws = &rehearsal.aws;
    let query = |config: &ServiceConfig| {
        state::query(
            &args.plan.namespace,
            state::metric(&config.last_tier(), state::DESIRED),
            Range::last(LOOK_BACK, 60, now),
        )
    };
    let counts = aws
        .read_metrics(&shown.iter().map(query).collect::<Vec<_>>())
        .await
        .into_iter();
    let last_ran = counts.map(|series| {
        series
            .ok()?
            .last()
            .map(|&(minute, _)| Seconds::between(minute.min(now), now))
    });
    let mut last_ran = Vec::from_iter(last_ran);
    // A new metric takes minutes to become readable, but the log has the first tick at once.
    let unknown = last_ran
        .iter_mut()
        .zip(&shown)
        .filter(|(age, _)| age.is_none())
        .take(ASKED_IN_THE_LOG);
    join_all(unknown.map(async |(age, config)| {
        let record = last_record(aws, &args.log_group, &config.address, now)
            .await
            .filter(|record| record.decision.is_some());
        *age = record.map(|record| Seconds::between(record.time.as_second().min(now), now));
    }))
    .await;
    let mut all: Vec<Status> = rehearsal
        .services
        .iter()
        .zip(&shown)
        .zip(last_ran)
        .map(|((record, config), last_ran)| Status {
            record,
            config,
            last_ran,
        })
        .collect();

    let newest = all
        .iter()
        .filter_map(|status| status.last_ran)
        .reduce(Seconds::min);
    let json = json!({ "services": all.iter().map(Status::json).collect::<Vec<_>>(), "schedules": [], "last_ran": newest });
    let heading = match newest {
        Some(age) if age <= STOPPED => {
            format!("The scaler last ran within the last {}.\n", Seconds((age.0 / 60.0).floor() * 60.0 + 60.0))
        }
        Some(age) => format!(
            "The scaler is NOT RUNNING: it last ran {age} ago, so no count is being set. Samples at its schedule and its log.\n"
        ),
        None => {
            "The scaler is NOT RUNNING, or has another --namespace: nothing of it can be read, and a first tick takes up to three minutes to show.\n".into()
        }
    };
    all.sort_by_key(Status::rank);
    let rows = table(
        &[
            "service", ">tasks", ">waiting", "promise", "override", "reason",
        ],
        all.iter().map(Status::row),
    );
    rehearsal.present(
        if all.is_empty() {
            Vec::new()
        } else {
            vec![heading, rows]
        },
        json,
    )
}

/// The scaler has another role and another network, so it may fail where this command does not.
async fn add_scalers_errors(rehearsal: &mut Rehearsal, args: &Args) {
    let mut logged = match fresh_errors(&rehearsal.aws, &args.log_group, rehearsal.now).await {
        Ok(logged) => logged,
        Err(failure) => {
            return rehearsal
                .warnings
                .push(format!("The scaler's own errors are not shown: {failure}"));
        }
    };
    for record in rehearsal
        .services
        .iter_mut()
        .filter(|record| record.errors.is_empty())
    {
        if let Some(last) = logged
            .records
            .remove(&(record.cluster.clone(), record.service.clone()))
        {
            record.errors.extend(
                last.errors
                    .iter()
                    .map(|error| format!("the scaler, at {}: {error}", last.time)),
            );
        }
    }
    logged
        .others
        .retain(|error| !rehearsal.errors.contains(error));
    // They may be about another team's entry, which must not fail this team's command.
    let list = if args.owner.is_some() {
        &mut rehearsal.warnings
    } else {
        &mut rehearsal.errors
    };
    list.extend(
        logged
            .others
            .iter()
            .map(|error| format!("the scaler: {error}")),
    );
}

impl Status<'_> {
    fn is_scaled(&self) -> bool {
        self.last_ran.is_some_and(|age| age <= STOPPED)
    }

    fn is_paused(&self) -> bool {
        self.record
            .reasons()
            .any(|reason| matches!(reason, Reason::Paused { .. }))
    }

    /// Trouble comes first.
    fn rank(&self) -> [bool; 5] {
        let record = self.record;
        let is_fine = record.late().next().is_none() && record.failing.is_none();
        [
            is_fine,
            record.errors.is_empty(),
            self.is_scaled(),
            record.warnings.is_empty(),
            self.overrides().is_empty(),
        ]
    }

    fn reason(&self) -> String {
        match self.last_ran {
            _ if self.is_scaled() || self.record.decision.is_none() => self.record.why(),
            Some(age) => format!("Not scaled for {age}."),
            None => "Not being scaled.".into(),
        }
    }

    fn overrides(&self) -> Vec<String> {
        let claims = self
            .record
            .situation
            .as_ref()
            .map(|situation| situation.claims.clone())
            .unwrap_or_default();
        let all = [
            ("paused", self.is_paused().then(|| "paused".into())),
            (
                "cap",
                claims
                    .cap
                    .map(|cap| format!("capped at {} until {}", cap.tasks, cap.until)),
            ),
            (
                "pin",
                claims
                    .pin
                    .map(|pin| format!("pinned at {} until {}", pin.tasks, pin.until)),
            ),
            ("", self.record.dry_run.then(|| "dry run".into())),
        ];
        let note = |of: &str| {
            self.record
                .notes
                .get(of)
                .filter(|note| !note.is_empty())
                .map_or(String::new(), |note| format!(" ({note})"))
        };
        all.into_iter()
            .filter_map(|(of, text)| Some(text? + &note(of)))
            .collect()
    }

    fn waiting(&self) -> Option<u64> {
        let situation = self
            .record
            .situation
            .as_ref()
            .filter(|_| self.record.has_read_its_queue())?;
        Some(situation.estimate.waiting.round() as u64)
    }

    fn json(&self) -> Value {
        let (record, situation) = (self.record, self.record.situation.as_ref());
        json!({
            "cluster": record.cluster,
            "service": record.service,
            "owner": record.owner,
            "desired": situation.map(|situation| situation.tasks.desired),
            "running": situation.map(|situation| situation.tasks.running),
            "waiting": self.waiting(),
            "promise": situation.and_then(|situation| situation.rules.promise()),
            "late": record.late().next().is_some(),
            "on_time": record.earlier_queues.iter().chain([record]).filter_map(|own| own.situation.as_ref()?.estimate.on_time).reduce(f64::min),
            "failing": record.failing,
            "paused": self.is_paused(),
            "pin": situation.map(|situation| situation.claims.pin),
            "cap": situation.map(|situation| situation.claims.cap),
            "notes": record.notes,
            "dry_run": record.dry_run,
            "last_ran": self.last_ran,
            "reason": self.reason(),
        })
    }

    /// Each queue that has a promise is named with its own.
    fn promises(&self) -> String {
        let of_queue = |own: &Record| {
            let situation = own.situation.as_ref()?;
            let promise = situation.rules.promise()?;
            let lately = situation
                .estimate
                .on_time
                .filter(|&share| share < promise.percentile / 100.0);
            let is_late = self.record.late().any(|late| late.queue == own.queue);
            let state = match lately {
                _ if is_late => "LATE".into(),
                _ if self.waiting().is_none() => "unknown".into(),
                Some(share) => format!("only {} in the last 15m", percent(share)),
                None => "on time".into(),
            };
            let name = own
                .queue
                .as_ref()
                .map_or(String::new(), |queue| format!("{queue} "));
            let start_by = self.config.start_by.as_ref();
            let by = start_by.map_or(String::new(), |time| format!(" and by {time}"));
            Some(format!(
                "{name}{}% in {}{by}: {state}",
                promise.percentile, promise.max_wait
            ))
        };
        let each = self
            .record
            .earlier_queues
            .iter()
            .chain([self.record])
            .filter_map(of_queue);
        let all =
            Vec::from_iter(each.chain(self.record.failing.map(|_| "messages are FAILING".into())));
        if all.is_empty() {
            "none".into()
        } else {
            all.join(", ")
        }
    }

    fn row(&self) -> Vec<String> {
        let (record, situation) = (self.record, self.record.situation.as_ref());
        vec![
            format!("{}/{}", record.cluster, record.service),
            situation.map_or("-".into(), |situation| {
                format!("{}/{}", situation.tasks.running, situation.tasks.desired)
            }),
            self.waiting()
                .map_or("-".into(), |messages| messages.to_string()),
            self.promises(),
            self.overrides().join(", "),
            self.reason(),
        ]
    }
}
