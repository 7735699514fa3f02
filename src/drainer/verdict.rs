//! Decides whether an instance may go. This is a pure function of the findings, the time and the settings.

use serde::Serialize;

use super::check::Finding;
use super::fleet::Hook;
use crate::config::GroupConfig;
use crate::units::Seconds;

/// The deadline comes at least this long before the hook's limit, so that the entry's `on_deadline` still applies
/// after a few failed sweeps.
const MARGIN_BEFORE_LIMIT: Seconds = Seconds(300.0);
/// The default `unknown_deadline` of an instance that may be off.
const UNKNOWN_DEADLINE_IF_OFF: Seconds = Seconds(1800.0);
/// A hook with a shorter timeout than this may time out between two sweeps that are on time.
const SHORTEST_RENEWABLE_TIMEOUT: Seconds = Seconds(120.0);

/// Why an instance is held or let go. Only `Idle` and `Deadline` let it go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every check found the instance idle, and its grace is over.
    Idle,
    /// At least one check found work.
    Busy,
    /// No check found work, but at least one could not tell.
    Unknown,
    /// No check found work, but the instance's grace is not over.
    Grace,
    /// The instance is not known to be idle, but its time is up.
    Deadline,
}

/// What a verdict needs to know of an instance besides the findings.
#[derive(Clone, Copy, Default)]
pub struct InstanceFacts {
    /// The time since the instance began to leave. While that is unknown, no grace or deadline runs out.
    pub waited: Option<Seconds>,
    /// The time since the instance was last known to be busy.
    pub since_busy: Option<Seconds>,
    /// The instance may be stopped or terminated already, and then can never answer.
    pub may_be_off: bool,
}

#[derive(Clone, Copy)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The time until the instance's deadline. It is unknown while the start of the wait is.
    pub time_left: Option<Seconds>,
}

/// Returns the verdict on an instance, and the time until its deadline.
pub fn judge(
    group: &GroupConfig,
    hook: Hook,
    findings: &[Finding],
    facts: InstanceFacts,
) -> Judgement {
    let mut verdict = verdict_before_deadline(group, findings, facts);
    // A check that was not made says nothing about the host, so it does not count as silence.
    let is_silent = verdict == Verdict::Unknown && !findings.iter().any(Finding::is_unchecked);
    let time_left = time_left(group, hook, facts, is_silent);
    if verdict != Verdict::Idle && time_left == Some(Seconds::ZERO) {
        verdict = Verdict::Deadline;
    }
    Judgement { verdict, time_left }
}

/// Returns the verdict that holds for as long as the instance has time left.
fn verdict_before_deadline(
    group: &GroupConfig,
    findings: &[Finding],
    facts: InstanceFacts,
) -> Verdict {
    let waited = facts.waited.unwrap_or_default();
    if findings.iter().any(Finding::is_busy) {
        Verdict::Busy
    } else if group.grace.is_some_and(|grace| waited < grace) {
        Verdict::Grace
    } else if findings.iter().all(Finding::is_idle) {
        Verdict::Idle
    } else {
        Verdict::Unknown
    }
}

/// Returns the time until the group's deadline, or until a silent host's `unknown_deadline` if that comes first.
fn time_left(
    group: &GroupConfig,
    hook: Hook,
    facts: InstanceFacts,
    is_silent: bool,
) -> Option<Seconds> {
    let waited = facts.waited?;
    let mut left = deadline(group, hook) - waited;
    let default_unknown_deadline = facts.may_be_off.then_some(UNKNOWN_DEADLINE_IF_OFF);
    if is_silent && let Some(limit) = group.unknown_deadline.or(default_unknown_deadline) {
        let silent_for = waited.min(facts.since_busy.unwrap_or(waited));
        left = left.min(limit - silent_for);
    }
    Some(left.max(Seconds::ZERO))
}

/// Returns the entry's deadline, or the latest one that the hook can honour if that is earlier.
fn deadline(group: &GroupConfig, hook: Hook) -> Seconds {
    let latest = hook.limit() - MARGIN_BEFORE_LIMIT;
    group.deadline.unwrap_or(latest).min(latest)
}

