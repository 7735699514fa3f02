//! A broker's figures, which are live and exact.

use super::context::Context;
use crate::control::depth::{Counts, Depth};
use crate::control::observation::Reading;

pub fn reading(counts: &Counts, depth: &Depth, context: &Context) -> Reading {
    let (running, workers) = (counts.running.map(|jobs| jobs as f64), context.rules.workers(context.tasks.running));
    let prefetched = running.filter(|_| counts.prefetches).map_or(0.0, |taken| (taken - workers).max(0.0));
    let waiting = depth.visible as f64 + if context.rules.promise().is_some() { prefetched } else { 0.0 };
    Reading {
        waiting,
        jobs: running.map(|taken| taken - prefetched),
        counted: running.is_some(),
        taken: running.map(|jobs| jobs.max(depth.in_flight as f64)),
        delayed: depth.delayed as f64,
        oldest_age: counts.oldest_age.filter(|_| waiting > 0.0),
        service_time: counts.service_time,
        not_found: !counts.found && depth.is_empty(),
        ..Reading::default()
    }
}
