//! Whether an instance may go: a pure function of the checks, the time and the settings.

use serde::Serialize;

use super::check::Finding;
use super::fleet::Hook;
use crate::config::GroupConfig;
use crate::units::Seconds;

/// The deadline comes this long before the hook's limit, so that a few sweeps may fail and our own
/// result still applies.
const BEFORE_LIMIT: Seconds = Seconds(300.0);
/// The `unknown_deadline` of an instance that may be off, unless one is stated.
const PATIENCE_IF_OFF: Seconds = Seconds(1800.0);
/// With less, a few late or lost sweeps in a row let the hook time out.
const SHORTEST_SAFE_TIMEOUT: Seconds = Seconds(300.0);
/// With less, the hook may time out between two sweeps that are on time.
const SHORTEST_RENEWABLE_TIMEOUT: Seconds = Seconds(120.0);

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

#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// Since the instance began to leave. Without it, no time counts as passed.
    pub waited: Option<Seconds>,
    /// Since it was last known to be busy.
    pub since_busy: Option<Seconds>,
    pub may_be_off: bool,
}

/// Returns the verdict, and the time until the deadline.
pub fn verdict(
    group: &GroupConfig,
    hook: Hook,
    findings: &[Finding],
    standing: Standing,
) -> (Verdict, Option<Seconds>) {
    let any = |test: fn(&Finding) -> bool| findings.iter().any(test);
    let verdict = if any(|finding| matches!(finding, Finding::Busy(_))) {
        Verdict::Busy
    } else if group
        .grace
        .is_some_and(|grace| standing.waited.unwrap_or_default() < grace)
    {
        Verdict::Grace
    } else if any(|finding| !finding.is_idle()) {
        Verdict::Unknown
    } else {
        Verdict::Idle
    };
    // Only the host's own silence runs out this patience; a check that was not made does not.
    let is_silent =
        verdict == Verdict::Unknown && !any(|finding| matches!(finding, Finding::Unchecked(_)));
    let patience = group
        .unknown_deadline
        .or(standing.may_be_off.then_some(PATIENCE_IF_OFF))
        .filter(|_| is_silent);
    let latest = hook.limit() - BEFORE_LIMIT;
    let left = standing.waited.map(|waited| {
        let by_deadline = group.deadline.unwrap_or(latest).min(latest) - waited;
        let by_silence =
            patience.map(|patience| patience - waited.min(standing.since_busy.unwrap_or(waited)));
        by_deadline
            .min(by_silence.unwrap_or(by_deadline))
            .max(Seconds::ZERO)
    });
    (
        if verdict != Verdict::Idle && left == Some(Seconds::ZERO) {
            Verdict::Deadline
        } else {
            verdict
        },
        left,
    )
}

/// How long the drainer can hold a busy instance.
pub fn longest_wait(group: &GroupConfig, hook: Hook) -> Seconds {
    if hook.heartbeat_timeout < SHORTEST_RENEWABLE_TIMEOUT {
        return hook.heartbeat_timeout;
    }
    let latest = hook.limit() - BEFORE_LIMIT;
    group.deadline.unwrap_or(latest).min(latest)
}

/// Settings that cannot do what their owner meant, each with its remedy.
pub fn warnings(group: &GroupConfig, hook: Hook) -> Vec<String> {
    let mut warnings = Vec::new();
    if hook.heartbeat_timeout < SHORTEST_SAFE_TIMEOUT {
        warnings.push(format!(
            "the heartbeat timeout of hook {} is {}, too short for a sweep each minute; raise it to 3600 seconds",
            group.hook, hook.heartbeat_timeout
        ));
    }
    for (key, span) in [("deadline", group.deadline), ("grace", group.grace)] {
        if let Some(span) = span.filter(|&span| span > hook.limit()) {
            warnings.push(format!(
                "{key} is {span}, but hook {} holds an instance for at most {} (48 hours or 100 heartbeat timeouts); \
                 shorten it, or raise the heartbeat timeout",
                group.hook,
                hook.limit()
            ));
        }
    }
    warnings.extend(signal_warning(group));
    warnings
}

/// It needs no account to see.
pub fn signal_warning(group: &GroupConfig) -> Option<String> {
    let only_quiets = group
        .host
        .as_ref()
        .is_some_and(|host| host.signal == Some("TSTP") && host.follows_signalled());
    let warning = "TSTP only quiets a worker, which then never exits, so each instance waits for its deadline; \
                   use TERM, with a shutdown timeout in the worker that its longest job fits into";
    only_quiets.then(|| warning.into())
}

