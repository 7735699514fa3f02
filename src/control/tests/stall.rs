use super::*;

fn ceiling(case: Case) -> Option<(Stall, u32)> {
    case.outcome().workload.ceiling.map(|ceiling| (ceiling.stall, ceiling.tasks))
}

/// Ten workers did `before` messages a minute. For eight minutes there have been `tasks`, which do `after`.
fn widened(before: f64, tasks: u32, after: f64) -> Case {
    let case = Case::steady("", 10, before, 10.0).backlog(5000).scaled(8, tasks).depth(5000, tasks.into());
    case.lately(6, |point| point.busy = tasks.into())
        .counted(7, |minute| (minute.received, minute.deleted) = (Some(after), Some(after)))
}

#[test]
fn added_tasks_are_futile_if_they_bring_under_a_fifth_of_their_work() {
    assert_eq!(ceiling(widened(600.0, 30, 820.0)), Some((Stall::NoProgress, 10)));
    assert_eq!(ceiling(widened(600.0, 30, 860.0)), None);
    // Too close a count shows nothing.
    assert_eq!(ceiling(widened(600.0, 13, 600.0)), None);
}

#[test]
fn a_shortfall_that_chance_explains_is_no_stall() {
    // Over three minutes, twice the workers should add 3n messages, give or take the root of 15n.
    assert_eq!(ceiling(widened(14.0, 20, 14.0)), None);
    assert_eq!(ceiling(widened(16.0, 20, 16.0)), Some((Stall::NoProgress, 10)));
}

#[test]
fn workers_that_finish_nothing_have_long_jobs_only_if_they_hold_what_they_took() {
    let all_fail = |received: f64, in_flight| {
        let case = Case::steady("", 10, 60.0, 10.0).backlog(5000).depth(5000, in_flight);
        let case = case.counted(60, |minute| (minute.received, minute.deleted) = (Some(received), Some(0.0)));
        case.outcome().workload.ceiling.map(|ceiling| ceiling.all_fail)
    };
    assert_eq!([all_fail(0.0, 5), all_fail(0.0, 100)], [None, None]);
    assert_eq!([all_fail(0.0, 4), all_fail(0.0, 101), all_fail(60.0, 10)], [Some(false), Some(false), Some(true)]);
    assert!(
        !widened(600.0, 30, 600.0)
            .counted(60, |minute| minute.received = Some(900.0))
            .outcome()
            .workload
            .ceiling
            .unwrap()
            .all_fail
    );
}

#[test]
fn a_tenth_of_the_tasks_may_be_missing() {
    let with_running = |running| {
        let case = Case::steady("", 100, 60.0, 10.0).lately(10, |point| point.running = running);
        ceiling(case.with(|case| case.seen.tasks.running = running))
    };
    assert_eq!((with_running(90), with_running(89)), (None, Some((Stall::NotStarting { missing: 11 }, 110))));
}

/// Behind a backlog, 8 workers held `narrow` messages. For some minutes there have been 40, which hold `wide`.
fn fifo(narrow: f64, minutes: usize, wide: u64) -> Case {
    let case = Case::steady("", 8, 60.0, 8.0).backlog(5000).counted(60, |minute| minute.deleted = None);
    let case = case.lately(60, |point| point.busy = narrow).scaled(minutes, 40).depth(5000, wide);
    case.lately(minutes - 2, |point| point.busy = wide as f64)
        .with(|case| case.seen.depth.as_mut().unwrap().fifo = true)
}

#[test]
fn a_fifo_queue_gets_a_worker_for_each_group_and_one_spare() {
    assert_eq!(ceiling(fifo(8.0, 6, 12)), Some((Stall::FewGroups { workers: 12.0 }, 13)));
    // These workers rest for a quarter of their time, so twelve groups can use sixteen.
    assert_eq!(ceiling(fifo(6.0, 6, 12)), Some((Stall::FewGroups { workers: 16.0 }, 17)));
    assert_eq!(ceiling(fifo(8.0, 6, 12).depth(5000, 20)), Some((Stall::FewGroups { workers: 20.0 }, 21)));
}

#[test]
fn groups_are_not_few_where_workers_rest_or_most_are_busy_or_one_reading_says_so() {
    for case in [fifo(4.0, 6, 20), fifo(8.0, 6, 28), fifo(8.0, 3, 12), fifo(8.0, 6, 12).depth(0, 12)] {
        assert_eq!(ceiling(case), None);
    }
}

#[test]
fn a_stall_ends_with_its_backlog() {
    assert_eq!(ceiling(widened(600.0, 30, 600.0).depth(0, 30)), None);
}
