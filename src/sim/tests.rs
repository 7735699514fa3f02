//! The simulator against theory, and the scaler against the simulator.

use futures::FutureExt;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use super::peers::Peer;
use super::*;
use crate::config::ServiceConfig;
use crate::config::testing::service;
use crate::control::Promise;
use crate::control::erlang::Steady;
use crate::formats::{Record, Situation};
use crate::scaler::{DEFAULT_NAMESPACE, Mode, Scaler};
use crate::units::Seconds;

/// For the tests that are about the count, and not about the jobs that a scale-in cuts off.
const FREE: &str = "scale_in_guard: in_flight";

/// Poisson traffic, from (minutes, messages a minute).
pub fn traffic(seed: u64, stretches: &[(usize, f64)]) -> Traffic {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let rates = stretches.iter().flat_map(|&(minutes, rate)| std::iter::repeat_n(rate, minutes));
    let minutes = rates.map(|rate| Poisson::new(rate).map_or(0, |poisson| rng.sample::<f64, _>(poisson) as u32));
    Traffic { start: 1_772_582_400, history: Vec::new(), minutes: minutes.collect() }
}

pub fn workers(service_time: f64) -> Workers {
    Workers::new(Seconds(service_time), Seconds(60.0))
}

pub fn played(traffic: Traffic, service: &ServiceConfig) -> [Played; 1] {
    let Promise { max_wait, percentile, .. } = service.rules.promise().cloned().unwrap_or_default();
    [Played { traffic, max_wait, percentile }]
}

pub fn scenario<'a>(queues: &'a [Played], service: &'a ServiceConfig, workers: Workers) -> Scenario<'a> {
    Scenario { queues, service, workers, tick: 15, seed: 1 }
}

fn play_traffic(keys: &str, workers: Workers, traffic: Traffic) -> (Score, Vec<Record>) {
    let (config, mut records) = (service(keys), Vec::new());
    let score = scenario(&played(traffic, &config), &config, workers).run(|record| records.push(record));
    (score, records)
}

fn play(keys: &str, workers: Workers, stretches: &[(usize, f64)]) -> (Score, Vec<Record>) {
    play_traffic(keys, workers, traffic(1, stretches))
}

fn estimate<T>(record: &Record, field: fn(&Situation) -> T) -> T {
    field(record.situation.as_ref().unwrap())
}

fn service_time(record: &Record) -> f64 {
    estimate(record, |situation| situation.estimate.service_time.unwrap().0)
}

/// As the ticks of 15 s counted it.
fn counted_on_time(records: &[Record], score: &Score) -> f64 {
    let late: f64 = records.iter().map(|record| estimate(record, |own| own.estimate.late) / 4.0).sum();
    1.0 - late / score.messages as f64
}

/// A generated day for jobs so long that a twentieth of its messages are work enough.
fn thin_day() -> Traffic {
    let day = generated_day(2);
    let thinned = |counts: &[u32]| counts.iter().map(|count| count.div_ceil(20)).collect();
    Traffic { history: thinned(&day.history), minutes: thinned(&day.minutes), ..day }
}

#[test]
fn at_a_fixed_count_the_queue_agrees_with_erlang_c() {
    for (tasks, concurrency, max_wait) in [(14, 1, 2.0), (6, 2, 5.0), (13, 1, 0.0)] {
        let config = service(&format!("concurrency: {concurrency}, max_wait: {max_wait}"));
        let traffic = played(traffic(7, &[(20_000, 60.0)]), &config);
        let score = Peer::Fixed.play(&scenario(&traffic, &config, workers(10.0)), f64::from(tasks));
        let theory = 1.0 - Steady { load: 10.0, service_time: 10.0 }.late_chance(tasks * concurrency, max_wait);
        assert!((score.on_time - theory).abs() < 0.01, "{} against {theory}", score.on_time);
        assert!((score.task_hours - f64::from(tasks) * 20_000.0 / 60.0).abs() < 1e-6);
    }
}

