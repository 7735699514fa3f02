//! Stories of one agent's watch, on a fake clock.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use futures::FutureExt;

use super::*;

const HOUR: f64 = 3600.0;

/// A service whose only task is the agent's, until that is replaced.
#[derive(Default)]
struct FakeEcs {
    /// How requests to protect the task fail. Removing the protection always works.
    protection_failure: Cell<Option<FailureKind>>,
    /// How all other calls fail.
    api_failure: Cell<Option<FailureKind>>,
    /// A second deployment is replacing the agent's, and has one task that works.
    is_replaced: Cell<bool>,
    bake_time: Seconds,
    /// The argument of each successful call of `set_protection`.
    leases: RefCell<Vec<Option<Seconds>>>,
    api_calls: Cell<u32>,
}

impl FakeEcs {
    /// Counts a call, and answers it with the value unless the API is failing.
    fn answer<T>(&self, value: T) -> Answer<T> {
        self.api_calls.update(|calls| calls + 1);
        match self.api_failure.get() {
            Some(kind) => Err(Failure::new(kind, "no")),
            None => Ok(value),
        }
    }
}

fn working_task(deployment: &str) -> Task {
    Task {
        arn: deployment.into(),
        deployment: deployment.into(),
        health: Health::Working,
        ..Task::default()
    }
}

impl Scheduler for FakeEcs {
    async fn set_protection(&self, lease: Option<Seconds>) -> Answer<()> {
        if lease.is_some()
            && let Some(kind) = self.protection_failure.get()
        {
            return Err(Failure::new(kind, "no"));
        }
        self.leases.borrow_mut().push(lease);
        Ok(())
    }

    async fn this_task(&self) -> Answer<Task> {
        self.answer(working_task("old"))
    }

    async fn service(&self, _: &str) -> Answer<Service> {
        let is_replaced = self.is_replaced.get();
        self.answer(Service {
            desired: 1,
            running: if is_replaced { 2 } else { 1 },
            pending: 0,
            minimum_healthy: 1,
            bake_time: self.bake_time,
            deployments: vec![Deployment {
                id: "old".into(),
                outgoing: is_replaced,
                running: 1,
                desired: None,
            }],
        })
    }

    async fn running_tasks(&self, _: &str) -> Answer<Vec<Task>> {
        self.answer(vec![working_task("old"), working_task("new")])
    }

    async fn draining_hosts(&self, _: &[String]) -> Answer<HashSet<String>> {
        Ok(HashSet::new())
    }
}

fn new_watch() -> Watch {
    Watch::new(Seconds(30.0), Some(Seconds(1800.0)), 0.3)
}

/// Takes every step that is due up to this second.
fn run_until(watch: &mut Watch, ecs: &FakeEcs, end: f64) {
    let mut now = Seconds::ZERO;
    while watch.next_step_at().0 <= end {
        now = now.max(watch.next_step_at());
        let _ = watch.step(ecs, now).now_or_never();
    }
}

#[test]
fn while_renewals_are_refused_the_task_stays_protected_and_leaves_in_good_time() {
    let ecs = FakeEcs::default();
    let mut watch = new_watch();
    run_until(&mut watch, &ecs, 60.0);
    ecs.protection_failure.set(Some(FailureKind::Blocked));
    run_until(&mut watch, &ecs, 41.0 * HOUR);
    assert_eq!(watch.leave_reason, None);
    run_until(&mut watch, &ecs, 43.0 * HOUR);
    assert_eq!(watch.leave_reason, Some(LeaveReason::Expiring));
    assert!(watch.is_protected(Seconds(47.9 * HOUR)));
}

#[test]
fn without_a_route_to_the_api_protection_is_given_up_after_five_minutes_and_taken_again_later() {
    let ecs = FakeEcs::default();
    let mut watch = new_watch();
    ecs.api_failure.set(Some(FailureKind::Other));
    run_until(&mut watch, &ecs, 300.0);
    assert!(watch.is_protected(Seconds(300.0)));
    run_until(&mut watch, &ecs, 330.0);
    assert_eq!(ecs.leases.borrow().last(), Some(&None));
    run_until(&mut watch, &ecs, HOUR);
    ecs.api_failure.set(None);
    run_until(&mut watch, &ecs, HOUR + 450.0);
    assert_eq!(*ecs.leases.borrow(), [Some(LEASE), None, Some(LEASE)]);
}

#[test]
fn a_throttle_costs_no_protection_and_is_met_with_fewer_calls() {
    let calls_in_an_hour = |api_failure| {
        let ecs = FakeEcs::default();
        ecs.api_failure.set(api_failure);
        run_until(&mut new_watch(), &ecs, HOUR);
        assert!(!ecs.leases.borrow().contains(&None));
        ecs.api_calls.get()
    };
    assert!(calls_in_an_hour(Some(FailureKind::Deferred)) * 5 < calls_in_an_hour(None));
}

#[test]
fn the_worker_starts_at_once_when_blocked_after_seconds_when_unsure_and_never_in_a_stopping_task() {
    use FailureKind::{Blocked, Other, Refused, Stopping};
    for (kind, at_once, after_six_seconds) in [
        (Blocked, true, true),
        (Refused, true, true),
        (Other, false, true),
        (Stopping, false, false),
    ] {
        let ecs = FakeEcs::default();
        let mut watch = new_watch();
        ecs.protection_failure.set(Some(kind));
        run_until(&mut watch, &ecs, 0.0);
        assert_eq!(watch.worker_may_start, at_once, "{kind:?}");
        run_until(&mut watch, &ecs, 6.0);
        assert_eq!(watch.worker_may_start, after_six_seconds, "{kind:?}");
    }
}

#[test]
fn an_old_task_stays_through_the_bake_time_and_a_rollback_calls_its_departure_off() {
    let ecs = FakeEcs {
        bake_time: Seconds(900.0),
        is_replaced: Cell::new(true),
        ..FakeEcs::default()
    };
    let mut watch = new_watch();
    run_until(&mut watch, &ecs, 890.0);
    assert_eq!(watch.leave_reason, None);
    run_until(&mut watch, &ecs, 960.0);
    assert_eq!(watch.leave_reason, Some(LeaveReason::Outgoing));
    ecs.is_replaced.set(false);
    run_until(&mut watch, &ecs, 1000.0);
    assert_eq!(watch.leave_reason, None);
}
