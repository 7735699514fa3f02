//! The memory that a plan leaves for the next tick.

use super::allocate::Work;
use super::capacity::cost::SHORTEST_JOB;
use super::memory::Memory;
use super::plan::Plan;
use super::point::{Point, rounded};
use super::reason::Reason;
use super::snapshot::Snapshot;
use crate::units::Seconds;

impl Plan {
    /// Returns each tier's memory for the next tick. `desired` is the count that this tick has left.
    pub fn next_memories(&self, snapshot: &Snapshot, desired: u32) -> Vec<Memory> {
        let next = |index| self.next_memory(snapshot, index, desired);
        (0..self.tiers.len()).map(next).collect()
    }

    fn next_memory(&self, snapshot: &Snapshot, index: usize, desired: u32) -> Memory {
        let now = snapshot.now;
        let tier = &self.tiers[index];
        let mut memory = tier.memory.clone();
        memory.saw_desired(now, desired);
        let is_from_pool =
            |reason: &Reason| matches!(reason, Reason::PoolShare { .. } | Reason::PoolFull { .. });
        memory.pool_was_short = self.decision.reasons.iter().any(is_from_pool);
        let Some(work) = &tier.work else {
            return memory;
        };
        // A tick that is delivered twice is remembered once.
        if memory.is_repeat(now) {
            return memory;
        }

        // The tasks that somebody else has stopped since the last tick spend the guard's budget too.
        let workload = &work.workload;
        let current = self.tasks.desired;
        let before = snapshot.tiers[index].memory.last_desired.unwrap_or(current);
        let mut stopped = before.saturating_sub(current);
        let timeout = snapshot.targets[0].stop.timeout;
        let chance = timeout.and_then(|timeout| workload.exposure.known_chance(timeout));
        match self.decision.idle_stop() {
            Some(jobs) if desired < current => memory.stops.add_jobs(now, jobs, chance),
            _ => stopped += current.saturating_sub(desired),
        }
        memory
            .stops
            .add(now, stopped, workload.busy, self.tasks.running, chance);

        let max_wait = snapshot.tiers[index].rules.max_wait().unwrap_or_default();
        memory.old_backlog = workload
            .backlog
            .beyond_memory(memory.watched_for(now), max_wait);
        memory.points.push(self.point(now, index, work, desired));
        memory.load = workload.smoothed_load();
        memory.lagging_load = workload.load.map(|load| load.lagging);
        memory.usual_load = workload.remembered_load;
        memory.lateness = workload.lateness;
        memory.margin = workload.margin.map(|margin| margin.0);
        memory.launch_time = snapshot.pace.launch_time;
        memory.boot_time = workload.boot_time;
        memory.stated_concurrency = tier.stated_concurrency;
        memory.excess = workload.excess;
        if let Some(earlier) = memory.bottleneck
            && (earlier.is_proven() || workload.bottleneck.is_none())
        {
            memory.bottleneck_until = Some(now);
        }
        memory.bottleneck = workload.bottleneck;
        memory
    }

    /// Returns this tick as a point of the tier with this index.
    fn point(&self, now: i64, index: usize, work: &Work, desired: u32) -> Point {
        let workload = &work.workload;
        let is_whole = index + 1 == self.tiers.len();
        let rounded_time = |time: Seconds| Seconds(rounded(time.0)).max(SHORTEST_JOB);
        Point {
            at: now,
            waiting: workload.waiting,
            in_flight: rounded(work.reading.in_flight.or_zero()),
            saturated: workload.is_saturated.into(),
            busy: rounded(workload.busy),
            concurrency: workload.concurrency,
            running: self.tasks.running,
            desired,
            needed: if is_whole {
                self.decision.needed
            } else {
                work.demand.needed
            },
            service_time: workload.service_time.map(rounded_time),
            late: workload
                .lateness
                .map_or(0.0, |lateness| lateness.per_minute),
        }
    }
}
