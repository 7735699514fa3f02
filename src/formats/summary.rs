//! What the log, the alarms and the commands ask of a record.

use super::reasons::RecordedReason;
use super::record::{Action, Record};
use crate::control::{Cutoff, Doubt, Reason};

/// How a tier's promise stands, by the scaler's record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// Messages are late now.
    Late,
    /// No message is late now, but only this share of the last quarter of an hour's were on time.
    Behind(f64),
    /// The last quarter of an hour kept the promise, with this share on time.
    Kept(f64),
    /// The queue is empty, and no recent message has been counted.
    Idle,
    Unknown,
}

impl Record {
    /// Returns the record of each tier: those of the earlier queues, and then this one.
    pub fn tiers(&self) -> impl Iterator<Item = &Self> {
        self.earlier_queues.iter().chain([self])
    }

    /// Returns the desired count before the tick, and the one decided on.
    pub fn counts(&self) -> Option<(u32, u32)> {
        let before = self.situation.as_ref()?.tasks.desired;
        Some((before, self.decision.as_ref()?.desired))
    }

    /// Returns a sentence that names the service and says what became of its count.
    pub fn headline(&self) -> String {
        let name = format!("{}/{}", self.cluster, self.service);
        let (Some((from, to)), Some(decision)) = (self.counts(), &self.decision) else {
            return format!("{name}: no decision.");
        };
        let outcome = match (self.action, &decision.counts[..]) {
            (Action::Held, _) => format!("held at {from}"),
            (Action::Changed, [primary, fallback, ..]) if from == to => {
                format!("changed to {primary}, with {fallback} more on its overflow service")
            }
            (Action::Changed, _) => format!("changed from {from} to {to}"),
            (Action::Proposed, _) => format!("would change from {from} to {to}"),
            (Action::Deferred | Action::Failed, _) => {
                format!("could not change from {from} to {to}")
            }
        };
        match self.changed_from {
            Some(left) => format!(
                "{name}: found changed from {left} to {from} by someone else, then {outcome}."
            ),
            None => format!("{name}: {outcome}."),
        }
    }

    /// Returns the reason that settled the count, or else the error that prevented a decision.
    pub fn why(&self) -> String {
        match self.recorded_reasons().last() {
            Some(reason) => reason.to_string(),
            None => self.errors.first().cloned().unwrap_or_default(),
        }
    }

    fn recorded_reasons(&self) -> &[RecordedReason] {
        self.decision
            .as_ref()
            .map_or(&[], |decision| &decision.reasons)
    }

    /// Returns the decision's reasons, without those of a kind that only earlier versions gave.
    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.recorded_reasons()
            .iter()
            .filter_map(|reason| match reason {
                RecordedReason::Current(reason) => Some(reason),
                RecordedReason::Retired(_) => None,
            })
    }

    /// Returns the records of the tiers in which a message is overdue, or in which some have just been late and the last
    /// quarter of an hour is behind the promise.
    pub fn late(&self) -> impl Iterator<Item = &Self> {
        let mut late = Vec::new();
        let mut waiting_ahead = 0.0;
        for record in self.tiers() {
            let Some(situation) = &record.situation else {
                continue;
            };
            let estimate = &situation.estimate;
            // A tier's backlog includes those of the queues before it.
            let has_backlog = estimate.waiting > waiting_ahead;
            waiting_ahead = estimate.waiting;
            let Some(promise) = situation.rules.promise() else {
                continue;
            };
            let overdue_from = Cutoff::overdue_from(situation.cutoff, promise.max_wait);
            let is_overdue = has_backlog && estimate.cohorts.has_waited(overdue_from);
            let is_behind = estimate
                .on_time
                .is_some_and(|share| share < promise.percentile / 100.0);
            if is_overdue || (estimate.late > 0.0 && is_behind) {
                late.push(record);
            }
        }
        late.into_iter()
    }

    /// Returns how the promise of one of this record's tiers stands, or `None` if the tier has no promise.
    pub fn standing(&self, tier: &Self) -> Option<Standing> {
        let situation = tier.situation.as_ref()?;
        let promised = situation.rules.promise()?.percentile / 100.0;
        if self.late().any(|late| late.queue == tier.queue) {
            return Some(Standing::Late);
        }
        if !self.has_read_its_queue() || self.doubts.contains(&Doubt::WaitsUnknown.to_string()) {
            return Some(Standing::Unknown);
        }
        let estimate = &situation.estimate;
        Some(match estimate.on_time {
            Some(share) if share < promised => Standing::Behind(share),
            Some(share) => Standing::Kept(share),
            None if estimate.waiting + estimate.busy == 0.0 => Standing::Idle,
            None => Standing::Unknown,
        })
    }

    /// Returns the lowest share on time among the tiers in the last quarter of an hour, unless the waits are unknown.
    pub fn share_on_time(&self) -> Option<f64> {
        self.tiers()
            .filter(|tier| self.standing(tier) != Some(Standing::Unknown))
            .filter_map(|tier| tier.situation.as_ref()?.estimate.on_time)
            .reduce(f64::min)
    }

    /// Returns the tasks that the policy called for, before any ceiling or limit, if the need is known. It is not for
    /// a paused service, nor where the policy counted no task although messages wait.
    pub fn tasks_called_for(&self) -> Option<u32> {
        let tasks = self.reasons().filter_map(Reason::tasks_called_for).last()?;
        let is_empty =
            self.situation.as_ref()?.estimate.waiting == 0.0 && self.late().next().is_none();
        (tasks > 0 || is_empty).then_some(tasks)
    }

    /// Returns true if the tick could read the queue, and the source knows of it.
    pub fn has_read_its_queue(&self) -> bool {
        let is_unread = |reason: &Reason| matches!(reason, Reason::NoDepth | Reason::QueueNotFound);
        let depth = self
            .situation
            .as_ref()
            .and_then(|situation| situation.depth);
        depth.is_some() && !self.reasons().any(is_unread)
    }

    /// Returns true if the messages of a service that is no dry run are late or failing.
    pub fn promise_at_risk(&self) -> bool {
        !self.dry_run && (self.late().next().is_some() || self.failing.is_some())
    }

    /// Returns true if messages are late, and a maximum, a cap or a pool allows no more tasks.
    pub fn is_late_at_limit(&self) -> bool {
        use Reason::{Capped, Maximum, PoolFull, PoolShare};
        let Some(situation) = &self.situation else {
            return false;
        };
        let is_limit = |reason: &Reason| {
            matches!(
                reason,
                Maximum { .. } | Capped { .. } | PoolShare { .. } | PoolFull { .. }
            )
        };
        let is_at_limit =
            situation.tasks.desired >= situation.bounds.max || self.reasons().any(is_limit);
        !self.dry_run && is_at_limit && self.late().next().is_some()
    }

    /// Returns the tasks that only the guard keeps. A dry run keeps none.
    pub fn held_tasks(&self) -> u32 {
        match &self.decision {
            Some(decision) if !self.dry_run => decision.held,
            _ => 0,
        }
    }

    /// Returns true for a minute's first tick, and for a later one that had an error, or found or tried a change.
    pub fn is_worth_logging(&self) -> bool {
        self.opens_minute
            || !self.errors.is_empty()
            || self.changed_from.is_some()
            || (self.decision.is_some() && !matches!(self.action, Action::Held | Action::Proposed))
    }
}
