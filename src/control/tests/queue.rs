use super::*;

/// Ten workers, of which jobs of 10 s keep five busy.
fn half_busy(keys: &str) -> Case {
    Case::steady(keys, 10, 30.0, 5.0)
}

#[test]
fn messages_in_a_batch_are_waiting_and_what_no_batch_can_hold_is_parked() {
    let seen = |keys, in_flight| {
        let queue = half_busy(keys).depth(500, in_flight).outcome().queue;
        (queue.waiting, queue.jobs, queue.parked)
    };
    assert_eq!(seen("", 60), (550.0, 10.0, 0.0));
    assert_eq!(seen("", 150), (500.0, 10.0, 50.0));
    // The policies by depth are told a count of visible messages.
    assert_eq!(seen("policy: backlog, backlog_per_task: 100", 60), (500.0, 10.0, 0.0));
}

#[test]
fn among_parked_messages_the_jobs_are_those_that_the_traffic_explains() {
    let queue = half_busy("").depth(0, 40).outcome().queue;
    assert_eq!((queue.parked, queue.jobs, queue.murky), (30.0, 5.0 * 0.8, true));
    // An old message shows that five workers hold none either.
    assert_eq!(half_busy("").depth(0, 40).aged(900.0).outcome().queue.parked, 35.0);
    assert_eq!(half_busy("").depth(0, 40).aged(90.0).outcome().queue.parked, 30.0);
    let behind = half_busy("").depth(2, 40).aged(900.0).outcome().queue;
    assert_eq!((behind.parked, behind.jobs), (28.0, 10.0));
}

#[test]
fn an_old_message_alone_or_a_few_parked_among_many_cast_no_doubt() {
    assert_eq!(half_busy("").depth(0, 9).aged(900.0).outcome().queue.jobs, 9.0);
    let murky = |in_flight| Case::steady("", 100, 300.0, 50.0).depth(0, in_flight).outcome().queue.murky;
    assert_eq!((murky(119), murky(121)), (false, true));
}

#[test]
fn parked_messages_are_forgotten_over_twenty_minutes() {
    let parked = half_busy("").with(|case| case.memory.learnt.parked = 30.0).outcome().queue.parked;
    assert_near(parked, 30.0 * (-1.0_f64 / 20.0).exp());
}

#[test]
fn the_job_of_a_task_that_is_stopping_is_not_parked() {
    let parked = |minutes| Case::steady("", 20, 10.0, 20.0).scaled(minutes, 10).outcome().queue.parked;
    assert_eq!((parked(2), parked(6)), (0.0, 10.0));
}

#[test]
fn a_waiting_message_makes_a_worker_busy_unless_its_fifo_group_is_taken() {
    let busy = |fifo| {
        half_busy("").depth(100, 4).with(|case| case.seen.depth.as_mut().unwrap().fifo = fifo).outcome().queue.busy
    };
    assert_eq!((busy(false), busy(true)), (10.0, 4.0));
    assert!(!Depth { fifo: true, ..Depth::default() }.plus(Depth::default()).fifo);
}