#[test]
fn on_steady_traffic_the_promise_is_kept_without_flapping() {
    for (max_wait, most) in [("5s", 1.55), ("60s", 1.15), ("5m", 1.05)] {
        let (score, records) = play(&format!("max_wait: {max_wait}, {FREE}"), workers(10.0), &[(600, 120.0)]);
        let steps: Vec<i64> = records
            .iter()
            .filter_map(Record::counts)
            .map(|(from, to)| (i64::from(to) - i64::from(from)).signum())
            .collect();
        let undone_at_once = steps.windows(2).filter(|pair| *pair == [1, -1]).count();
        assert!(score.promise_kept && undone_at_once == 0, "{max_wait}: {}, {undone_at_once}", score.on_time);
        assert!(score.task_hours < most * score.work_hours, "{max_wait}: {}", score.task_hours / score.work_hours);
    }
}

#[test]
fn a_batch_due_in_a_day_gets_a_worker_or_two_which_go_promptly() {
    let (score, records) = play("max_wait: 1d, min_tasks: 0", workers(10.0), &[(15, 0.0), (2, 1500.0), (600, 0.0)]);
    assert!(score.on_time == 1.0 && score.launches <= 2, "{}", score.launches);
    assert!(
        score.task_hours < score.work_hours + 0.1 && records.last().unwrap().counts() == Some((0, 0)),
        "{}",
        score.task_hours
    );
}

#[test]
fn a_longer_wait_buys_higher_utilisation_and_fewer_launches() {
    let run = |max_wait| play_traffic(&format!("max_wait: {max_wait}, {FREE}"), workers(10.0), generated_day(1)).0;
    let (tight, loose) = (run("20s"), run("15m"));
    assert!(tight.promise_kept && loose.promise_kept);
    assert!(
        loose.task_hours < 0.85 * tight.task_hours && loose.launches < tight.launches / 2,
        "{} {}",
        loose.launches,
        tight.launches
    );
}

#[test]
fn batch_receives_and_failed_messages_do_not_raise_the_count() {
    let plain = workers(5.0);
    for workers in
        [Workers { batch: 10, ..plain }, Workers { failing: 0.03, visibility_timeout: Seconds(600.0), ..plain }]
    {
        let (score, records) = play(FREE, workers, &[(180, 300.0)]);
        let mean = records[240..].iter().map(service_time).sum::<f64>() / 480.0;
        let cost = score.task_hours / score.work_hours;
        assert!(
            (4.5..7.5).contains(&mean) && cost < 1.25 && score.promise_kept,
            "{mean}, {cost} and {} for {workers:?}",
            score.on_time
        );
    }
}

#[test]
fn the_service_time_follows_a_change_within_minutes() {
    let config = service(FREE);
    let traffic = played(traffic(1, &[(60, 300.0)]), &config);
    let cloud = SimCloud::new([Plant::new(&scenario(&traffic, &config, workers(4.0)))]);
    let mut scaler = Scaler::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut tick = |minute: i64| {
        scaler
            .tick(&cloud, std::slice::from_ref(&config), cloud.advance(minute * 60 + 7))
            .now_or_never()
            .unwrap()
            .remove(0)
    };
    let before = service_time(&(0..40).map(&mut tick).last().unwrap());
    cloud.plant(0).workers.service_time = Seconds(12.0);
    let after = service_time(&(40..55).map(&mut tick).last().unwrap());
    assert!((3.4..4.6).contains(&before) && (10.5..13.5).contains(&after), "{before}, then {after}");
}

#[test]
fn each_peer_is_tuned_to_keep_the_promise_and_headroom_costs_less() {
    let config = service(&format!("max_tasks: 500, {FREE}"));
    let day = played(generated_day(3), &config);
    let scenario = scenario(&day, &config, workers(10.0));
    let ours = scenario.run(drop);
    for peer in Peer::ALL {
        let (_, theirs) = peer.tune(&scenario, || ());
        assert!(ours.promise_kept && theirs.promise_kept && ours.task_hours < theirs.task_hours, "{peer:?}");
    }
}

