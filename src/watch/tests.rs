//! One agent's hours, on a clock of its own.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use futures::FutureExt;

use super::*;

const HOUR: f64 = 3600.0;

/// A service whose only task is the agent's, until another is added.
#[derive(Default)]
struct Ecs {
    protection_fails: Cell<Option<FailureKind>>,
    api_fails: Cell<Option<FailureKind>>,
    /// A second deployment, with one task that works.
    replaced: Cell<bool>,
    bake_time: Seconds,
    leases: RefCell<Vec<Option<Seconds>>>,
    api_calls: Cell<u32>,
}

impl Ecs {
    fn api<T>(&self, answer: T) -> Answer<T> {
        self.api_calls.update(|calls| calls + 1);
        self.api_fails
            .get()
            .map_or(Ok(answer), |kind| Err(Failure::new(kind, "no")))
    }
}

fn task(id: &str) -> Member {
    Member {
        arn: id.into(),
        deployment: id.into(),
        health: Health::Working,
        ..Member::default()
    }
}

impl Scheduler for Ecs {
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()> {
        if let Some(kind) = self.protection_fails.get().filter(|_| lease.is_some()) {
            return Err(Failure::new(kind, "no"));
        }
        self.leases.borrow_mut().push(lease);
        Ok(())
    }

    async fn own_task(&self) -> Answer<Member> {
        self.api(task("old"))
    }

    async fn service(&self, _: &str) -> Answer<Service> {
        let (outgoing, bake_time) = (self.replaced.get(), self.bake_time);
        let deployments = vec![Deployment {
            id: "old".into(),
            outgoing,
            running: 1,
            desired: None,
        }];
        self.api(Service {
            desired: 1,
            running: 1 + u32::from(outgoing),
            pending: 0,
            least_healthy: 1,
            bake_time,
            deployments,
        })
    }

    async fn members(&self, _: &str) -> Answer<Vec<Member>> {
        self.api(vec![task("old"), task("new")])
    }

    async fn draining(&self, _: &[String]) -> Answer<HashSet<String>> {
        Ok(HashSet::new())
    }
}

fn watch() -> Watch {
    Watch::new(Seconds(30.0), Some(Seconds(1800.0)), 0.3)
}

fn run_until(watch: &mut Watch, ecs: &Ecs, end: f64) {
    let mut now = Seconds::ZERO;
    while watch.due_at().0 <= end {
        now = now.max(watch.due_at());
        let _ = watch.step(ecs, now).now_or_never();
    }
}

#[test]
fn while_renewals_are_refused_the_task_stays_protected_and_leaves_in_good_time() {
    let (ecs, watch) = (&Ecs::default(), &mut watch());
    run_until(watch, ecs, 60.0);
    ecs.protection_fails.set(Some(FailureKind::Blocked));
    run_until(watch, ecs, 41.0 * HOUR);
    assert_eq!(watch.departure, None);
    run_until(watch, ecs, 43.0 * HOUR);
    assert_eq!(
        (watch.departure, watch.is_protected(Seconds(47.9 * HOUR))),
        (Some(Departure::Expiring), true)
    );
}

#[test]
fn without_a_route_to_the_api_it_lets_go_after_five_minutes_and_protects_again_later() {
    let (ecs, watch) = (
        &Ecs {
            api_fails: Some(FailureKind::Other).into(),
            ..Ecs::default()
        },
        &mut watch(),
    );
    run_until(watch, ecs, 300.0);
    assert!(watch.is_protected(Seconds(300.0)));
    run_until(watch, ecs, 330.0);
    assert_eq!(ecs.leases.borrow().last(), Some(&None));
    run_until(watch, ecs, HOUR);
    ecs.api_fails.set(None);
    run_until(watch, ecs, HOUR + 450.0);
    assert_eq!(*ecs.leases.borrow(), [Some(LEASE), None, Some(LEASE)]);
}

#[test]
fn a_throttle_costs_no_protection_and_is_met_with_fewer_calls() {
    let calls = |api_fails: Option<FailureKind>| {
        let (ecs, watch) = (
            &Ecs {
                api_fails: api_fails.into(),
                ..Ecs::default()
            },
            &mut watch(),
        );
        run_until(watch, ecs, HOUR);
        assert!(!ecs.leases.borrow().contains(&None));
        ecs.api_calls.get()
    };
    assert!(calls(Some(FailureKind::Deferred)) * 5 < calls(None));
}

#[test]
fn the_worker_starts_at_once_when_blocked_after_seconds_when_unsure_and_never_in_a_stopping_task() {
    use FailureKind::{Blocked, Other, Refused, Stopping};
    for (kind, expected) in [
        (Blocked, [true; 2]),
        (Refused, [true; 2]),
        (Other, [false, true]),
        (Stopping, [false; 2]),
    ] {
        let (ecs, mut watch) = (
            &Ecs {
                protection_fails: Some(kind).into(),
                ..Ecs::default()
            },
            watch(),
        );
        let started = [0.0, 6.0].map(|end| {
            run_until(&mut watch, ecs, end);
            watch.may_start
        });
        assert_eq!(started, expected, "{kind:?}");
    }
}

#[test]
fn an_old_task_stays_through_the_bake_time_and_a_rollback_calls_its_departure_off() {
    let (ecs, watch) = (
        &Ecs {
            bake_time: Seconds(900.0),
            replaced: true.into(),
            ..Ecs::default()
        },
        &mut watch(),
    );
    run_until(watch, ecs, 890.0);
    assert_eq!(watch.departure, None);
    run_until(watch, ecs, 960.0);
    assert_eq!(watch.departure, Some(Departure::Outgoing));
    ecs.replaced.set(false);
    run_until(watch, ecs, 1000.0);
    assert_eq!(watch.departure, None);
}