/// Returns how long the drainer can be relied on to hold a busy instance.
pub fn longest_wait(group: &GroupConfig, hook: Hook) -> Seconds {
    if hook.heartbeat_timeout < SHORTEST_RENEWABLE_TIMEOUT {
        hook.heartbeat_timeout
    } else {
        deadline(group, hook)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::group;

    /// Returns the verdict for a group with these keys and a ten-minute hook.
    fn verdict(keys: &str, findings: &[Finding], facts: InstanceFacts) -> Verdict {
        let hook = Hook {
            heartbeat_timeout: Seconds(600.0),
        };
        judge(&group(keys), hook, findings, facts).verdict
    }

    fn after(seconds: f64) -> InstanceFacts {
        InstanceFacts {
            waited: Some(Seconds(seconds)),
            ..InstanceFacts::default()
        }
    }

    fn off_after(seconds: f64) -> InstanceFacts {
        InstanceFacts {
            may_be_off: true,
            ..after(seconds)
        }
    }

    fn busy() -> Finding {
        Finding::Busy("a job".into())
    }

    fn unknown() -> Finding {
        Finding::Unknown("no answer".into())
    }

    #[test]
    fn an_instance_is_idle_only_when_every_check_says_so() {
        assert_eq!(
            verdict("process: a", &[Finding::Idle, Finding::Idle], after(1.0)),
            Verdict::Idle
        );
        assert_eq!(
            verdict("process: a", &[Finding::Idle, busy()], after(1.0)),
            Verdict::Busy
        );
        assert_eq!(
            verdict("process: a", &[Finding::Idle, unknown()], after(1.0)),
            Verdict::Unknown
        );
    }

    #[test]
    fn grace_holds_an_idle_instance_and_never_ends_without_a_start() {
        assert_eq!(verdict("grace: 5m", &[], after(299.0)), Verdict::Grace);
        assert_eq!(verdict("grace: 5m", &[], after(300.0)), Verdict::Idle);
        assert_eq!(
            verdict("grace: 5m, deadline: 5m", &[], InstanceFacts::default()),
            Verdict::Grace
        );
    }

    #[test]
    fn the_deadline_is_the_stated_one_or_just_short_of_the_hooks_limit() {
        assert_eq!(
            verdict("process: a, deadline: 1h", &[busy()], after(3599.0)),
            Verdict::Busy
        );
        assert_eq!(
            verdict("process: a, deadline: 1h", &[busy()], after(3600.0)),
            Verdict::Deadline
        );
        assert_eq!(
            verdict("process: a, deadline: 1h", &[Finding::Idle], after(3600.0)),
            Verdict::Idle
        );
        assert_eq!(
            verdict("process: a", &[busy()], after(59_699.0)),
            Verdict::Busy
        );
        assert_eq!(
            verdict("process: a, deadline: 40h", &[busy()], after(59_700.0)),
            Verdict::Deadline
        );
    }

    #[test]
    fn an_instance_that_may_be_off_may_be_unknown_for_half_an_hour_but_busy_for_longer() {
        assert_eq!(
            verdict("process: a", &[unknown()], off_after(1799.0)),
            Verdict::Unknown
        );
        assert_eq!(
            verdict("process: a", &[unknown()], off_after(1800.0)),
            Verdict::Deadline
        );
        assert_eq!(
            verdict("process: a", &[unknown()], after(1800.0)),
            Verdict::Unknown
        );
        assert_eq!(
            verdict("process: a", &[unknown(), busy()], off_after(1800.0)),
            Verdict::Busy
        );
        assert_eq!(
            verdict("process: a, grace: 1h", &[unknown()], off_after(1800.0)),
            Verdict::Grace
        );
    }

    #[test]
    fn the_unknown_deadline_counts_only_the_hosts_own_silence_since_it_was_last_busy() {
        let keys = "process: a, unknown_deadline: 10m";
        assert_eq!(verdict(keys, &[unknown()], after(600.0)), Verdict::Deadline);
        assert_eq!(verdict(keys, &[busy()], after(9000.0)), Verdict::Busy);
        assert_eq!(
            verdict(
                keys,
                &[
                    unknown(),
                    Finding::Unchecked("no room in the rate limit".into())
                ],
                off_after(9000.0)
            ),
            Verdict::Unknown
        );
        assert_eq!(
            verdict(
                keys,
                &[unknown()],
                InstanceFacts {
                    since_busy: Some(Seconds(599.0)),
                    ..after(9000.0)
                }
            ),
            Verdict::Unknown
        );
    }
}
