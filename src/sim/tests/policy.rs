//! The promises that the scaler keeps in the simulator, and at what cost.

use super::*;

#[test]
fn on_steady_traffic_the_promise_is_kept_without_flapping() {
    for (max_wait, most) in [("5s", 1.55), ("60s", 1.15), ("5m", 1.05)] {
        let (score, records) = play(
            &format!("max_wait: {max_wait}, {FREE}"),
            workers(10.0),
            &[(600, 120.0)],
        );
        let steps: Vec<i64> = records
            .iter()
            .filter_map(Record::counts)
            .map(|(from, to)| (i64::from(to) - i64::from(from)).signum())
            .collect();
        let undone_at_once = steps.windows(2).filter(|pair| *pair == [1, -1]).count();
        assert!(
            score.promise_kept && undone_at_once == 0,
            "{max_wait}: {}, {undone_at_once}",
            score.on_time
        );
        assert!(
            score.task_hours < most * score.work_hours,
            "{max_wait}: {}",
            score.task_hours / score.work_hours
        );
    }
}

#[test]
fn a_batch_due_in_a_day_gets_a_worker_or_two_which_go_promptly() {
    let (score, records) = play(
        "max_wait: 1d, min_tasks: 0",
        workers(10.0),
        &[(15, 0.0), (2, 1500.0), (600, 0.0)],
    );
    assert!(
        score.on_time == 1.0 && score.launches <= 2,
        "{}",
        score.launches
    );
    assert!(
        score.task_hours < score.work_hours + 0.1
            && records.last().unwrap().counts() == Some((0, 0)),
        "{}",
        score.task_hours
    );
}

#[test]
fn a_longer_wait_buys_higher_utilisation_and_fewer_launches() {
    let run = |max_wait| {
        play_traffic(
            &format!("max_wait: {max_wait}, {FREE}"),
            workers(10.0),
            generated_day(1),
        )
        .0
    };
    let tight = run("20s");
    let loose = run("15m");
    assert!(tight.promise_kept && loose.promise_kept);
    assert!(
        loose.task_hours < 0.85 * tight.task_hours && loose.launches < tight.launches / 2,
        "{} {}",
        loose.launches,
        tight.launches
    );
}

#[test]
fn each_peer_is_tuned_to_keep_the_promise_and_headroom_costs_less() {
    let config = service(&format!("max_tasks: 500, {FREE}"));
    let day = played(generated_day(3), &config);
    let scenario = scenario(&day, &config, workers(10.0));
    let headroom = scenario.run(drop);
    for peer in Peer::ALL {
        let (_, tuned) = peer.tune(&scenario, || ());
        assert!(
            headroom.promise_kept && tuned.promise_kept && headroom.task_hours < tuned.task_hours,
            "{peer:?}"
        );
    }
}

#[test]
fn parked_messages_rests_tiny_jobs_and_a_slow_boot_cost_about_the_work() {
    let waves = [
        (40, 1.0),
        (40, 2.0),
        (40, 3.0),
        (40, 1.5),
        (40, 3.0),
        (40, 1.0),
    ];
    for (a_minute, workers) in [
        (
            100.0,
            Workers {
                parked: Portion {
                    share: 0.14,
                    time: Seconds(3600.0),
                },
                ..workers(4.0)
            },
        ),
        (
            100.0,
            Workers {
                rest: Seconds(1.0),
                ..workers(3.0)
            },
        ),
        (
            1500.0,
            Workers {
                rest: Seconds(0.05),
                ..workers(0.05)
            },
        ),
        (
            60.0,
            Workers {
                boot: Seconds(120.0),
                ..workers(10.0)
            },
        ),
    ] {
        let (score, _) = play(
            &format!("max_wait: 90s, {FREE}"),
            workers,
            &waves.map(|(minutes, times)| (minutes, times * a_minute)),
        );
        let cost = score.task_hours / score.work_hours;
        assert!(
            score.promise_kept && cost < 1.4,
            "{} on time at {cost} times the work for {workers:?}",
            score.on_time
        );
    }
}

#[test]
fn a_long_boot_that_ecs_does_not_see_keeps_the_promise_once_it_is_stated() {
    let waves = [(30, 60.0), (30, 150.0)].repeat(8);
    let (score, _) = play(
        &format!("max_wait: 3m, startup_time: 3m, {FREE}"),
        Workers {
            boot: Seconds(120.0),
            ..workers(10.0)
        },
        &waves,
    );
    assert!(score.promise_kept, "{}", score.on_time);
}

