//! What can be wrong around a group.

use jiff::Timestamp;

use super::findings::{Findings, Level};
use crate::aws::Aws;
use crate::config::{GroupConfig, HostCheck};
use crate::drainer::{
    Access, Finding, Fleet, HostChecker, HostToCheck, never_idle_warning, signal_warning, warnings,
};
use crate::failure::FailureKind;

/// Checks what needs no account.
pub fn check_offline(config: &GroupConfig) -> Findings {
    let mut findings = Findings::about(format!("group {}", config.group));
    findings.add_all(Level::Warning, signal_warning(config));
    findings.add_all(Level::Warning, never_idle_warning(config));
    findings
}

/// Checks a group that the drainer looks after. With `must_probe`, a probe that cannot be run is an error.
pub async fn check(aws: &Aws, config: &GroupConfig, must_probe: bool) -> Findings {
    let mut findings = Findings::about(format!("group {}", config.group));
    let Some(listing) = findings.answered(aws.group_instances(&config.group).await) else {
        return findings;
    };
    findings.grant("GroupNames", config.group.clone());
    if let Some(hook) = findings.answered(aws.hook(config).await) {
        findings.add_all(Level::Warning, warnings(config, hook));
    }
    findings.add_all(Level::Warning, never_idle_warning(config));
    let in_service: Vec<&str> = listing
        .instances
        .iter()
        .filter(|instance| instance.state == "InService")
        .map(|instance| instance.id.as_str())
        .collect();
    if let Some(cluster) = &config.ecs_cluster {
        let arn = findings.answered(aws.cluster_arn_beside(&config.group, cluster).await);
        if let Some(arn) = arn {
            findings.grant("ClusterArns", arn);
        }
        let registered = findings.answered(aws.container_instances(cluster, &in_service).await);
        if !in_service.is_empty() && registered.is_some_and(|registered| registered.is_empty()) {
            findings.add(
                Level::Error,
                format!(
                    "none of its instances is in cluster {cluster}, so each would be taken for idle; correct ecs_cluster"
                ),
            );
        }
    }
    if let Some(check) = &config.host {
        match reachable_host(aws, &in_service, &mut findings).await {
            Some(host) => probe(aws, check, host, must_probe, &mut findings).await,
            None => findings.add(
                if must_probe {
                    Level::Error
                } else {
                    Level::Note
                },
                "no in-service host can be probed; try again when one is running",
            ),
        }
    }
    findings
}

/// Returns a Linux host that SSM can reach, and reports the hosts on which the host check cannot run.
async fn reachable_host<'a>(
    aws: &Aws,
    instances: &[&'a str],
    findings: &mut Findings,
) -> Option<&'a str> {
    let hosts = findings.answered(aws.managed_hosts(instances).await)?;
    let (online, unreachable): (Vec<&str>, Vec<&str>) = instances
        .iter()
        .partition(|&&id| hosts.get(id).is_some_and(|host| host.online));
    let (linux, others): (Vec<&str>, Vec<&str>) = online.iter().partition(|&&id| hosts[id].linux);
    if !unreachable.is_empty() {
        let remedy = "run the SSM Agent there, and give the instance role AmazonSSMManagedInstanceCore; or set unknown_deadline";
        findings.add(
            Level::Error,
            format!(
                "SSM cannot reach {}, which would wait until the deadline; {remedy}",
                unreachable.join(", ")
            ),
        );
    }
    if !others.is_empty() {
        let remedy = "use ecs_cluster or grace in place of pid_file and process";
        findings.add(
            Level::Error,
            format!(
                "the host check needs Linux, but Windows or macOS runs on {}; {remedy}",
                others.join(", ")
            ),
        );
    }
    linux.first().copied()
}

/// One path or name of an entry, as a check of its own.
struct Setting {
    label: String,
    check: HostCheck,
    /// The level of the finding if the probe finds nothing. A process that gets the signal should run on every host in
    /// service, but a job need not.
    if_idle: Level,
}

/// Splits a host check into its settings.
fn settings(check: &HostCheck) -> Vec<Setting> {
    type List = fn(&mut HostCheck) -> &mut Vec<String>;
    let mut settings = Vec::new();
    let mut add = |key: &str, texts: &[String], list: List, if_idle| {
        for text in texts {
            let mut check = HostCheck::default();
            list(&mut check).push(text.clone());
            settings.push(Setting {
                label: format!("{key} {text:?}"),
                check,
                if_idle,
            });
        }
    };
    let level = |gets_signal| {
        if gets_signal {
            Level::Error
        } else {
            Level::Warning
        }
    };
    let signals_files = check.signal.is_some() && check.signal_pid_files.is_empty();
    let signals_names = signals_files && check.pid_files.is_empty();
    add(
        "pid_file",
        &check.pid_files,
        |check| &mut check.pid_files,
        level(signals_files),
    );
    add(
        "signal_pid_file",
        &check.signal_pid_files,
        |check| &mut check.pid_files,
        Level::Error,
    );
    add(
        "process",
        &check.processes,
        |check| &mut check.processes,
        level(signals_names),
    );
    add(
        "systemd_unit",
        &check.units,
        |check| &mut check.units,
        Level::Warning,
    );
    add(
        "job_file",
        &check.job_files,
        |check| &mut check.job_files,
        Level::Note,
    );
    add(
        "job_process",
        &check.job_processes,
        |check| &mut check.job_processes,
        Level::Note,
    );
    settings
}

/// Probes each setting alone on one host, since one that is right would hide another that is mistyped.
async fn probe(
    aws: &Aws,
    check: &HostCheck,
    host: &str,
    must_probe: bool,
    findings: &mut Findings,
) {
    let if_unprobed = if must_probe {
        Level::Error
    } else {
        Level::Warning
    };
    for Setting {
        label,
        check,
        if_idle,
    } in settings(check)
    {
        let now = Timestamp::now().as_second();
        let to_check = HostToCheck {
            id: host,
            since: Some(now),
        };
        let answer = aws
            .check_hosts(&check, &[to_check], Access::DryRun, now)
            .await
            .remove(0);
        let (level, message) = match answer {
            Ok(Finding::Busy(detail)) => (Level::Note, format!("is found on {host}: {detail}")),
            Ok(Finding::Unknown(why)) => {
                (Level::Error, format!("on {host}: {why}; look at that host"))
            }
            Ok(Finding::Unchecked(why)) => (if_unprobed, format!("on {host}: {why}; try again")),
            Ok(Finding::Idle | Finding::IdleWithNote(_)) if if_idle == Level::Note => (
                Level::Note,
                format!("shows no job on {host} now; check again during one"),
            ),
            Ok(Finding::Idle | Finding::IdleWithNote(_)) => (
                if must_probe { Level::Error } else { if_idle },
                format!(
                    "matches no live process on {host}, so a busy host would be taken for idle; correct it, unless it runs only during a job"
                ),
            ),
            Err(failure) => {
                let (level, remedy) = match failure.kind {
                    FailureKind::Unreachable => (Level::Error, "look at that host"),
                    FailureKind::Refused => (
                        if_unprobed,
                        "allow ssm:SendCommand on the probe document and the instances",
                    ),
                    FailureKind::Missing => (
                        if_unprobed,
                        "check again once the stack is deployed, or pass its --probe-document",
                    ),
                    _ => (if_unprobed, "try again once this version is deployed"),
                };
                let message = format!(
                    "{host} was not probed, so a mistyped path or name would go unnoticed: {failure}; {remedy}"
                );
                return findings.add(level, message);
            }
        };
        findings.add(level, format!("{label} {message}"));
    }
}