#[test]
fn parked_messages_rests_tiny_jobs_and_a_slow_boot_cost_about_the_work() {
    let waves = [(40, 1.0), (40, 2.0), (40, 3.0), (40, 1.5), (40, 3.0), (40, 1.0)];
    for (a_minute, workers) in [
        (100.0, Workers { parked: (0.14, Seconds(3600.0)), ..workers(4.0) }),
        (100.0, Workers { rest: Seconds(1.0), ..workers(3.0) }),
        (1500.0, Workers { rest: Seconds(0.05), ..workers(0.05) }),
        (60.0, Workers { boot: Seconds(120.0), ..workers(10.0) }),
    ] {
        let (score, _) = play(
            &format!("max_wait: 90s, {FREE}"),
            workers,
            &waves.map(|(minutes, times)| (minutes, times * a_minute)),
        );
        let cost = score.task_hours / score.work_hours;
        assert!(score.promise_kept && cost < 1.4, "{} on time at {cost} times the work for {workers:?}", score.on_time);
    }
}

#[test]
fn a_long_boot_that_ecs_does_not_see_keeps_the_promise_once_it_is_stated() {
    let waves = [(30, 60.0), (30, 150.0)].repeat(8);
    let (score, _) = play(
        &format!("max_wait: 3m, startup_time: 3m, {FREE}"),
        Workers { boot: Seconds(120.0), ..workers(10.0) },
        &waves,
    );
    assert!(score.promise_kept, "{}", score.on_time);
}

#[test]
fn under_the_agent_long_jobs_are_on_time_with_fewer_launches_than_jobs() {
    for seed in 1..=3 {
        let workers = Workers { shield: Shield::Agent, ..workers(1800.0) };
        let (score, _) = play_traffic("max_wait: 3m", workers, traffic(seed, &[(1440, 50.0 / 60.0)]));
        assert!(
            score.promise_kept && score.launches < score.messages && score.interrupted == 0,
            "{} {}",
            score.on_time,
            score.launches
        );
    }
}

#[test]
fn a_long_promise_with_long_jobs_keeps_about_the_load() {
    let (score, records) = play(&format!("max_wait: 2h, {FREE}"), workers(1200.0), &[(900, 1.0)]);
    let fewest = records.iter().filter_map(Record::counts).map(|(_, tasks)| tasks).min();
    assert!(score.promise_kept && fewest >= Some(10), "{} with {fewest:?}", score.on_time);
}

#[test]
fn clumps_cost_little_more_than_single_messages() {
    let cost = |clump| {
        let (score, _) = play(&format!("max_wait: 90s, {FREE}"), Workers { clump, ..workers(4.0) }, &[(360, 200.0)]);
        assert!(score.promise_kept, "{}", score.on_time);
        score.task_hours
    };
    assert!(cost(200) < 1.4 * cost(1), "{} and {}", cost(200), cost(1));
}

#[test]
fn a_recurring_rush_is_on_time_only_with_the_forecast() {
    let hours = [(50, 20.0), (10, 400.0)].repeat(8);
    let run = |forecast| {
        let day = Traffic { history: traffic(2, &hours).minutes, ..traffic(1, &hours) };
        play_traffic(&format!("max_wait: 20s, forecast: {forecast}, {FREE}"), workers(6.0), day).0
    };
    let (with, without) = (run(true), run(false));
    assert!(with.promise_kept && !without.promise_kept, "{} and {}", with.on_time, without.on_time);
}

#[test]
fn a_broker_is_scaled_as_well_as_sqs_and_needs_no_history() {
    let brokers = "brokers: [{broker: b, kind: bullmq, url: 'redis://jobs'}]";
    let entry = format!("{{cluster: c, service: s, queue: q, broker: b, max_tasks: 100, {FREE}}}");
    let config = crate::config::testing::load(&format!("{{{brokers}, services: [{entry}]}}")).services.remove(0);
    let score = scenario(&played(generated_day(1), &config), &config, workers(10.0)).run(drop);
    let in_sqs = play_traffic(FREE, workers(10.0), generated_day(1)).0;
    assert!(
        score.promise_kept && score.task_hours < 1.05 * in_sqs.task_hours,
        "{} {}",
        score.task_hours,
        in_sqs.task_hours
    );
}