/// For an entry that waits for a worker which nothing tells to stop. Only its owner knows whether that is a daemon.
pub fn never_idle_warning(group: &GroupConfig) -> Option<String> {
    let host = group.host.as_ref()?;
    let warning = "nothing tells the process of pid_file or process to stop, so if that is a daemon, this host can never \
                   become idle and waits for its deadline; add signal or systemd_unit, or name a process that runs only \
                   during a job as job_process";
    let waits = !host.pid_files.is_empty() || !host.processes.is_empty();
    // What a timer or path starts is left to finish.
    let only_schedules = |unit: &String| unit.ends_with(".timer") || unit.ends_with(".path");
    (waits && host.signal.is_none() && host.units.iter().all(only_schedules))
        .then(|| warning.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::group;

    #[test]
    fn a_timer_alone_tells_no_daemon_to_stop() {
        let warns = |unit| {
            let keys = format!("pid_file: /run/a.pid, systemd_unit: {unit}");
            never_idle_warning(&group(&keys)).is_some()
        };
        assert!(warns("a.timer") && !warns("[a.timer, b.service]"));
    }

    fn judge(keys: &str, findings: &[Finding], standing: Standing) -> Verdict {
        verdict(
            &group(keys),
            Hook {
                heartbeat_timeout: Seconds(600.0),
            },
            findings,
            standing,
        )
        .0
    }

    fn after(seconds: f64) -> Standing {
        Standing {
            waited: Some(Seconds(seconds)),
            ..Standing::default()
        }
    }

    fn off_after(seconds: f64) -> Standing {
        Standing {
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
            judge("process: a", &[Finding::Idle, Finding::Idle], after(1.0)),
            Verdict::Idle
        );
        assert_eq!(
            judge("process: a", &[Finding::Idle, busy()], after(1.0)),
            Verdict::Busy
        );
        assert_eq!(
            judge("process: a", &[Finding::Idle, unknown()], after(1.0)),
            Verdict::Unknown
        );
    }

    #[test]
    fn grace_holds_an_idle_instance_and_never_ends_without_a_start() {
        assert_eq!(judge("grace: 5m", &[], after(299.0)), Verdict::Grace);
        assert_eq!(judge("grace: 5m", &[], after(300.0)), Verdict::Idle);
        assert_eq!(
            judge("grace: 5m, deadline: 5m", &[], Standing::default()),
            Verdict::Grace
        );
    }

    #[test]
    fn the_deadline_is_the_stated_one_or_just_short_of_the_hooks_limit() {
        assert_eq!(
            judge("process: a, deadline: 1h", &[busy()], after(3599.0)),
            Verdict::Busy
        );
        assert_eq!(
            judge("process: a, deadline: 1h", &[busy()], after(3600.0)),
            Verdict::Deadline
        );
        assert_eq!(
            judge("process: a, deadline: 1h", &[Finding::Idle], after(3600.0)),
            Verdict::Idle
        );
        assert_eq!(
            judge("process: a", &[busy()], after(59_699.0)),
            Verdict::Busy
        );
        assert_eq!(
            judge("process: a, deadline: 40h", &[busy()], after(59_700.0)),
            Verdict::Deadline
        );
    }

    #[test]
    fn an_instance_that_may_be_off_may_be_unknown_for_half_an_hour_but_busy_for_longer() {
        assert_eq!(
            judge("process: a", &[unknown()], off_after(1799.0)),
            Verdict::Unknown
        );
        assert_eq!(
            judge("process: a", &[unknown()], off_after(1800.0)),
            Verdict::Deadline
        );
        assert_eq!(
            judge("process: a", &[unknown()], after(1800.0)),
            Verdict::Unknown
        );
        assert_eq!(
            judge("process: a", &[unknown(), busy()], off_after(1800.0)),
            Verdict::Busy
        );
        assert_eq!(
            judge("process: a, grace: 1h", &[unknown()], off_after(1800.0)),
            Verdict::Grace
        );
    }

    #[test]
    fn the_unknown_deadline_counts_only_the_hosts_own_silence_since_it_was_last_busy() {
        let keys = "process: a, unknown_deadline: 10m";
        assert_eq!(judge(keys, &[unknown()], after(600.0)), Verdict::Deadline);
        assert_eq!(judge(keys, &[busy()], after(9000.0)), Verdict::Busy);
        assert_eq!(
            judge(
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
            judge(
                keys,
                &[unknown()],
                Standing {
                    since_busy: Some(Seconds(599.0)),
                    ..after(9000.0)
                }
            ),
            Verdict::Unknown
        );
    }

    #[test]
    fn a_short_timeout_an_unreachable_deadline_and_a_signal_that_ends_nothing_are_warned_of() {
        let found = warnings(
            &group("pid_file: /a, signal: TSTP, deadline: 2h"),
            Hook {
                heartbeat_timeout: Seconds(60.0),
            },
        );
        assert!(
            found[0].contains("too short")
                && found[1].contains("at most 1h 40m")
                && found[2].contains("never exits")
        );
        assert_eq!(
            warnings(
                &group("pid_file: /a, signal: TSTP, signal_pid_file: /b, deadline: 48h"),
                Hook::default()
            ),
            [""; 0]
        );
    }
}
