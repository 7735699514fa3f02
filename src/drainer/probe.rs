//! The host check: asking instances, through our SSM document, whether a process lives.
//!
//! The script is in `template.yaml`. It prints one line: `headroom-probe: idle`, or `busy` or `unknown`
//! and a detail.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;

use super::{Finding, Hosts, Reply};
use crate::config::HostCheck;
use crate::failure::{Answer, Failure};

/// Milliseconds between looks for answers. A host that takes longer is read by the next sweep.
const PAUSES: [u64; 5] = [250, 500, 1000, 1500, 2000];
/// Seconds for which a late answer counts.
const FRESH: i64 = 200;

pub struct Probe {
    /// Users' text travels as base64, which no shell can take for anything else.
    pub parameters: [(&'static str, String); 4],
    /// Tells answers to this question from those to an earlier configuration's.
    pub label: String,
}

impl Probe {
    pub fn new(check: &HostCheck, with_signal: bool) -> Self {
        let encoded = |text: Option<&String>| STANDARD.encode(text.map_or("", String::as_str));
        let signal = check.signal.as_ref().filter(|_| with_signal);
        let mut hasher = DefaultHasher::new();
        check.hash(&mut hasher);
        Self {
            parameters: [
                ("PidFile", encoded(check.pid_file.as_ref())),
                ("Process", encoded(check.process.as_ref())),
                ("Signal", signal.map_or("none", |(name, _)| name).into()),
                ("SignalPidFile", encoded(signal.map(|(_, file)| file))),
            ]
            // SSM's handling of empty parameters is not documented, so none is sent.
            .map(|(name, value)| (name, if value.is_empty() { "-".into() } else { value })),
            label: format!("headroom {:016x}", hasher.finish()),
        }
    }
}

/// A round of questions. Answers are handed out as they come, so that a silent host delays no other.
pub struct Probing<'a, H> {
    hosts: &'a H,
    probe: Probe,
    /// The instances that have yet to answer, with their commands.
    silent: BTreeMap<&'a str, Option<String>>,
    refused: Vec<(&'a str, Answer<Finding>)>,
    pauses: std::slice::Iter<'static, u64>,
}

impl<'a, H: Hosts> Probing<'a, H> {
    pub async fn ask(hosts: &'a H, probe: Probe, instances: &[&'a str]) -> Self {
        let commands = hosts.send(instances, &probe).await;
        let mut probing = Self { pauses: PAUSES.iter(), ..Self::listen(hosts, probe, &[]) };
        for (&instance, command) in instances.iter().zip(commands) {
            match command {
                Ok(command) => drop(probing.silent.insert(instance, Some(command))),
                Err(failure) => probing.refused.push((instance, Err(failure))),
            }
        }
        probing
    }

    /// Sends nothing, and goes by the answers to earlier probes.
    pub fn listen(hosts: &'a H, probe: Probe, instances: &[&'a str]) -> Self {
        let silent = instances.iter().map(|&instance| (instance, None)).collect();
        Self { hosts, probe, silent, refused: Vec::new(), pauses: [].iter() }
    }

    /// The next answers; `None` once every instance has had one. No answer from before `not_before` counts.
    pub async fn next(
        &mut self,
        now: i64,
        not_before: impl Fn(&str) -> Option<i64>,
    ) -> Option<Vec<(&'a str, Answer<Finding>)>> {
        if !self.refused.is_empty() {
            return Some(std::mem::take(&mut self.refused));
        }
        if self.silent.is_empty() {
            return None;
        }
        if let Some(&pause) = self.pauses.next()
            && self.hosts.pause(Duration::from_millis(pause)).await
        {
            let commands: BTreeSet<&String> = self.silent.values().flatten().collect();
            // A failed look is repeated, and in the end reported, by the steps that follow.
            let replies = join_all(commands.into_iter().map(|command| self.hosts.replies(command))).await;
            let answered = replies.into_iter().flatten().flatten().filter_map(|reply| {
                let (instance, _) = self.silent.remove_entry(reply.instance.as_str())?;
                Some((instance, finding(&reply)))
            });
            return Some(answered.collect());
        }
        let silent = std::mem::take(&mut self.silent).into_keys();
        let late = silent.map(async |instance| {
            (instance, self.late_answer(instance, not_before(instance).unwrap_or(0).max(now - FRESH)).await)
        });
        Some(join_all(late).await)
    }

    async fn late_answer(&self, instance: &str, since: i64) -> Answer<Finding> {
        let replies = self.hosts.replies_since(instance, since).await?;
        let ours = replies
            .iter()
            .filter(|reply| reply.instance == instance && reply.label == self.probe.label && reply.sent_at >= since);
        // Of two from the same second, the one that is not idle.
        let newest = ours.max_by_key(|reply| (reply.sent_at, finding(reply) != Ok(Finding::Idle)));
        newest.map_or(Ok(Finding::Unknown("the host has not answered the probe yet".into())), finding)
    }
}

fn finding(reply: &Reply) -> Answer<Finding> {
    let fault = |what: &str| Failure::other(format!("the host probe on {} {what}", reply.instance));
    let output = reply.output.as_ref().map_err(|status| fault(&format!("ended as {status}")))?;
    let line = output.lines().find_map(|line| line.strip_prefix("headroom-probe: ")).unwrap_or_default().trim_end();
    match line.split_once(' ').unwrap_or((line, "")) {
        ("idle", _) => Ok(Finding::Idle),
        ("busy", detail) => Ok(Finding::Busy(detail.into())),
        ("unknown", detail) => Ok(Finding::Unknown(detail.into())),
        _ => Err(fault("printed no verdict; it needs Linux")),
    }
}
