//! What can be wrong around a group.

use jiff::Timestamp;

use super::findings::{Findings, Level};
use crate::aws::Aws;
use crate::config::{GroupConfig, HostCheck};
use crate::drainer::{Access, Check, Finding, Fleet, Leaver, warnings};

pub async fn check(aws: &Aws, config: &GroupConfig, with_probe: bool) -> Findings {
    let mut findings = Findings::about(format!("group {}", config.group));
    let Some(members) = findings.answered(aws.members(&config.group).await) else {
        return findings;
    };
    findings.lists.push(("GroupNames", config.group.clone()));
    if let Some(hook) = findings.answered(aws.hook(config).await) {
        warnings(config, hook)
            .into_iter()
            .for_each(|warning| findings.add(Level::Warning, warning));
    }
    let in_service: Vec<&str> = members
        .instances
        .iter()
        .filter(|instance| instance.state == "InService")
        .map(|instance| instance.id.as_str())
        .collect();
    if let Some(cluster) = &config.ecs_cluster {
        let arn = findings.answered(aws.cluster_arn_beside(&config.group, cluster).await);
        findings.lists.extend(arn.map(|arn| ("ClusterArns", arn)));
        let registered = findings.answered(aws.container_instances(cluster, &in_service).await);
        if !in_service.is_empty() && registered.is_some_and(|registered| registered.is_empty()) {
            findings.add(
                Level::Error,
                format!(
                    "none of its instances is in cluster {cluster}, so each would read as idle; correct ecs_cluster"
                ),
            );
        }
    }
    if let Some(check) = &config.host {
        match reachable_host(aws, &in_service, &mut findings).await {
            Some(host) if with_probe => probe(aws, check, host, &mut findings).await,
            None if with_probe => findings.add(
                Level::Error,
                "no in-service host can be probed; try again when one is running".into(),
            ),
            _ => {}
        }
    }
    findings
}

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

/// Each setting is probed alone, since one that is right would hide another that is mistyped.
async fn probe(aws: &Aws, check: &HostCheck, host: &str, findings: &mut Findings) {
    let by_file = |key: &str, file: &String| {
        (
            format!("{key} {file:?}"),
            HostCheck {
                pid_files: vec![file.clone()],
                ..HostCheck::default()
            },
        )
    };
    let by_name = |name: &String| {
        (
            format!("process {name:?}"),
            HostCheck {
                processes: vec![name.clone()],
                ..HostCheck::default()
            },
        )
    };
    let settings = (check.pid_files.iter().map(|file| by_file("pid_file", file)))
        .chain(
            check
                .signal_pid_files
                .iter()
                .map(|file| by_file("signal_pid_file", file)),
        )
        .chain(check.processes.iter().map(by_name));
    for (setting, check) in settings {
        let now = Timestamp::now().as_second();
        let answer = aws
            .look(
                &check,
                &[Leaver {
                    id: host,
                    since: Some(now),
                }],
                Access::DryRun,
                now,
            )
            .await
            .remove(0);
        let (level, message) = match findings.answered(answer) {
            Some(Finding::Busy(detail)) => (Level::Note, format!("is found on {host}: {detail}")),
            Some(Finding::Unknown(why) | Finding::Unchecked(why)) => {
                (Level::Error, format!("on {host}: {why}; look at that host"))
            }
            Some(Finding::Idle) => (
                Level::Error,
                format!(
                    "matches no live process on {host}, so a host would read as idle; correct it, unless it runs only during a job"
                ),
            ),
            None => continue,
        };
        findings.add(level, format!("{setting} {message}"));
    }
}
