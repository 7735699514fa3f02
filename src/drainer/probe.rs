//! The host check through our SSM document.
//!
//! Its script is `deploy/shared/probe.sh`. That prints one line: `headroom-probe:`, then `idle`, `busy` or
//! `unknown`, and any detail. The detail may end in `; warning: ` and a text.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;

use super::check::{Access, Check, Finding, Leaver};
use crate::config::HostCheck;
use crate::failure::{Answer, Failure, FailureKind};

/// Milliseconds between looks for answers. A host that takes longer is read by the next sweep.
const PAUSES: [u64; 6] = [250, 500, 1000, 2000, 3000, 3000];
/// Seconds for which a late answer counts, and after which a host that has given none is silent.
const FRESH: i64 = 200;
const SILENT_AFTER: i64 = 100;

/// SSM Run Command.
pub trait Hosts {
    /// For each instance, the id of the command that it got.
    async fn send(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>>;
    async fn replies(&self, command: &str) -> Answer<Vec<Reply>>;
    /// Of one instance, or of as many as there is time to read, the newest first.
    async fn replies_since(&self, instance: Option<&str>, since: i64) -> Answer<Vec<Reply>>;
    /// Waits, unless the time for waiting is used up.
    async fn pause(&self, length: Duration) -> bool;
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub instance: String,
    pub sent_at: i64,
    pub label: String,
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    Pending,
    /// With SSM's status.
    Failed(String),
    Printed(String),
}

pub struct Probe {
    /// Users' text travels as base64, which no shell can take for anything else. Commas part a list.
    pub parameters: [(&'static str, String); 8],
    /// Tells answers to this question from those to an earlier configuration's.
    pub label: String,
}

impl Probe {
    pub fn new(check: &HostCheck, is_live: bool) -> Self {
        let encoded = |texts: &[String]| {
            texts
                .iter()
                .map(|text| STANDARD.encode(text))
                .collect::<Vec<_>>()
                .join(",")
        };
        let signal = check.signal.filter(|_| is_live);
        let signalled = if check.signal_pid_files.is_empty() {
            &check.pid_files
        } else {
            &check.signal_pid_files
        };
        let mut hasher = DefaultHasher::new();
        check.hash(&mut hasher);
        Self {
            parameters: [
                ("PidFile", encoded(&check.pid_files)),
                ("Process", encoded(&check.processes)),
                ("Signal", signal.unwrap_or("none").into()),
                (
                    "SignalPidFile",
                    encoded(if signal.is_some() { signalled } else { &[] }),
                ),
                ("Unit", encoded(&check.units)),
                ("JobFile", encoded(&check.job_files)),
                ("JobProcess", encoded(&check.job_processes)),
                ("Live", if is_live { "yes" } else { "no" }.into()),
            ]
            // SSM's handling of empty parameters is not documented, so none is sent.
            .map(|(name, value)| (name, if value.is_empty() { "-".into() } else { value })),
            label: format!("headroom {:016x}", hasher.finish()),
        }
    }
}

impl<H: Hosts> Check for H {
    async fn look(
        &self,
        check: &HostCheck,
        instances: &[Leaver<'_>],
        access: Access,
        now: i64,
    ) -> Vec<Answer<Finding>> {
        let probe = Probe::new(check, access == Access::Live);
        let ids: Vec<&str> = instances.iter().map(|instance| instance.id).collect();
        let commands = if access == Access::ReadOnly {
            Vec::new()
        } else {
            self.send(&ids, &probe).await
        };
        let commands: HashMap<&str, Answer<String>> = ids.iter().copied().zip(commands).collect();
        let answered = await_answers(self, &commands).await;

        let refusal = |id: &str| {
            commands
                .get(id)?
                .clone()
                .err()
                .filter(|failure| failure.kind != FailureKind::Deferred)
        };
        let silent: Vec<&str> = ids
            .into_iter()
            .filter(|&id| !answered.contains_key(id) && refusal(id).is_none())
            .collect();
        let earlier = match silent[..] {
            [] => Ok(Vec::new()),
            [only] => self.replies_since(Some(only), now - FRESH).await,
            _ => self.replies_since(None, now - FRESH).await,
        };
        let answer = |leaver: &Leaver| match (answered.get(leaver.id), refusal(leaver.id)) {
            (Some(reply), _) => finding(reply),
            (None, Some(failure)) => Err(failure),
            (None, None) => {
                let since = leaver.since.unwrap_or(0).max(now - FRESH);
                let is_ours = |reply: &&Reply| {
                    reply.instance == leaver.id
                        && reply.label == probe.label
                        && reply.sent_at >= since
                };
                late_answer(
                    earlier
                        .as_ref()
                        .map_err(Clone::clone)?
                        .iter()
                        .filter(is_ours),
                    now,
                )
            }
        };
        instances.iter().map(answer).collect()
    }

    async fn last_busy(&self, instance: &str, since: i64) -> Answer<Option<i64>> {
        let replies = self.replies_since(Some(instance), since).await?;
        let busy = replies.iter().filter(|reply| {
            reply.instance == instance && matches!(finding(reply), Ok(Finding::Busy(_)))
        });
        Ok(busy.map(|reply| reply.sent_at).max())
    }
}

async fn await_answers(
    hosts: &impl Hosts,
    commands: &HashMap<&str, Answer<String>>,
) -> HashMap<String, Reply> {
    let mut answered = HashMap::new();
    for pause in PAUSES {
        let open = commands
            .iter()
            .filter(|(id, _)| !answered.contains_key(**id));
        let open: BTreeSet<&String> = open
            .filter_map(|(_, command)| command.as_ref().ok())
            .collect();
        if open.is_empty() || !hosts.pause(Duration::from_millis(pause)).await {
            break;
        }
        // A failed look is repeated, and in the end reported, by the steps that follow.
        let replies = join_all(open.into_iter().map(|command| hosts.replies(command)))
            .await
            .into_iter()
            .flatten()
            .flatten();
        answered.extend(
            replies
                .filter(|reply| reply.output != Output::Pending)
                .map(|reply| (reply.instance.clone(), reply)),
        );
    }
    answered
}

fn late_answer<'a>(replies: impl Iterator<Item = &'a Reply>, now: i64) -> Answer<Finding> {
    let telling = replies
        .filter(|reply| reply.output != Output::Pending || now - reply.sent_at >= SILENT_AFTER);
    // Of two from the same second, the one that is not idle.
    let rank = |reply: &&Reply| {
        (
            reply.output != Output::Pending,
            reply.sent_at,
            !finding(reply).is_ok_and(|finding| finding.is_idle()),
        )
    };
    telling.max_by_key(rank).map_or(
        Ok(Finding::Unchecked(
            "the host has not answered the probe yet".into(),
        )),
        finding,
    )
}

fn finding(reply: &Reply) -> Answer<Finding> {
    let fault = |what: &str| {
        Failure::new(
            FailureKind::Unreachable,
            format!("the host probe on {} {what}", reply.instance),
        )
    };
    let output = match &reply.output {
        Output::Pending => {
            return Ok(Finding::Unknown(
                "the host does not answer the probe".into(),
            ));
        }
        Output::Failed(status) => return Err(fault(&format!("ended as {status}"))),
        Output::Printed(output) => output,
    };
    read_verdict(output).ok_or_else(|| fault("printed no verdict; it needs Linux"))
}

/// Returns the finding in what the script printed.
pub fn read_verdict(output: &str) -> Option<Finding> {
    let line = output
        .lines()
        .find_map(|line| line.strip_prefix("headroom-probe: "))?
        .trim_end();
    match line.split_once(' ').unwrap_or((line, "")) {
        ("idle", "") => Some(Finding::Idle),
        ("idle", detail) => Some(Finding::Ended(detail.into())),
        ("busy", detail) => Some(Finding::Busy(detail.into())),
        ("unknown", detail) => Some(Finding::Unknown(detail.into())),
        _ => None,
    }
}
