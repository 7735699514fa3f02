//! What the guards cut off, and what they cost.

use super::*;

#[test]
fn under_the_agent_long_jobs_are_on_time_with_fewer_launches_than_jobs() {
    for seed in 1..=3 {
        let workers = Workers {
            shield: Shield::Agent,
            ..workers(1800.0)
        };
        let (score, _) = play_traffic(
            "max_wait: 3m",
            workers,
            traffic(seed, &[(1440, 50.0 / 60.0)]),
        );
        assert!(
            score.promise_kept && score.launches < score.messages && score.interrupted == 0,
            "{} {}",
            score.on_time,
            score.launches
        );
    }
}

#[test]
fn a_few_long_jobs_behind_a_backlog_are_not_cut_off() {
    let mixed = Workers {
        long_jobs: Portion {
            share: 1.0 / 400.0,
            time: Seconds(600.0),
        },
        ..workers(2.0)
    };
    for seed in 1..=5 {
        let batch = traffic(seed, &[(10, 0.0), (1, 24_000.0), (180, 0.0)]);
        let (score, records) = play_traffic("max_wait: 1h, max_tasks: 20", mixed, batch);
        assert_eq!(
            (score.interrupted, records.last().unwrap().counts()),
            (0, Some((1, 1))),
            "seed {seed}"
        );
    }
}

#[test]
fn long_jobs_cost_much_by_default_are_cut_off_without_a_guard_and_cost_little_with_the_agent() {
    let run = |keys: &str, shield| {
        let workers = Workers {
            shield,
            stop_timeout: Seconds(120.0),
            ..workers(300.0)
        };
        play_traffic(&format!("max_wait: 10m, {keys}"), workers, thin_day(20)).0
    };
    let auto = run("", Shield::None);
    let free = run(FREE, Shield::None);
    let agent = run("", Shield::Agent);
    let budget = run("max_interrupted: 1%", Shield::None);
    assert!(
        auto.interrupted == 0 && auto.task_hours > 1.5 * free.task_hours && free.interrupted > 50,
        "{auto:?}"
    );
    assert!(
        agent.interrupted == 0 && agent.promise_kept && agent.task_hours < 1.1 * free.task_hours,
        "{agent:?}"
    );
    assert!(
        budget.interrupted * 100 <= budget.messages && budget.task_hours < 0.85 * auto.task_hours,
        "{budget:?}"
    );
}

#[test]
fn where_a_tenth_of_the_jobs_outlast_a_stop_the_default_guard_cuts_one_in_ten_thousand_and_still_scales_in()
 {
    let workers = Workers {
        variation: Some(1.2),
        clump: 5,
        ..workers(10.0)
    };
    let (score, _) = play_traffic("concurrency: 1, max_tasks: 1000", workers, generated_day(1));
    assert!(
        score.task_hours <= 430.0 && score.interrupted <= 10,
        "{} {}",
        score.task_hours,
        score.interrupted
    );
}

#[test]
fn a_large_budget_of_cuts_is_used_and_costs_little_more_than_no_guard() {
    let workers = Workers {
        variation: Some(0.6),
        stop_timeout: Seconds(120.0),
        ..workers(300.0)
    };
    let run = |keys: &str| {
        play_traffic(
            &format!("max_wait: 10m, max_tasks: 500, {keys}"),
            workers,
            thin_day(8),
        )
        .0
    };
    let budget = run("max_interrupted: 1%");
    let free = run(FREE);
    let cost = budget.task_hours / free.task_hours;
    assert!(
        budget.interrupted * 100 <= budget.messages && cost < 1.3,
        "{} cut at {cost}",
        budget.interrupted
    );
}