#[test]
fn a_scheduled_minimum_runs_on_demand_while_spot_is_out_and_is_back_on_spot_soon_after() {
    for limit in ["", "pool: db"] {
        let schedule = "schedules: [{cron: '0 0 * * *', duration: 1d, min_tasks: 50}]";
        let entry = format!(
            "{{cluster: c, service: s, queue: q, max_tasks: 100, overflow_to: {{service: t, max_tasks: 60}}, {schedule}, {limit}}}"
        );
        let config =
            crate::config::testing::load(&format!("{{pools: [{{pool: db, max_tasks: 60}}], services: [{entry}]}}"))
                .services
                .remove(0);
        let queues = played(traffic(1, &[(60, 60.0)]), &config);
        let cloud = SimCloud::new([Plant::with_tasks(&scenario(&queues, &config, workers(2.0)), 50)]);
        let mut scaler = Scaler::new(DEFAULT_NAMESPACE, Mode::Live);
        let mut run_until = |minute: i64| {
            let next = cloud.plant(0).now + 15;
            for elapsed in (next..=minute * 60).step_by(15) {
                scaler.tick(&cloud, std::slice::from_ref(&config), cloud.advance(elapsed)).now_or_never().unwrap();
                assert!((50..=if limit.is_empty() { 160 } else { 60 }).contains(&cloud.plant(0).counts().desired));
            }
            [0, 1].map(|target| cloud.plant(0).tasks.counts(target, minute as f64 * 60.0).running)
        };
        assert_eq!(run_until(15), [50, 0]);
        cloud.plant(0).tasks.reclaim(0, 900.0);
        assert!(run_until(25)[1] >= 45, "{limit}");
        cloud.plant(0).tasks.targets[0].no_capacity = false;
        assert_eq!(run_until(40), [50, 0], "{limit}");
    }
}

#[test]
fn a_few_long_jobs_behind_a_backlog_are_not_cut_off() {
    let mixed = Workers { long_jobs: (1.0 / 400.0, Seconds(600.0)), ..workers(2.0) };
    for seed in 1..=5 {
        let batch = traffic(seed, &[(10, 0.0), (1, 24_000.0), (180, 0.0)]);
        let (score, records) = play_traffic("max_wait: 1h, max_tasks: 20", mixed, batch);
        assert_eq!((score.interrupted, records.last().unwrap().counts()), (0, Some((1, 1))), "seed {seed}");
    }
}

#[test]
fn long_jobs_cost_much_by_default_are_cut_off_without_a_guard_and_cost_little_with_the_agent() {
    let run = |keys: &str, shield| {
        let workers = Workers { shield, stop_timeout: Seconds(120.0), ..workers(300.0) };
        play_traffic(&format!("max_wait: 10m, {keys}"), workers, thin_day()).0
    };
    let (auto, free, agent) = (run("", Shield::None), run(FREE, Shield::None), run("", Shield::Agent));
    let budget = run("max_interrupted: 1%", Shield::None);
    assert!(auto.interrupted == 0 && auto.task_hours > 1.5 * free.task_hours && free.interrupted > 50, "{auto:?}");
    assert!(agent.interrupted == 0 && agent.promise_kept && agent.task_hours < 1.1 * free.task_hours, "{agent:?}");
    assert!(budget.interrupted * 100 <= budget.messages && budget.task_hours < 0.85 * auto.task_hours, "{budget:?}");
}

#[test]
fn a_stopped_task_cuts_off_the_jobs_that_outlast_its_timeout_and_they_are_done_again() {
    let config = service("");
    let queues = played(traffic(1, &[(10, 600.0), (200, 0.0)]), &config);
    let mut plant = Plant::with_tasks(&scenario(&queues, &config, workers(30.0)), 250);
    plant.advance(300);
    plant.set_desired(50);
    plant.advance(200 * 60);
    let deleted: u64 = plant.queues[0].reported.iter().map(|minute| u64::from(minute.deleted)).sum();
    let score = plant.finish();
    // Of 200 busy workers, 1 in e has more than its mean left.
    assert!((55..95).contains(&score.interrupted) && deleted == score.messages, "{}", score.interrupted);
}

