//! Whether an instance may go: a pure function of the checks, the time and the settings.

use serde::Serialize;

use super::Hook;
use crate::config::GroupConfig;
use crate::control::Seconds;

/// The deadline comes this long before the hook's limit, so that a few sweeps may fail and our own
/// result still applies.
const BEFORE_LIMIT: f64 = 300.0;
/// An instance that its group calls unhealthy may never answer.
const UNHEALTHY_PATIENCE: f64 = 1800.0;
/// With less, a few late or lost sweeps in a row let the hook time out.
const SHORTEST_SAFE_TIMEOUT: f64 = 300.0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "detail", rename_all = "snake_case")]
pub enum Finding {
    Idle,
    /// With what is still running.
    Busy(String),
    /// With why.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Idle,
    Busy,
    Unknown,
    Grace,
    /// Not known to be idle, but the time is up.
    Deadline,
}

/// Returns the verdict, and the seconds until the deadline. Without `waited`, no time counts as passed.
pub fn verdict(
    group: &GroupConfig,
    hook: Hook,
    findings: &[Finding],
    waited: Option<f64>,
    healthy: bool,
) -> (Verdict, Option<f64>) {
    let in_grace = group.grace.is_some_and(|grace| waited.unwrap_or(0.0) < grace);
    let verdict = if findings.iter().any(|finding| matches!(finding, Finding::Busy(_))) {
        Verdict::Busy
    } else if in_grace {
        Verdict::Grace
    } else if findings.iter().any(|finding| matches!(finding, Finding::Unknown(_))) {
        Verdict::Unknown
    } else {
        Verdict::Idle
    };
    let latest = hook.limit() - BEFORE_LIMIT;
    let patience = if verdict == Verdict::Unknown && !healthy { UNHEALTHY_PATIENCE } else { latest };
    let left = waited.map(|waited| (group.deadline.unwrap_or(latest).min(latest).min(patience) - waited).max(0.0));
    (if verdict != Verdict::Idle && left == Some(0.0) { Verdict::Deadline } else { verdict }, left)
}

/// Settings that the hook cannot honour, each with its remedy.
pub fn hook_warnings(group: &GroupConfig, hook: Hook) -> Vec<String> {
    let mut warnings = Vec::new();
    if hook.heartbeat_timeout < SHORTEST_SAFE_TIMEOUT {
        warnings.push(format!(
            "the heartbeat timeout of hook {} is {}, too short for a sweep each minute; raise it to 3600 seconds",
            group.hook,
            Seconds(hook.heartbeat_timeout)
        ));
    }
    for (key, seconds) in [("deadline", group.deadline), ("grace", group.grace)] {
        if let Some(seconds) = seconds.filter(|&seconds| seconds > hook.limit()) {
            warnings.push(format!(
                "{key} is {}, but hook {} holds an instance for at most {} (48 hours or 100 heartbeat timeouts); \
                 shorten it, or raise the heartbeat timeout",
                Seconds(seconds),
                group.hook,
                Seconds(hook.limit())
            ));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::group;

    fn judge(keys: &str, findings: &[Finding], waited: Option<f64>, healthy: bool) -> Verdict {
        verdict(&group(keys), Hook { heartbeat_timeout: 600.0 }, findings, waited, healthy).0
    }

    fn busy() -> Finding {
        Finding::Busy("a job".into())
    }

    fn unknown() -> Finding {
        Finding::Unknown("no answer".into())
    }

    #[test]
    fn an_instance_is_idle_only_when_every_check_says_so() {
        assert_eq!(judge("process: a", &[Finding::Idle, Finding::Idle], Some(1.0), true), Verdict::Idle);
        assert_eq!(judge("process: a", &[Finding::Idle, busy()], Some(1.0), true), Verdict::Busy);
        assert_eq!(judge("process: a", &[Finding::Idle, unknown()], Some(1.0), true), Verdict::Unknown);
    }

    #[test]
    fn grace_holds_an_idle_instance_and_never_ends_without_a_start() {
        assert_eq!(judge("grace: 5m", &[], Some(299.0), true), Verdict::Grace);
        assert_eq!(judge("grace: 5m", &[], Some(300.0), true), Verdict::Idle);
        assert_eq!(judge("grace: 5m, deadline: 5m", &[], None, true), Verdict::Grace);
    }

    #[test]
    fn the_deadline_is_the_stated_one_or_just_short_of_the_hooks_limit() {
        assert_eq!(judge("process: a, deadline: 1h", &[busy()], Some(3599.0), true), Verdict::Busy);
        assert_eq!(judge("process: a, deadline: 1h", &[busy()], Some(3600.0), true), Verdict::Deadline);
        assert_eq!(judge("process: a, deadline: 1h", &[Finding::Idle], Some(3600.0), true), Verdict::Idle);
        assert_eq!(judge("process: a", &[busy()], Some(59_699.0), true), Verdict::Busy);
        assert_eq!(judge("process: a, deadline: 40h", &[busy()], Some(59_700.0), true), Verdict::Deadline);
    }

    #[test]
    fn an_unhealthy_instance_may_be_unknown_for_half_an_hour_but_busy_for_longer() {
        assert_eq!(judge("process: a", &[unknown()], Some(1799.0), false), Verdict::Unknown);
        assert_eq!(judge("process: a", &[unknown()], Some(1800.0), false), Verdict::Deadline);
        assert_eq!(judge("process: a", &[unknown()], Some(1800.0), true), Verdict::Unknown);
        assert_eq!(judge("process: a", &[unknown(), busy()], Some(1800.0), false), Verdict::Busy);
        assert_eq!(judge("process: a, grace: 1h", &[unknown()], Some(1800.0), false), Verdict::Grace);
    }

    #[test]
    fn a_short_timeout_and_an_unreachable_deadline_are_warned_of() {
        let warnings = hook_warnings(&group("process: a, deadline: 2h"), Hook { heartbeat_timeout: 60.0 });
        assert!(warnings[0].contains("too short") && warnings[1].contains("at most 1h 40m"), "{warnings:?}");
        assert_eq!(hook_warnings(&group("process: a, deadline: 48h"), Hook::default()), [""; 0]);
    }
}
