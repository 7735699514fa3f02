use super::*;

/// Jobs of 10 s keep 20 of 100 tasks busy.
fn too_many(keys: &str) -> Case {
    Case::steady(keys, 100, 120.0, 20.0)
}

#[test]
fn the_time_that_jobs_have_left_follows_from_the_oldest_of_them() {
    // The oldest of 20 jobs has run 1 + 1/2 + ... + 1/20 = 3.6 times the mean.
    let exposure = too_many("").aged(360.0).outcome().exposure;
    assert_near(exposure.time_left.unwrap().0, 100.0);
    assert_eq!(too_many("").aged(5.0).outcome().exposure.time_left, Some(Seconds(10.0)));
    // Behind two minutes of arrivals, that much of its age was spent waiting.
    let behind = too_many("").backlog(240).counted(30, |minute| minute.oldest_age = Some(Seconds(360.0)));
    assert_eq!(behind.outcome().exposure.longest_job, Some(Seconds(240.0)));
}

#[test]
fn an_oldest_message_that_stays_the_same_is_a_job_even_behind_a_backlog() {
    let ageing = |minute: &mut Minute| minute.oldest_age = Some(Seconds((minute.start - NOW + 700) as f64));
    let exposure = too_many("").backlog(5000).counted(10, ageing).outcome().exposure;
    assert_eq!(exposure.longest_job, Some(MINUTE * 7.0));
}

/// Every job is cut off by a stop, and a fifth of the tasks have one.
fn with_a_budget() -> Case {
    too_many("max_interrupted: 0.1%").aged(30.0).with(|case| case.seen.stop.timeout = Some(Seconds::ZERO))
}

#[test]
fn a_budget_is_earned_by_the_jobs_done_and_spent_by_the_last_hour_s_stops() {
    // 90% of a thousandth of 7,200 jobs pays for 32 stops.
    assert_eq!(with_a_budget().desired(), 100 - 32);
    let ten_went = with_a_budget().with(|case| case.memory.points[0].desired = 110);
    assert_eq!(ten_went.desired(), 100 - 22);
    let after_two_hours = with_a_budget().with(|case| case.memory.scaled_in_at = Some(NOW - 7200));
    assert_eq!(after_two_hours.desired(), 100 - 64);
}

#[test]
fn a_guard_holds_for_a_message_in_flight_and_for_a_job_whose_message_is_deleted() {
    let idle = || too_many("scale_in_guard: idle, service_time: 10m").aged(1.0);
    assert_eq!(
        idle().depth(0, 0).counted(60, |minute| (minute.sent, minute.deleted) = (Some(0.0), Some(1.0))).desired(),
        100
    );
    let silent = || {
        idle()
            .counted(60, |minute| (minute.sent, minute.deleted) = (Some(0.0), Some(0.0)))
            .lately(60, |point| point.busy = 0.0)
    };
    assert_eq!(silent().depth(0, 40).with(|case| case.memory.learnt.parked = 40.0).desired(), 100);
    assert_eq!(silent().depth(0, 0).desired(), 0);
}

#[test]
fn a_need_of_the_last_tick_still_counts() {
    let needed = |minutes_ago: usize| {
        too_many("scale_in_guard: none, max_wait: 0s, startup_time: 3m")
            .with(|case| case.memory.points[60 - minutes_ago].needed = 70)
            .desired()
    };
    assert!(needed(2) == 70 && needed(3) < 50);
}

#[test]
fn a_pool_takes_busy_tasks_back_only_where_no_job_would_be_cut_off() {
    let desired = |share, timeout| {
        let case = Case::steady("max_wait: 1h", 20, 120.0, 20.0).aged(30.0);
        let pool = Some(Allotment { share, most: 20 });
        case.with(|case| (case.seen.claims.pool, case.seen.stop.timeout) = (pool, Some(Seconds(timeout))))
            .outcome()
            .decision
    };
    assert_eq!([desired(1, 600.0), desired(1, 5.0)].map(|decision| decision.desired), [1, 20]);
    assert_eq!(desired(50, 600.0).reasons.last(), Some(&Reason::GuardInFlight { tasks: 20 }));
}

#[test]
fn the_stop_timeout_that_is_offered_cuts_off_one_job_in_a_hundred() {
    let stop = StopFacts { timeout: Some(Seconds(30.0)), ..StopFacts::default() };
    assert_eq!(remedies(stop, Exposure::of_mean(Seconds(100.0)))[0], Remedy::StopTimeout { timeout: Seconds(461.0) });
}

#[test]
fn the_last_task_stays_while_a_message_is_delayed_or_the_last_tick_needed_it() {
    let silent = || {
        let case = Case::steady("max_wait: 1h, scale_in_guard: none", 1, 60.0, 1.0).depth(0, 0);
        case.counted(60, |minute| minute.sent = Some(0.0)).lately(60, |point| point.busy = 0.0)
    };
    assert_eq!(silent().desired(), 0);
    assert_eq!(silent().lately(1, |point| point.needed = 1).desired(), 1);
    assert_eq!(silent().lately(1, |point| point.busy = 1.0).outcome().queue.quiet_for, Some(Seconds::ZERO));
    assert_eq!(silent().with(|case| case.seen.depth.as_mut().unwrap().delayed = 1).desired(), 1);
}
