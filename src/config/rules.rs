//! The keys of a service that bear on its decisions: its policy, cooldowns and guard.

use serde_json::Value;

use super::entry::{Entry, Parsed};
use super::limits;
use super::values::{DAY, count, duration, flag, number, one_of, share};
use crate::control::{Guard, MAX_TASKS, Policy, Promise, Rules};
use crate::units::Seconds;

struct PolicyReader {
    keys: &'static [&'static str],
    /// Out and in.
    default_cooldowns: (f64, f64),
    read: fn(&Entry) -> Result<Policy, String>,
}

/// The first is the default.
const POLICIES: [(&str, &PolicyReader); 3] = [
    (
        "wait",
        &PolicyReader {
            keys: &["max_wait", "percentile", "service_time", "startup_time", "forecast"],
            default_cooldowns: (0.0, 0.0),
            read: wait,
        },
    ),
    ("backlog", &PolicyReader { keys: &["backlog_per_task"], default_cooldowns: (60.0, 300.0), read: backlog }),
    (
        "threshold",
        &PolicyReader {
            keys: &["scale_out_above", "scale_in_below", "step"],
            default_cooldowns: (60.0, 300.0),
            read: threshold,
        },
    ),
];

pub const GUARDS: [(&str, Guard); 6] = [
    ("auto", Guard::Auto),
    ("in_flight", Guard::InFlight),
    ("protected", Guard::Protected),
    ("agent", Guard::Agent),
    ("idle", Guard::Idle),
    ("none", Guard::None),
];

const MOST_MESSAGES: f64 = 1e9;

pub fn policy_keys() -> impl Iterator<Item = &'static str> {
    POLICIES.iter().flat_map(|(_, policy)| policy.keys).copied()
}

#[cfg(test)]
pub fn policy_names() -> [&'static str; 3] {
    POLICIES.map(|(name, _)| name)
}

pub fn read(entry: &Entry) -> Result<Rules, String> {
    let policy = entry.optional("policy", one_of(&POLICIES))?.unwrap_or(POLICIES[0].1);
    for (other_name, other) in POLICIES {
        if let Some(key) = other.keys.iter().find(|key| entry.sets(key) && !policy.keys.contains(key)) {
            return Err(entry.error(key, &format!("a key of another policy; remove it, or set policy: {other_name}")));
        }
    }
    let cooldown = |key| entry.optional(key, duration(0.0..=DAY));
    let guard = entry.optional("scale_in_guard", guard)?.unwrap_or(Guard::Auto);
    if guard != Guard::Auto && entry.sets("max_interrupted") {
        return Err(entry.error("max_interrupted", "it applies only under scale_in_guard: auto; remove one of the two"));
    }
    Ok(Rules {
        policy: (policy.read)(entry)?,
        concurrency: entry.optional("concurrency", count(limits::CONCURRENCY))?.unwrap_or(1),
        scale_out_cooldown: cooldown("scale_out_cooldown")?.unwrap_or(Seconds(policy.default_cooldowns.0)),
        scale_in_cooldown: cooldown("scale_in_cooldown")?.unwrap_or(Seconds(policy.default_cooldowns.1)),
        guard,
        max_interrupted: entry.optional("max_interrupted", share)?,
        paused: entry.optional("paused", flag)?.unwrap_or(false),
    })
}

pub fn guard(value: &Value) -> Parsed<Guard> {
    one_of(&GUARDS)(value)
}

fn wait(entry: &Entry) -> Result<Policy, String> {
    let default = Promise::default();
    Ok(Policy::Wait(Promise {
        max_wait: entry.optional("max_wait", duration(limits::MAX_WAIT))?.unwrap_or(default.max_wait),
        percentile: entry.optional("percentile", number(limits::PERCENTILE))?.unwrap_or(default.percentile),
        service_time: entry.optional("service_time", duration(limits::SERVICE_TIME))?,
        startup_time: entry.optional("startup_time", duration(limits::STARTUP_TIME))?,
        forecast: entry.optional("forecast", flag)?.unwrap_or(default.forecast),
    }))
}

fn backlog(entry: &Entry) -> Result<Policy, String> {
    let per_task =
        entry.required("backlog_per_task", number(0.01..=MOST_MESSAGES), "the visible messages for each task")?;
    Ok(Policy::Backlog { per_task })
}

fn threshold(entry: &Entry) -> Result<Policy, String> {
    let limit = |key| entry.required(key, number(0.0..=MOST_MESSAGES), "a number of visible messages");
    let (above, below) = (limit("scale_out_above")?, limit("scale_in_below")?);
    if below > above {
        return Err(entry.error("scale_in_below", &format!("lower it to scale_out_above ({above}) or less")));
    }
    Ok(Policy::Threshold { above, below, step: entry.optional("step", count(1..=MAX_TASKS))?.unwrap_or(1) })
}