#[test]
fn one_service_keeps_an_urgent_and_a_bulk_promise_for_no_more_than_two_services_cost() {
    let (urgent, bulk) = (traffic(1, &[(480, 36.0)]), traffic(2, &[(1, 3000.0), (119, 0.0)].repeat(4)));
    let alone = |keys: &str, traffic: &Traffic| {
        play_traffic(&format!("{keys}, {FREE}"), workers(5.0), traffic.clone()).0.task_hours
    };
    let apart = alone("max_wait: 10s", &urgent) + alone("max_wait: 1h, min_tasks: 0", &bulk);
    let config = service(&format!("queue: [{{name: urgent, max_wait: 10s}}, {{name: bulk, max_wait: 1h}}], {FREE}"));
    let queues = [(urgent, 10.0), (bulk, 3600.0)].map(|(traffic, wait)| Played {
        traffic,
        max_wait: Seconds(wait),
        percentile: 95.0,
    });
    let together = scenario(&queues, &config, workers(5.0)).run(drop);
    assert!(
        together.promise_kept && together.task_hours <= 1.05 * apart,
        "{:?}, {} for {apart}",
        together.queues,
        together.task_hours
    );

    let (mut capped, mut late) = (config.clone(), Vec::new());
    capped.bounds.max = 4;
    scenario(&queues, &capped, workers(5.0))
        .run(|record| late.extend(record.late().filter_map(|late| late.queue.clone())));
    assert!(late.iter().filter(|queue| *queue == "bulk").count() > late.len() * 3 / 4, "{late:?}");
}

#[test]
fn the_late_messages_that_the_ticks_count_are_near_the_truth_even_for_a_short_promise() {
    for (job, max_wait, max_tasks) in [(2.0, 10, 12), (2.0, 30, 11), (8.0, 30, 11), (8.0, 30, 100), (60.0, 120, 11)] {
        // A hundred minutes hold few long jobs to work it out from.
        let error = if job < 60.0 { 0.03 } else { 0.06 };
        for broker in ["", ", broker: b"] {
            let config = crate::config::testing::load(&format!(
                "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}], services: [{{cluster: c, service: s,
                queue: q, concurrency: 1, max_wait: {max_wait}, max_tasks: {max_tasks}, {FREE}{broker}}}]}}"
            ));
            let (config, a_minute) = (&config.services[0], 60.0 / job);
            let queues =
                played(traffic(1, &[(40, 3.0 * a_minute), (20, 11.0 * a_minute), (40, 4.0 * a_minute)]), config);
            let mut records = Vec::new();
            let score = scenario(&queues, config, workers(job)).run(|record| records.push(record));
            let counted = counted_on_time(&records, &score);
            assert!(
                (counted - score.on_time).abs() < error,
                "{job} s{broker}, {max_wait} s: {counted} for {}",
                score.on_time
            );
        }
    }
}

#[test]
fn where_a_tenth_of_the_jobs_outlast_a_stop_the_default_guard_cuts_one_in_ten_thousand_and_still_scales_in() {
    let workers = Workers { variation: Some(1.2), clump: 5, ..workers(10.0) };
    let (score, _) = play_traffic("concurrency: 1, max_tasks: 1000", workers, generated_day(1));
    assert!(score.task_hours <= 430.0 && score.interrupted <= 10, "{} {}", score.task_hours, score.interrupted);
}

#[test]
fn a_backlog_in_the_workers_batches_is_seen_beside_parked_messages() {
    let workers = Workers { batch: 10, parked: (0.02, Seconds(1800.0)), ..workers(20.0) };
    let (score, records) = play(&format!("max_wait: 2m, {FREE}"), workers, &[(30, 30.0), (30, 150.0)].repeat(6));
    let counted = counted_on_time(&records, &score);
    assert!(score.promise_kept && (counted - score.on_time).abs() < 0.03, "{counted} for {}", score.on_time);
}

