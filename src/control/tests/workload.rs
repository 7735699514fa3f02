use super::*;

/// One message a second, of 10 s, on ten workers.
fn full(keys: &str) -> Case {
    Case::steady(keys, 10, 60.0, 10.0)
}

#[test]
fn caution_starts_by_the_percentile_and_falls_by_one_in_six_punctual_hours() {
    assert_near(full("").outcome().workload.caution, 1.63);
    assert_near(full("percentile: 99").outcome().workload.caution, 2.77);
    assert_near(steered(full("")), -1.0 / 360.0);
}

fn steered(case: Case) -> f64 {
    case.with(|case| case.memory.learnt.caution = Some(2.0)).outcome().workload.caution - 2.0
}

#[test]
fn late_messages_raise_caution_only_where_more_tasks_could_have_been_run() {
    let late = |keys| full(keys).backlog(200);
    assert_near(steered(late("")), (1.0 / (0.55 * 0.05) - 1.0) / 360.0);
    for helpless in [
        late("paused: true"),
        late("").with(|case| case.seen.tasks.paused_by_tag = true),
        late("").with(|case| case.seen.dry_run = true),
        late("").with(|case| case.seen.bounds.max = 10),
        late("").with(|case| case.seen.claims.pool = Some(Allotment { share: 10, most: 10 })),
        late("").with(|case| case.memory.remember(Point { at: NOW - 1, ..case.memory.points[59] })),
    ] {
        assert_eq!(steered(helpless), 0.0);
    }
}

#[test]
fn the_waiting_messages_are_the_latest_arrivals() {
    let backlog = full("max_wait: 10m").backlog(300).outcome().workload.backlog;
    // Two arrivals more are allowed for than are waiting.
    assert_near(backlog.oldest_wait().0, 302.0);
    assert_near(backlog.older_than(Seconds(200.0)), 300.0 * 102.0 / 302.0);
    // Each cohort spans at least 75 s, and all that are overdue are one.
    assert_eq!(backlog.0.len(), 3);
    assert_eq!(full("max_wait: 1m").backlog(300).outcome().workload.backlog.0.len(), 2);

    let minutes = [120.0, 0.0, 60.0].map(|sent| Minute { sent: Some(sent), ..Minute::default() });
    assert_eq!([30.0, 90.0, 500.0].map(|waiting| wait_at_end(&minutes, waiting).0), [30.0, 135.0, 180.0]);
}

#[test]
fn the_arrivals_of_a_queue_that_is_served_first_are_not_among_those_that_wait() {
    let case = Case::steady("max_wait: 1h", 100, 600.0, 100.0).backlog(998);
    let backlog = case.with(|case| case.seen.claims.ahead = Rate(400.0 / 60.0)).outcome().workload.backlog;
    // Of 600 a minute, 400 go first, give or take 40.
    assert_near(backlog.oldest_wait().0, 1000.0 / 160.0 * 60.0);
}

#[test]
fn the_rate_follows_the_busy_workers_before_cloudwatch_reports_it() {
    // Jobs of two minutes. Ten a second for a minute leave 1200 - 1080 / √e of them running.
    let steady = || Case::steady("", 2000, 60.0, 120.0);
    assert_near(steady().outcome().workload.arrivals.unwrap().rate.0, 1.0);
    let arrivals = steady().depth(0, 545).outcome().workload.arrivals.unwrap();
    assert!((9.5..10.1).contains(&arrivals.rate.0) && arrivals.sustained == Rate(1.0), "{arrivals:?}");
}

#[test]
fn the_spread_is_that_of_the_last_hour_and_a_rise_is_believed_sooner_than_a_fall() {
    let arrivals = |scatter: f64, last: f64| {
        let case = Case::steady("", 200, 600.0, 100.0).with(|case| case.memory = Memory::default());
        let case = case
            .counted(60, |minute| (minute.sent, minute.deleted) = (Some(600.0 + scatter * noise(minute.start)), None));
        case.counted(3, |minute| minute.sent = Some(last)).outcome().workload.arrivals.unwrap()
    };
    let (even, uneven) = (arrivals(0.0, 600.0), arrivals(300.0, 600.0));
    // An even scatter of 300 a minute has a standard deviation of 2.9 a second.
    assert!(even.spread.0 < 0.1 && (2.0..4.5).contains(&uneven.spread.0), "{even:?} {uneven:?}");
    let moved = |last| (arrivals(300.0, last).rate - uneven.rate).0;
    assert!(moved(900.0) > -1.4 * moved(300.0) && moved(900.0) < 3.5, "{} {}", moved(900.0), moved(300.0));
    assert!(moved(6000.0) > 85.0);
}

