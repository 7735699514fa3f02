use super::*;

/// Ten messages a second of 10 s, on too few tasks. Tasks start in a minute, so the reaction time is 126 s.
fn short_of_tasks(keys: &str) -> Case {
    Case::steady(keys, 100, 600.0, 100.0)
}

fn cautious(more: f64, case: Case) -> Case {
    case.with(|case| case.memory.learnt.caution = Some(1.63 + more))
}

#[test]
fn erlang_c_aims_for_fewer_late_messages_as_caution_rises() {
    for more in [-1.0, 0.0, 2.0_f64] {
        let late = 0.05 * (-std::f64::consts::SQRT_2 * 0.7 * more).exp();
        let tasks = erlang::Steady { load: 100.0, service_time: 10.0 }.workers(0.0, late);
        let reasons = cautious(more, short_of_tasks("max_wait: 0s")).outcome().decision.reasons;
        assert!(matches!(reasons[0], Reason::Steady { tasks: steady, .. } if steady == tasks), "{reasons:?}");
    }
}

/// The messages a second that are planned for beyond the rate of 10.
fn reserve(max_wait: f64, more_caution: f64, rush: f64) -> f64 {
    let case = short_of_tasks(&format!("max_wait: {max_wait}s"))
        .with(|case| (case.seen.outlook.rush, case.seen.bounds.max) = (Rate(rush), MAX_TASKS));
    let reasons = cautious(more_caution, case).outcome().decision.reasons;
    let Some(&Reason::Reserve { messages, within, .. }) = reasons.last() else { panic!("{reasons:?}") };
    (messages - 10.0 * (within.0 - 0.85 * max_wait)) / within.0
}

#[test]
fn the_rush_reserve_grows_with_caution_and_shrinks_as_the_queue_can_hold_the_rush() {
    assert_near(reserve(0.0, 0.0, 10.0), 16.0);
    assert_near(reserve(63.0, 0.0, 40.0), 64.0 / 4.0);
    assert_near(reserve(0.0, 2.0, 10.0), 16.0 * 0.6_f64.exp() + 2.0 * 6.0);
    assert_near(reserve(0.0, 2.0, 0.0), 2.0 * 6.0);
}

#[test]
fn a_forecast_rise_is_served_on_top_of_the_rate() {
    let case = Case::steady("max_wait: 10s", 200, 600.0, 100.0).with(|case| case.seen.outlook.rise = Rate(5.0));
    let reasons = case.outcome().decision.reasons;
    let Reason::Forecast { rate, tasks } = reasons[1] else { panic!("{reasons:?}") };
    assert_near(rate.0, 15.0);
    assert!((151..160).contains(&tasks), "{tasks}");
}

#[test]
fn tasks_on_their_way_are_counted_on_and_not_asked_for_again() {
    let behind = || Case::steady("max_wait: 5m", 10, 60.0, 10.0).depth(3000, 10);
    let first = behind().outcome().decision;
    let asked = first.desired;
    let next = behind().with(|case| (case.seen.tasks.desired, case.memory.last_desired) = (asked, Some(asked)));
    assert!(asked > 100);
    let next = next.outcome().decision;
    assert_eq!((next.desired, next.needed), (asked, first.needed));
}

#[test]
fn a_backlog_gets_no_more_than_a_worker_for_each_message() {
    let long_jobs = Case::steady("max_wait: 10m", 10, 0.01, 10.0).counted(60, |minute| minute.sent = Some(0.0));
    assert_eq!(long_jobs.backlog(30).desired(), 40);
}

#[test]
fn a_threshold_must_be_passed_and_not_just_met() {
    let desired = |visible: u64| {
        let keys = "policy: threshold, scale_out_above: 100, scale_in_below: 20, scale_in_guard: none";
        Case::steady(keys, 10, 60.0, 10.0).backlog(visible).desired()
    };
    assert_eq!([19, 20, 100, 101].map(desired), [9, 10, 10, 11]);
}

#[test]
fn without_rates_a_doubling_waits_for_the_last_one_and_for_a_backlog_that_will_not_clear() {
    let blind = |before: u64| {
        let case = Case::steady("max_wait: 2h", 10, 60.0, 10.0).backlog(before).depth(1000, 10);
        case.with(|case| (case.seen.traffic, case.memory.learnt) = Default::default())
    };
    // They have waited an hour, and half of the other hour is counted on.
    assert_eq!((blind(1030).desired(), blind(1040).desired()), (20, 10));
    let running = |tasks| {
        blind(1000).with(|case| (case.memory.scaled_out_at, case.seen.tasks.running) = (Some(NOW - 120), tasks))
    };
    assert_eq!((running(5).desired(), running(6).desired()), (10, 20));
}

#[test]
fn without_rates_no_task_goes_while_messages_wait() {
    let needed = |visible| {
        let case = Case::steady("max_wait: 2h", 30, 60.0, 9.0).depth(visible, 9);
        case.with(|case| (case.seen.traffic, case.memory) = Default::default()).outcome().decision.needed
    };
    assert_eq!((needed(0), needed(25)), (9 + 2 * 3, 30));
}
