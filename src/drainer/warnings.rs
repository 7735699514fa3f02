//! Warns of a group's settings that cannot do what their owner meant. Each warning ends with its remedy.

use super::fleet::Hook;
use crate::config::GroupConfig;
use crate::units::Seconds;

/// A hook with a shorter timeout than this times out after a few late or lost sweeps in a row.
const SHORTEST_SAFE_TIMEOUT: Seconds = Seconds(300.0);

/// Returns the warnings about the hook's timeout, about times that the hook cannot honour, and about the signal.
pub fn warnings(group: &GroupConfig, hook: Hook) -> Vec<String> {
    let mut warnings = Vec::new();
    if hook.heartbeat_timeout < SHORTEST_SAFE_TIMEOUT {
        warnings.push(format!(
            "the heartbeat timeout of hook {} is {}, too short for a sweep each minute; raise it to 3600 seconds",
            group.hook, hook.heartbeat_timeout
        ));
    }
    for (key, time) in [("deadline", group.deadline), ("grace", group.grace)] {
        if let Some(time) = time
            && time > hook.limit()
        {
            warnings.push(format!(
                "{key} is {time}, but hook {} holds an instance for at most {} (48 hours or 100 heartbeat timeouts); \
                 shorten it, or raise the heartbeat timeout",
                group.hook,
                hook.limit()
            ));
        }
    }
    warnings.extend(signal_warning(group));
    warnings
}

/// Returns a warning if the entry waits for a worker to exit, but sends it a signal that only quiets it.
pub fn signal_warning(group: &GroupConfig) -> Option<String> {
    const WARNING: &str = "TSTP only quiets a worker, which then never exits, so each instance waits for its deadline; \
                           use TERM, with a shutdown timeout in the worker that its longest job fits into";
    let host = group.host.as_ref()?;
    let only_quiets = host.signal == Some("TSTP") && host.follows_signalled();
    only_quiets.then(|| WARNING.into())
}

/// Returns a warning if the entry waits for a process that nothing tells to stop. That is a mistake if the process
/// is a daemon, which only the entry's owner knows.
pub fn never_idle_warning(group: &GroupConfig) -> Option<String> {
    const WARNING: &str = "nothing tells the process of pid_file or process to stop, so if that is a daemon, this host can never \
                           become idle and waits for its deadline; add signal or systemd_unit, or name a process that runs only \
                           during a job as job_process";
    let host = group.host.as_ref()?;
    let waits_for_process = !host.pid_files.is_empty() || !host.processes.is_empty();
    // Stopping a timer or a path unit leaves the service that it started running.
    let is_trigger_unit = |unit: &String| unit.ends_with(".timer") || unit.ends_with(".path");
    let stops_nothing = host.signal.is_none() && host.units.iter().all(is_trigger_unit);
    (waits_for_process && stops_nothing).then(|| WARNING.into())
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