#[test]
fn a_long_promise_with_long_jobs_keeps_about_the_load() {
    let (score, records) = play(
        &format!("max_wait: 2h, {FREE}"),
        workers(1200.0),
        &[(900, 1.0)],
    );
    let fewest = records
        .iter()
        .filter_map(Record::counts)
        .map(|(_, tasks)| tasks)
        .min();
    assert!(
        score.promise_kept && fewest >= Some(10),
        "{} with {fewest:?}",
        score.on_time
    );
}

#[test]
fn clumps_of_twenty_cost_little_more_and_a_minutes_messages_at_once_cost_a_third_more() {
    let task_hours = |clump| {
        let mut total = 0.0;
        for seed in 1..=3 {
            let (score, _) = play_traffic(
                &format!("max_wait: 90s, {FREE}"),
                Workers {
                    clump,
                    ..workers(4.0)
                },
                traffic(seed, &[(360, 200.0)]),
            );
            assert!(score.promise_kept, "{}", score.on_time);
            total += score.task_hours;
        }
        total
    };
    let singly = task_hours(1);
    for (clump, most) in [(20, 1.06), (200, 1.35)] {
        let cost = task_hours(clump) / singly;
        assert!(cost < most, "clumps of {clump}: {cost}");
    }
}

#[test]
fn a_recurring_rush_is_on_time_only_with_the_forecast() {
    let hours = [(50, 20.0), (10, 400.0)].repeat(8);
    let run = |forecast| {
        let day = Traffic {
            history: traffic(2, &hours).minutes,
            ..traffic(1, &hours)
        };
        play_traffic(
            &format!("max_wait: 20s, forecast: {forecast}, {FREE}"),
            workers(6.0),
            day,
        )
        .0
    };
    let with = run(true);
    let without = run(false);
    assert!(
        with.promise_kept && !without.promise_kept,
        "{} and {}",
        with.on_time,
        without.on_time
    );
}

#[test]
fn a_broker_is_scaled_as_well_as_sqs_and_needs_no_history() {
    let brokers = "brokers: [{broker: b, kind: bullmq, url: 'redis://jobs'}]";
    let entry = format!("{{cluster: c, service: s, queue: q, broker: b, max_tasks: 100, {FREE}}}");
    let config = crate::config::testing::load(&format!("{{{brokers}, services: [{entry}]}}"))
        .services
        .remove(0);
    let score = scenario(&played(generated_day(1), &config), &config, workers(10.0)).run(drop);
    let in_sqs = play_traffic(FREE, workers(10.0), generated_day(1)).0;
    assert!(
        score.promise_kept && score.task_hours < 1.05 * in_sqs.task_hours,
        "{} {}",
        score.task_hours,
        in_sqs.task_hours
    );
}

/// Plays an hour with a scheduled minimum of 50 tasks, in which Spot has no capacity from minute 15 to minute 25.
/// Checks at every tick that the count stays between that minimum and the pool's limit. Returns the running tasks
/// of the primary and the fallback at the minutes 15, 25, 40 and 59.
fn running_through_a_spot_outage(pool_limit: Option<u32>) -> [[u32; 2]; 4] {
    let most = pool_limit.unwrap_or(160);
    let pool = if pool_limit.is_some() { "pool: db" } else { "" };
    let schedule = "schedules: [{cron: '0 0 * * *', duration: 1d, min_tasks: 50}]";
    let overflow = "overflow_to: {service: t, max_tasks: 60}";
    let entry = format!(
        "{{cluster: c, service: s, queue: q, max_tasks: 100, {overflow}, {schedule}, {pool}}}"
    );
    let text = format!("{{pools: [{{pool: db, max_tasks: {most}}}], services: [{entry}]}}");
    let services = crate::config::testing::load(&text).services;
    let queues = played(traffic(1, &[(60, 60.0)]), &services[0]);
    let cloud = SimCloud::new([Plant::with_tasks(
        &scenario(&queues, &services[0], workers(2.0)),
        50,
    )]);
    let mut scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut run_until = |minute: i64| {
        let next = cloud.plant(0).now + 15;
        for elapsed in (next..=minute * 60).step_by(15) {
            let now = cloud.advance(elapsed);
            scaler.tick(&cloud, &services, now).now_or_never().unwrap();
            assert!((50..=most).contains(&cloud.plant(0).counts().desired));
        }
        let plant = cloud.plant(0);
        [0, 1].map(|target| plant.tasks.counts(target, plant.now as f64).running)
    };
    let before = run_until(15);
    cloud.plant(0).tasks.reclaim(0, 900.0);
    let during = run_until(25);
    cloud.plant(0).tasks.targets[0].no_capacity = false;
    [before, during, run_until(40), run_until(59)]
}

