//! Whole fleets, drawn at random: pools, overflow pairs, groups, a promise for each queue, brokers, schedules and agents,
//! under pins, caps, pauses, edits, outages and cold starts, with any of three processes running any tick. The rules are checked on every tick, against the simulated ECS
//! and not against what the scaler believes.

use std::cell::RefCell;
use std::collections::HashMap;

use jiff::Timestamp;

use super::{Broken, Luck, for_each_seed, run_to_end};
use crate::cloudwatch::sqs;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::testing::load;
use crate::config::{Address, Config, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Hold, Promise, Tasks, bounds_at};
use crate::failure::{Answer, Failure};
use crate::formats::tags::Overrides;
use crate::formats::{Action, Record};
use crate::metrics::Metrics;
use crate::metrics::{Datum, Query};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, Stopping};
use crate::scaler::{Mode, SampleRequest, Samples, Source, Target, TargetState};
use crate::series::Series;
use crate::sim::tests::{scenario, traffic};
use crate::sim::{Plant, Played, Scenario, Shield, SimCloud, Workers};
use crate::units::Seconds;
use async_trait::async_trait;

const SERVICES: usize = 4;
const MINUTES: i64 = 50;
/// Nothing new goes wrong after this minute.
const CALM_FROM: i64 = 30;

fn entry(luck: &Luck, number: usize) -> String {
    let name = format!("s{number}");
    let max = luck.between(8..40);
    let target = match luck.between(0..5) {
        0 => format!("group: {name}"),
        1 | 2 => format!(
            "cluster: prod, service: {name}, overflow_to: {{service: {name}-spare, max_tasks: {}}}",
            luck.between(5..30)
        ),
        _ => format!("cluster: prod, service: {name}"),
    };
    let queue = match luck.between(0..4) {
        0 => format!(
            "queue: [{{name: {name}, max_wait: 20s}}, {{name: {name}-bulk, max_wait: 10m}}]"
        ),
        1 => format!("queue: {name}, broker: jobs"),
        _ => format!("queue: {name}, max_wait: {}", luck.pick(&[20, 120])),
    };
    let more = [
        luck.pick(&["pool: db, ", "pool: db, ", ""]),
        luck.pick(&["", "max_scale_in: 25%, "]),
        luck.pick(&["", "max_interrupted: 0, ", "scale_in_guard: in_flight, "]),
        luck.pick(&[
            "",
            "schedules: [{cron: '10 * * * *', duration: 12m, min_tasks: 7}], ",
            "schedules: [{cron: '15 * * * *', duration: 5m, max_tasks: 6}], ",
        ]),
    ];
    format!(
        "{{{target}, {queue}, {}min_tasks: {}, max_tasks: {max}}}",
        more.concat(),
        luck.pick(&[0, 1, 2])
    )
}

/// Loads the fleet's configuration, with a mistyped key in the entry of the index `mistyped`.
fn configuration(entries: &[String], limit: i64, mistyped: Option<usize>) -> Config {
    let spoilt = |(index, entry): (usize, &String)| {
        entry.replacen(
            '{',
            if Some(index) == mistyped {
                "{max_wiat: 1, "
            } else {
                "{"
            },
            1,
        )
    };
    let services = entries
        .iter()
        .enumerate()
        .map(spoilt)
        .collect::<Vec<_>>()
        .join(",");
    let brokers = "brokers: [{broker: jobs, kind: bullmq, url: 'redis://jobs'}]";
    load(&format!(
        "{{{brokers}, pools: [{{pool: db, max_tasks: {limit}}}], services: [{services}]}}"
    ))
}

/// The simulated cloud, with tags and outages.
struct Account<'a> {
    cloud: SimCloud<'a>,
    tags: RefCell<HashMap<String, Vec<(String, String)>>>,
    /// The names of the services and queues that cannot be read. `metrics` and `updates` make those calls fail.
    down: RefCell<Vec<String>>,
}

impl Account<'_> {
    fn unless_down<T>(&self, name: &str, answer: Answer<T>) -> Answer<T> {
        if self.down.borrow().iter().any(|down| down == name) {
            Err(Failure::other(format!("{name} is down")))
        } else {
            answer
        }
    }

    fn tags(&self, address: &Address) -> Vec<(String, String)> {
        self.tags
            .borrow()
            .get(address.name())
            .cloned()
            .unwrap_or_default()
    }

    fn counts(&self, service: usize) -> [Tasks; 2] {
        let plant = self.cloud.plant(service);
        [0, 1].map(|target| plant.tasks.counts(target, plant.now as f64))
    }
}

#[async_trait(?Send)]
impl Source for Account<'_> {
    async fn sample(&self, services: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>> {
        let samples = self
            .cloud
            .sample(services, now)
            .await
            .into_iter()
            .zip(services);
        samples
            .map(|(sample, subject)| {
                self.unless_down(&format!("queue {}", subject.queues[0]), sample)
            })
            .collect()
    }

    async fn counters(
        &self,
        requests: &[CounterRequest<'_>],
        now: i64,
    ) -> Vec<Answer<Option<Counters>>> {
        sqs::counters(self, requests, now).await
    }

    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        sqs::history(self, requests, now).await
    }
}