#[test]
fn tasks_are_not_stopped_only_to_be_launched_again_for_the_backlog_that_follows() {
    let (score, _) = play(&format!("max_wait: 60s, {FREE}"), workers(8.0), &[(600, 225.0)]);
    assert!(score.promise_kept && score.launches < 150, "{}", score.launches);
}

#[test]
fn a_large_budget_of_cuts_is_used_and_costs_little_more_than_no_guard() {
    let workers = Workers { variation: Some(0.6), stop_timeout: Seconds(120.0), ..workers(300.0) };
    let day = generated_day(2);
    let eighth = |counts: &[u32]| counts.iter().map(|count| count.div_ceil(8)).collect();
    let day = Traffic { history: eighth(&day.history), minutes: eighth(&day.minutes), ..day };
    let run = |keys: &str| play_traffic(&format!("max_wait: 10m, max_tasks: 500, {keys}"), workers, day.clone()).0;
    let (budget, free) = (run("max_interrupted: 1%"), run(FREE));
    let cost = budget.task_hours / free.task_hours;
    assert!(budget.interrupted * 100 <= budget.messages && cost < 1.3, "{} cut at {cost}", budget.interrupted);
}

#[test]
fn jobs_that_become_forty_times_as_long_are_not_measured_with_the_many_short_ones_before_them() {
    let config = service(&format!("max_tasks: 10, {FREE}"));
    let queues = played(traffic(1, &[(60, 240.0)]), &config);
    let slow_down = |cloud: &SimCloud, elapsed| {
        cloud.plant(0).workers.service_time = Seconds(if elapsed < 40 * 60 { 2.0 } else { 80.0 });
    };
    let mut records = Vec::new();
    scenario(&queues, &config, workers(2.0)).run_disturbed(slow_down, |record| records.push(record));
    let after_six_minutes = service_time(&records[46 * 4]);
    assert!((40.0..160.0).contains(&after_six_minutes), "{after_six_minutes}");
}

#[test]
fn a_first_service_time_from_a_few_jobs_puts_no_tasks_on_standby_for_the_whole_days_traffic() {
    let day = generated_day(1);
    let night = Traffic { minutes: day.minutes[..30].to_vec(), ..day };
    let (_, records) = play_traffic(FREE, Workers { variation: Some(1.2), clump: 5, ..workers(10.0) }, night);
    let most = records.iter().filter_map(Record::counts).map(|(_, tasks)| tasks).max();
    assert!(most <= Some(15), "{most:?}");
}

#[test]
fn a_new_queues_first_batch_begins_in_time_though_its_jobs_are_measured_only_minutes_later() {
    for seed in 1..=4 {
        let batch = traffic(seed, &[(10, 0.0), (1, 5000.0), (20, 0.0)]);
        let (score, _) = play_traffic(&format!("max_wait: 10m, max_tasks: 500, {FREE}"), workers(10.0), batch);
        assert!(score.promise_kept, "seed {seed}: {}", score.on_time);
    }
}

#[test]
fn the_late_end_of_a_batch_is_counted() {
    for (max_wait, max_tasks) in [("5m", 150), ("10m", 75), ("30m", 25)] {
        let keys = format!("max_wait: {max_wait}, max_tasks: {max_tasks}, {FREE}");
        let (score, records) = play(&keys, workers(10.0), &[(40, 10.0), (1, 5000.0), (60, 10.0)]);
        let error = counted_on_time(&records, &score) - score.on_time;
        assert!(!score.promise_kept && (-0.08..0.02).contains(&error), "{max_wait}: {} by {error}", score.on_time);
    }
}

#[test]
fn a_recurring_batch_that_the_promise_can_absorb_gets_no_tasks_of_its_own() {
    for (period, max_wait, most) in [(3, "5m", 1.1), (2, "1m", 1.4)] {
        let cron = [(1, 100.0 * period as f64), (period - 1, 0.0)].repeat(480 / period);
        let (score, _) = play(&format!("max_wait: {max_wait}, {FREE}"), workers(10.0), &cron);
        let cost = score.task_hours / score.work_hours;
        assert!(score.promise_kept && cost < most, "every {period} minutes: {cost}");
    }
}
