//! The first sign of a limit.

use super::stretch::{self, Stretch};
use crate::control::capacity::output::Output;
use crate::control::learnt::{Limit, Phase};
use crate::control::memory::Point;
use crate::control::observation::Observation;
use crate::units::{Seconds, median};

impl Limit {
    /// Returns a suspected limit if tasks under a backlog do clearly less than they have shown that they can.
    pub(super) fn suspect(seen: &Observation, minutes: &[Output]) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let since = seen.memory.limited_until.unwrap_or(i64::MIN);
        let sound = &minutes[..minutes.partition_point(|output| output.minute.start >= since)];
        let newest = Stretch::newest(seen, stretch::under_backlog(seen, sound))?;
        // Where the count has grown in vain already, the trial is taken to have begun then.
        let level = newest.as_much_with_fewer(seen, minutes);
        let newest = level.unwrap_or(newest);
        let points = || seen.memory.points.iter().filter(|point| point.at >= since);
        let usual = |cost: &dyn Fn(&Point) -> Option<Seconds>| {
            median(points().filter_map(|point| Some(cost(point)?.0)).collect()).map(Seconds)
        };
        let falls_short = match usual(&Point::cost) {
            Some(cost) => newest.falls_short_of(cost, tuning.clear_factor, tuning),
            // Long jobs show as tasks that hold messages, none of which comes back.
            None => {
                newest.done == 0.0
                    && (seen.tasks_holding_messages() == Some(0.0) || seen.deliveries_fail())
            }
        };
        // The concurrency may have been learnt from tasks that the limit kept idle.
        let stated = f64::from(seen.memory.stated_concurrency.unwrap_or(0));
        let when_full =
            |point: &Point| Some(point.service_time? * point.concurrency.0.max(stated).recip());
        (falls_short || level.is_some() || newest.is_pinned(tuning)).then(|| Self {
            phase: Phase::Suspected,
            tasks: newest.most_tasks,
            throughput: newest.throughput(),
            cost: usual(&when_full).unwrap_or_default().min(newest.cost()),
            set_at: newest.end,
            trial_at: seen.now,
            pause: Seconds::ZERO,
        })
    }
}