#[async_trait(?Send)]
impl Target for Account<'_> {
    async fn describe(&self, configs: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        let services = self
            .cloud
            .describe(configs, now)
            .await
            .into_iter()
            .zip(configs);
        services
            .map(|(service, address)| {
                self.unless_down(
                    address.name(),
                    Ok(TargetState {
                        tags: self.tags(address),
                        ..service?
                    }),
                )
            })
            .collect()
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        self.cloud.launches(config).await
    }

    async fn stopping(&self, config: &ServiceConfig, service: &TargetState) -> Answer<Stopping> {
        self.cloud.stopping(config, service).await
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        self.cloud.protected_tasks(config).await
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        self.unless_down(&format!("update {}", config.address.name()), Ok(()))?;
        self.cloud.set_desired(config, from, to).await
    }
}

#[async_trait(?Send)]
impl Metrics for Account<'_> {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.cloud
            .read_metrics(queries)
            .await
            .into_iter()
            .map(|series| self.unless_down("metrics", series))
            .collect()
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        self.cloud.write_metrics(namespace, data).await
    }
}

fn holds(counts: &[Tasks; 2]) -> u32 {
    counts
        .iter()
        .map(|tasks| tasks.desired + tasks.beyond_desired())
        .sum()
}

/// Checks that one tick did nothing to a service that it may not do.
fn check(
    account: &Account,
    config: &ServiceConfig,
    (before, after): ([Tasks; 2], [Tasks; 2]),
    cut: u64,
    record: &Record,
) -> Result<(), Broken> {
    let now = record.time.as_second();
    let overrides: Vec<_> = config
        .targets()
        .map(|target| Overrides::read(&account.tags(&target.address), 0, now))
        .collect();
    let scheduled = bounds_at(config.whole_bounds(), &config.schedules, now, Seconds::ZERO).max;
    let most = scheduled
        .max(overrides[0].pin.map_or(0, |pin| pin.tasks))
        .min(overrides[0].cap.map_or(u32::MAX, |cap| cap.tasks));
    let desired = |counts: &[Tasks; 2]| counts[0].desired + counts[1].desired;
    // A lone target's maximum binds its desired count, and a pair's every task.
    let size = |counts: &[Tasks; 2]| {
        if config.overflow.is_some() {
            holds(counts)
        } else {
            desired(counts)
        }
    };
    // The end of a forced pin may leave one of a pair above its own maximum.
    let is_over = desired(&before) > most
        || config
            .targets()
            .zip(before)
            .any(|(entry, tasks)| tasks.desired > entry.bounds.max);
    let scheduled_least =
        bounds_at(config.whole_bounds(), &config.schedules, now, Seconds::ZERO).min;
    let least = scheduled_least
        .max(overrides[0].pin.map_or(0, |pin| pin.tasks))
        .min(most);
    // Of a pair's two changes, one may fail.
    let failed = record.action == Action::Failed && record.decision.is_some();
    let rules = [
        (
            size(&after) <= most.max(size(&before)),
            "grew past its maximum",
        ),
        (
            overrides.iter().enumerate().all(|(target, tags)| {
                !(tags.paused || overrides[0].paused) || before[target] == after[target]
            }),
            "moved a paused target",
        ),
        (
            desired(&after) >= desired(&before) || is_over || failed || record.errors.is_empty(),
            "shrank on missing data",
        ),
        (
            cut == 0 || is_over || config.rules.max_interrupted != Some(0.0),
            "cut a job off against its guard",
        ),
        (
            !record.errors.is_empty()
                || overrides.iter().any(|tags| tags.paused)
                || desired(&after) <= most,
            "stayed above its maximum",
        ),
        (
            desired(&after) >= least.min(desired(&before)) || failed,
            "fell below its minimum",
        ),
        (
            record.changed_from.is_none(),
            "took headroom's entry change for a stranger's",
        ),
        (record.replay() == record.decision, "does not replay"),
    ];
    rules.iter().find(|rule| !rule.0).map_or(Ok(()), |rule| {
        Err(format!(
            "{} {}: {before:?} to {after:?}, {:?}",
            config.address, rule.1, record.decision
        ))
    })
}