#[test]
fn a_scheduled_minimum_runs_on_demand_while_spot_is_out_and_is_back_on_spot_soon_after() {
    for pool_limit in [None, Some(60)] {
        let [before, during, soon_after, later] = running_through_a_spot_outage(pool_limit);
        assert_eq!([before, soon_after, later], [[50, 0]; 3], "{pool_limit:?}");
        assert!(during[1] >= 45, "{pool_limit:?}: {during:?}");
    }
}

/// To try Spot again, the pair would have to pass the pool's limit or fall below the minimum. The primary is still asked for
/// one task, which takes its room in the pool, so only 49 run while Spot is out.
#[test]
fn a_minimum_that_fills_its_pool_stays_on_demand_after_spot_is_back() {
    let running = running_through_a_spot_outage(Some(50));
    assert_eq!(running, [[50, 0], [0, 49], [1, 49], [1, 49]]);
}

#[test]
fn one_service_keeps_an_urgent_and_a_bulk_promise_for_no_more_than_two_services_cost() {
    let urgent = traffic(1, &[(480, 36.0)]);
    let bulk = traffic(2, &[(1, 3000.0), (119, 0.0)].repeat(4));
    let alone = |keys: &str, traffic: &Traffic| {
        play_traffic(&format!("{keys}, {FREE}"), workers(5.0), traffic.clone())
            .0
            .task_hours
    };
    let apart = alone("max_wait: 10s", &urgent) + alone("max_wait: 1h, min_tasks: 0", &bulk);
    let config = service(&format!(
        "queue: [{{name: urgent, max_wait: 10s}}, {{name: bulk, max_wait: 1h}}], {FREE}"
    ));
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

    let mut capped = config.clone();
    let mut late = Vec::new();
    capped.bounds.max = 4;
    scenario(&queues, &capped, workers(5.0))
        .run(|record| late.extend(record.late().filter_map(|late| late.queue.clone())));
    assert!(
        late.iter().filter(|queue| *queue == "bulk").count() > late.len() * 3 / 4,
        "{late:?}"
    );
}

#[test]
fn tasks_are_not_stopped_only_to_be_launched_again_for_the_backlog_that_follows() {
    let (score, _) = play(
        &format!("max_wait: 60s, {FREE}"),
        workers(8.0),
        &[(600, 225.0)],
    );
    assert!(
        score.promise_kept && score.launches < 150,
        "{}",
        score.launches
    );
}

#[test]
fn a_new_queues_first_batch_begins_in_time_though_its_jobs_are_measured_only_minutes_later() {
    for seed in 1..=4 {
        let batch = traffic(seed, &[(10, 0.0), (1, 5000.0), (20, 0.0)]);
        let (score, _) = play_traffic(
            &format!("max_wait: 10m, max_tasks: 500, {FREE}"),
            workers(10.0),
            batch,
        );
        assert!(score.promise_kept, "seed {seed}: {}", score.on_time);
    }
}

#[test]
fn a_recurring_batch_that_the_promise_can_absorb_gets_no_tasks_of_its_own() {
    for (period, max_wait, most) in [(3, "5m", 1.1), (2, "1m", 1.4)] {
        let cron = [(1, 100.0 * period as f64), (period - 1, 0.0)].repeat(480 / period);
        let (score, _) = play(
            &format!("max_wait: {max_wait}, {FREE}"),
            workers(10.0),
            &cron,
        );
        let cost = score.task_hours / score.work_hours;
        assert!(
            score.promise_kept && cost < most,
            "every {period} minutes: {cost}"
        );
    }
}

#[test]
fn after_a_rush_a_small_service_keeps_no_second_task_for_a_fraction_of_a_spare_worker() {
    let keys = format!("max_wait: 30s, concurrency: 4, {FREE}");
    let (_, records) = play(&keys, workers(6.0), &[(10, 70.0), (50, 24.0)]);
    let later = Vec::from_iter(
        records[20 * 4..]
            .iter()
            .filter_map(Record::counts)
            .map(|(_, tasks)| f64::from(tasks)),
    );
    let mean = later.iter().sum::<f64>() / later.len() as f64;
    assert!(mean < 1.4, "{mean}");
}

#[test]
fn a_count_that_is_held_for_tasks_that_load_says_so() {
    let workers = Workers {
        boot: Seconds(600.0),
        concurrency: Some(1),
        ..workers(5.0)
    };
    let keys = "policy: backlog, backlog_per_task: 10, min_tasks: 0, scale_in_cooldown: 0s, \
                schedules: [{from: '2026-03-04T00:50Z', duration: 3m, min_tasks: 12}]";
    let (_, records) = play(keys, workers, &[(49, 0.0), (1, 20.0), (5, 0.0)]);
    let last = records.last().unwrap();
    assert_eq!(last.counts(), Some((12, 12)));
    assert!(last.why().contains("so none is stopped"), "{}", last.why());
}
