//! The last step of a tick: what was read, what was planned and what came of it, as a record.

use jiff::Timestamp;

use super::apply::Outcome;
use super::cache::Last;
use super::cloud::Service;
use super::failures;
use super::read::{Live, Unseen, overrides};
use crate::config::ServiceConfig;
use crate::control::{Decision, Plan, Reason, Snapshot, Work};
use crate::formats::{Action, Decided, RECORD_FORMAT, Record, Situation, state};

fn blank(config: &ServiceConfig, now: i64) -> Record {
    Record {
        format: RECORD_FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        time: Timestamp::from_second(now).unwrap_or_default(),
        cluster: config.id.cluster.clone(),
        service: config.id.name.clone(),
        owner: config.owner.clone(),
        dry_run: config.dry_run,
        ..Record::default()
    }
}

pub fn of_unseen(Unseen { entry, log, .. }: &Unseen, now: i64) -> Record {
    let wrote_state = &mut entry.cache.borrow_mut().wrote_state;
    let opens_minute = wrote_state.due(state::MINUTE, now);
    if opens_minute {
        *wrote_state = Last(Some(now));
    }
    Record {
        action: Action::Failed,
        errors: log.errors.take(),
        opens_minute,
        ..blank(entry.config, now)
    }
}

/// `changed_from` is the count that the last tick left, if somebody other than headroom has changed it.
pub fn of(
    live: &Live,
    snapshot: &Snapshot,
    plan: &Plan,
    outcome: &Outcome,
    changed_from: Option<u32>,
) -> Record {
    let (now, last) = (snapshot.now, snapshot.tiers.len() - 1);
    let of_tier = |index: usize, decision: Decision| Record {
        queue: snapshot.tiers[index].queue.clone(),
        decision: Some(Decided::from(decision)),
        situation: Some(Situation::new(snapshot, plan, index)),
        ..blank(live.config, now)
    };
    let of_earlier_tier = |index: usize| {
        let decision = plan.tiers[index]
            .work
            .as_ref()
            .map(|Work { demand, .. }| Decision {
                desired: demand.count_from(plan.tasks.desired),
                needed: demand.needed,
                reasons: demand.reasons.clone(),
                ..Decision::default()
            });
        of_tier(
            index,
            decision.unwrap_or(Decision {
                desired: plan.tasks.desired,
                ..Decision::default()
            }),
        )
    };
    let failing = failures::find(
        plan,
        snapshot.rules(),
        live.cache.borrow().dead_letters.0,
        now,
    );
    let mut overrides = overrides(live, now);
    let unprotected = plan
        .decision
        .reasons
        .iter()
        .filter(|&reason| *reason == Reason::AgentNotProtecting)
        .map(ToString::to_string);
    let faults = overrides
        .iter()
        .flat_map(|own| own.faults.clone())
        .chain(unprotected);
    let misplaced = overrides[1..]
        .iter()
        .any(|second| second.pin.or(second.cap).is_some());
    let misplaced = misplaced.then(|| {
        "a pin or cap on the overflow service is ignored; put it on the first service, where it binds both".to_owned()
    });
    let errors = live
        .log
        .errors
        .take()
        .into_iter()
        .chain(faults)
        .chain(misplaced)
        .collect();
    let doubts = Vec::from_iter(plan.whole().doubts.iter().map(ToString::to_string));
    let warnings = advice(live, plan)
        .into_iter()
        .chain(doubts.clone())
        .chain(live.log.warnings.take())
        .chain(failing.map(|failing| failing.to_string()));
    Record {
        earlier_queues: (0..last).map(of_earlier_tier).collect(),
        action: outcome.action,
        warnings: warnings.collect(),
        errors,
        gaps: live
            .look
            .as_ref()
            .map(|look| look.gaps.clone())
            .unwrap_or_default(),
        doubts: doubts.clone(),
        notes: overrides.swap_remove(0).notes,
        changed_from,
        failing,
        opens_minute: outcome.opens_minute,
        ..of_tier(last, plan.decision.clone())
    }
}

/// What the reasons alone cannot say: ECS's own words, and causes that lie in the configuration.
fn advice(live: &Live, plan: &Plan) -> Vec<String> {
    let (cache, mut advice) = (live.cache.borrow(), Vec::new());
    for reason in plan
        .decision
        .reasons
        .iter()
        .filter(|reason| reason.is_warning())
    {
        advice.push(reason.to_string());
        if let Reason::GuardCuts { .. } = reason {
            advice.extend(cache.stops.iter().find_map(|stop| stop.doubt.clone()));
        }
    }
    for Service { tasks, event, .. } in live
        .targets
        .iter()
        .filter(|own| own.tasks.running < own.tasks.desired)
    {
        advice.extend(event.as_ref().map(|event| {
            format!(
                "{} of {} tasks are running. ECS says: {event}",
                tasks.running, tasks.desired
            )
        }));
    }
    advice.extend(cache.whole().unmetered_queue.as_ref().map(|queue| {
        format!(
            "CloudWatch shows no metrics for queue {queue}, so depth alone decides. \
             Another account's queue needs cross-account observability."
        )
    }));
    advice
}