fn misfortune(luck: &Luck, account: &Account, services: &[ServiceConfig], now: i64) {
    let number = luck.between(0..SERVICES as i64) as usize;
    let name = services[number].address.name().to_owned();
    let until = Timestamp::from_second(now + luck.between(60..500)).unwrap();
    let tag = |name: String, key: &str, value: String| {
        drop(
            account
                .tags
                .borrow_mut()
                .insert(name, vec![(format!("headroom:{key}"), value)]),
        )
    };
    match luck.between(0..9) {
        0 => {
            // The count of a member that cannot be described is known only from the store, which lags.
            let most = if services[number].pool.is_some() {
                services[number].whole_bounds().max.into()
            } else {
                90
            };
            tag(
                name,
                "pin",
                format!("{} until {until} forced", luck.between(1..most + 1)),
            )
        }
        1 => tag(name, "cap", format!("{} until {until}", luck.between(0..9))),
        2 => tag(
            luck.pick(&[&name, &format!("{name}-spare")]).clone(),
            "paused",
            until.to_string(),
        ),
        3 | 4 if services[number].overflow.is_some() => {
            let plant = &mut *account.cloud.plant(number);
            let cut = plant.tasks.reclaim(0, plant.now as f64);
            plant.cut_off(cut);
        }
        5 => account.down.borrow_mut().clear(),
        _ => account.down.borrow_mut().push(
            luck.pick(&[
                &name,
                &format!("queue {name}"),
                &format!("update {name}"),
                &"metrics".into(),
            ])
            .clone(),
        ),
    }
}

fn run(seed: u64) -> Result<(), Broken> {
    let luck = &Luck::new(seed);
    let (entries, limit): (Vec<String>, _) = (
        (0..SERVICES).map(|number| entry(luck, number)).collect(),
        luck.between(30..70),
    );
    let services = configuration(&entries, limit, None).services;
    let played = |config: &ServiceConfig| -> Vec<Played> {
        let stretches =
            || [(); 5].map(|()| (MINUTES as usize / 5, luck.pick(&[0.0, 4.0, 25.0, 60.0])));
        let of_tier = |promise: &Promise| Played {
            traffic: traffic(luck.between(0..999) as u64, &stretches()),
            max_wait: promise.max_wait,
            percentile: 95.0,
        };
        config
            .tiers()
            .map(|tier| of_tier(tier.rules.promise().unwrap()))
            .collect()
    };
    let queues: Vec<Vec<Played>> = services.iter().map(played).collect();
    let plants = services.iter().zip(&queues).map(|(config, queues)| {
        let shield = || luck.pick(&[Shield::None, Shield::Protection, Shield::Agent]);
        let workers = Workers {
            shield: shield(),
            hold: if matches!(config.address, Address::Group(_)) {
                Hold::ByHook
            } else {
                Hold::ByProtection
            },
            ..Workers::new(Seconds(luck.pick(&[15.0, 40.0])), Seconds(45.0))
        };
        let mut plant = Plant::with_tasks(
            &Scenario {
                seed,
                ..scenario(queues, config, workers)
            },
            2,
        );
        plant.tasks.targets[1].shield = shield();
        plant
    });
    let account = Account {
        cloud: SimCloud::new(plants),
        tags: RefCell::default(),
        down: RefCell::default(),
    };
    let mut config = configuration(&entries, limit, None);
    let tick = luck.pick(&[15, 60]);
    let warm = luck.pick(&[1, 3]);
    let new_process =
        || Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(Some(tick as i64));
    let mut processes = Vec::from_iter((0..warm).map(|_| new_process()));

    for elapsed in (7..MINUTES * 60).step_by(tick) {
        let now = account.cloud.advance(elapsed);
        if elapsed >= CALM_FROM * 60 {
            for number in 0..SERVICES {
                account.cloud.plant(number).tasks.targets[0].no_capacity = false
            }
            account.down.borrow_mut().clear();
            config.services.clone_from(&services);
        } else if luck.between(0..75) < tick as i64 {
            match luck.between(0..8) {
                0 => processes[0] = new_process(),
                1 => {
                    config = configuration(
                        &entries,
                        limit,
                        Some(luck.between(0..2 * SERVICES as i64) as usize),
                    )
                }
                _ => misfortune(luck, &account, &services, now),
            }
        }
        let look = || {
            Vec::from_iter((0..SERVICES).map(|number| {
                (
                    account.counts(number),
                    account.cloud.plant(number).interrupted(),
                )
            }))
        };
        let before = look();
        let records = run_to_end(processes[luck.between(0..warm) as usize].tick(
            &account,
            &config.services,
            now,
        ));
        let after = look();

        let in_pool = |counts: &[([Tasks; 2], u64)]| {
            services
                .iter()
                .zip(counts)
                .filter(|(entry, _)| entry.pool.is_some())
                .map(|(_, (tasks, ..))| holds(tasks))
                .sum::<u32>()
        };
        if in_pool(&after) > limit as u32 {
            return Err(format!(
                "second {elapsed}: the pool of {limit} holds {}: {before:?} to {after:?}",
                in_pool(&after)
            ));
        }
        for (entry, record) in config.services.iter().zip(&records) {
            let number = services
                .iter()
                .position(|other| other.address == entry.address)
                .unwrap();
            let counts = (before[number].0, after[number].0);
            check(
                &account,
                entry,
                counts,
                after[number].1 - before[number].1,
                record,
            )
            .map_err(|broken| format!("second {elapsed}: {broken}"))?;
        }
    }
    Ok(())
}

#[test]
fn a_fleet_holds_its_rules_on_every_tick() {
    for_each_seed(run);
}