#[test]
fn the_service_time_is_that_of_the_last_350_jobs_and_thin_traffic_leans_on_the_usual() {
    let slowed = full("").backlog(200).counted(20, |minute| minute.deleted = Some(30.0));
    let slowed = slowed.with(|case| case.memory.learnt.service_time = Some(Seconds(20.0)));
    assert_near(slowed.outcome().workload.service_time.unwrap().0, 20.0);
    // 58 jobs of two minutes, and the usual one minute as if it were 200 more.
    let thin = Case::steady("", 5, 1.0, 2.0).with(|case| case.memory.learnt.usual_service_time = Some(MINUTE));
    assert_near(thin.outcome().workload.service_time.unwrap().0, (58.0 * 120.0 + 200.0 * 60.0) / 258.0);
}

#[test]
fn messages_that_linger_lower_the_service_time_until_a_backlog_measures_it() {
    assert_near(full("").aged(900.0).outcome().workload.service_time.unwrap().0, 10.0 * 0.8_f64.sqrt());
    assert_near(full("").aged(900.0).backlog(200).outcome().workload.service_time.unwrap().0, 10.0);
}

#[test]
fn messages_that_a_rush_left_parked_do_not_lengthen_the_service_time() {
    let service_time = |parked, busy| {
        let after_a_rush = Case::steady("", 200, 600.0, 100.0).backlog(500).aged(900.0).depth(0, 130);
        let case = after_a_rush.lately(20, |point| (point.waiting, point.busy) = (0.0, busy));
        case.with(|case| case.memory.learnt.parked = parked).outcome().workload.service_time.unwrap().0
    };
    assert_near(service_time(30.0, 110.0), 10.0);
    assert_near(service_time(30.0, 90.0), 9.0);
    assert_near(service_time(0.0, 110.0), 11.0);
}

fn launching(seconds: f64, learnt: f64, case: Case) -> Case {
    case.with(|case| {
        (case.seen.launch_time, case.memory.learnt.startup_time) = (Some(Seconds(seconds)), Some(Seconds(learnt)))
    })
}

#[test]
fn a_boot_is_remembered_and_ecs_s_own_scatter_is_not() {
    let startup_time = |learnt| launching(60.0, learnt, full("")).outcome().workload.startup_time.0;
    assert_eq!(startup_time(70.0), 60.0);
    assert_near(startup_time(180.0), 180.0);
}

#[test]
fn a_boot_shows_in_the_minutes_by_which_the_work_lags_the_tasks() {
    let startup_time = |keys, lag: i64, a_worker: f64| {
        let case = Case::steady(keys, 10, 10.0 * a_worker, 10.0).backlog(5000).scaled(20, 40).depth(5000, 40);
        let work = Some(40.0 * a_worker);
        let case = case.counted(19 - lag, |minute| (minute.received, minute.deleted) = (work, work));
        launching(60.0, 60.0, case).outcome().workload.startup_time.0
    };
    assert_eq!((startup_time("", 0, 60.0), startup_time("", 2, 60.0)), (60.0, 150.0));
    // So few messages could be chance.
    assert_eq!(startup_time("", 2, 0.2), 60.0);
    assert_eq!(startup_time("startup_time: 45s", 2, 60.0), 45.0);
}

#[test]
fn tasks_count_as_starting_until_they_have_booted() {
    let starting = |minutes| launching(30.0, 200.0, full("").scaled(minutes, 30)).outcome().workload.starting;
    let [Launch { ready_in, tasks: 20 }] = starting(2)[..] else { panic!("{:?}", starting(2)) };
    assert_near(ready_in.0, 200.0 * 1.1 - 120.0);
    assert_eq!(starting(5), []);
}

#[test]
fn workers_cannot_have_worked_for_longer_than_they_were_there() {
    // Ten workers did 3,600 messages in ten minutes, less 180 for luck, whatever was usual before.
    let quicker = Case::steady("", 10, 360.0, 10.0).with(|case| {
        case.memory.learnt =
            Learnt { service_time: Some(Seconds(1.0)), usual_service_time: Some(MINUTE), ..Learnt::default() };
    });
    assert_near(quicker.outcome().workload.service_time.unwrap().0, 6000.0 / 3420.0);
}

#[test]
fn a_minute_in_which_most_tasks_were_lost_measures_nothing() {
    let case = Case::steady("", 10, 600.0, 10.0).backlog(5000);
    let lost = case.with(|case| case.memory.points[58].running = 4);
    assert_near(lost.outcome().workload.service_time.unwrap().0, 1.0);
}
