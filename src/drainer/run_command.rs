//! Checks hosts by sending them the probe through SSM Run Command.
//!
//! A pass waits some seconds for the replies. For a host that is slower, it goes by the host's reply to a recent
//! earlier probe, which SSM keeps.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::future::join_all;

use super::check::{Access, Finding, HostChecker, HostToCheck};
use super::probe::{Probe, parse_finding};
use crate::config::HostCheck;
use crate::failure::{Answer, Failure, FailureKind};

/// The milliseconds to wait before each look for replies. A host that takes longer is read by the next sweep.
const PAUSES: [u64; 6] = [250, 500, 1000, 2000, 3000, 3000];
/// The reply to a probe counts for this many seconds after the probe was sent.
const REPLY_COUNTS_FOR: i64 = 200;
/// A host is silent once it has left a probe unanswered for this many seconds.
const SILENT_AFTER: i64 = 100;

/// The calls to SSM Run Command that the host check makes.
pub trait RunCommand {
    /// Sends the probe to the instances, and returns for each, in order, the id of the command that it got.
    async fn send_probe(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>>;
    /// Returns each instance's reply to the command with this id.
    async fn replies_to(&self, command: &str) -> Answer<Vec<Reply>>;
    /// Returns the replies to the probes that were sent from `since` on, to one instance or to all. The newest come
    /// first, and the oldest are left out if the time to read them runs out.
    async fn replies_since(&self, instance: Option<&str>, since: i64) -> Answer<Vec<Reply>>;
    /// Waits for this long and returns true, or returns false at once if the run has no time left for that.
    async fn pause(&self, length: Duration) -> bool;
}

/// What SSM knows of one probe on one instance.
#[derive(Clone, Debug)]
pub struct Reply {
    pub instance: String,
    /// When the probe was sent.
    pub sent_at: i64,
    /// The [`Probe::label`] of the probe.
    pub label: String,
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// The host has not finished the probe, and may not have begun it.
    Pending,
    /// The probe did not run to its end, and SSM gave it this status.
    Failed(String),
    /// The probe ran, and printed this text.
    Printed(String),
}

impl Reply {
    fn is_pending(&self) -> bool {
        self.output == Output::Pending
    }

    /// Returns what the reply says of the host. A probe that failed there makes the host unreachable.
    fn finding(&self) -> Answer<Finding> {
        let unreachable = |what: &str| {
            let message = format!("the host probe on {} {what}", self.instance);
            Failure::new(FailureKind::Unreachable, message)
        };
        match &self.output {
            Output::Pending => Ok(Finding::Unknown(
                "the host does not answer the probe".into(),
            )),
            Output::Failed(status) => Err(unreachable(&format!("ended as {status}"))),
            Output::Printed(text) => {
                parse_finding(text).ok_or_else(|| unreachable("printed no verdict; it needs Linux"))
            }
        }
    }
}

impl<S: RunCommand> HostChecker for S {
    async fn check_hosts(
        &self,
        check: &HostCheck,
        hosts: &[HostToCheck<'_>],
        access: Access,
        now: i64,
    ) -> Vec<Answer<Finding>> {
        let probe = Probe::new(check, access == Access::Live);
        let mut ids: Vec<&str> = hosts.iter().map(|host| host.id).collect();
        let answers = if access == Access::ReadOnly {
            HashMap::new()
        } else {
            probe_now(self, &ids, &probe).await
        };
        ids.retain(|&id| !answers.contains_key(id));
        let earlier_replies = match ids[..] {
            [] => Ok(Vec::new()),
            [id] => self.replies_since(Some(id), now - REPLY_COUNTS_FOR).await,
            _ => self.replies_since(None, now - REPLY_COUNTS_FOR).await,
        };
        hosts
            .iter()
            .map(|host| match (answers.get(host.id), &earlier_replies) {
                (Some(answer), _) => answer.clone(),
                (None, Ok(replies)) => answer_from_earlier_replies(replies, host, &probe, now),
                (None, Err(failure)) => Err(failure.clone()),
            })
            .collect()
    }

    async fn last_busy(&self, instance: &str, since: i64) -> Answer<Option<i64>> {
        let replies = self.replies_since(Some(instance), since).await?;
        let busy_replies = replies.iter().filter(|reply| {
            reply.instance == instance && reply.finding().is_ok_and(|finding| finding.is_busy())
        });
        Ok(busy_replies.map(|reply| reply.sent_at).max())
    }
}

/// Sends the probe, and returns an answer for each instance that replied in time or to which SSM would not send it.
/// An instance whose probe a rate limit put off has no answer.
async fn probe_now(
    ssm: &impl RunCommand,
    instances: &[&str],
    probe: &Probe,
) -> HashMap<String, Answer<Finding>> {
    let mut answers = HashMap::new();
    let mut commands = HashMap::new();
    for (&id, sent) in instances.iter().zip(ssm.send_probe(instances, probe).await) {
        match sent {
            Ok(command) => {
                commands.insert(id, command);
            }
            Err(failure) if failure.kind == FailureKind::Deferred => {}
            Err(failure) => {
                answers.insert(id.to_owned(), Err(failure));
            }
        }
    }
    answers.extend(wait_for_replies(ssm, &commands).await);
    answers
}

/// Looks for replies until every instance has given one or the time is up, and returns the answer of each instance
/// that replied. `commands` has the id of the command that each instance got.
async fn wait_for_replies(
    ssm: &impl RunCommand,
    commands: &HashMap<&str, String>,
) -> HashMap<String, Answer<Finding>> {
    let mut answers = HashMap::new();
    for pause in PAUSES {
        let unfinished_commands: BTreeSet<&String> = commands
            .iter()
            .filter(|&(&id, _)| !answers.contains_key(id))
            .map(|(_, command)| command)
            .collect();
        if unfinished_commands.is_empty() || !ssm.pause(Duration::from_millis(pause)).await {
            break;
        }
        let reads = unfinished_commands
            .into_iter()
            .map(|command| ssm.replies_to(command));
        // A failed read is tried again after the next pause. If SSM keeps failing, the read of earlier replies says so.
        let successful_reads = join_all(reads).await.into_iter().filter_map(Result::ok);
        for reply in successful_reads.flatten() {
            if !reply.is_pending() {
                answers.insert(reply.instance.clone(), reply.finding());
            }
        }
    }
    answers
}

/// Returns what the host's recent replies to the same probe say. Only probes that were sent since the host began to
/// leave count, and one that is still pending counts only once it shows that the host is silent.
fn answer_from_earlier_replies(
    replies: &[Reply],
    host: &HostToCheck,
    probe: &Probe,
    now: i64,
) -> Answer<Finding> {
    let since = host.since.unwrap_or(0).max(now - REPLY_COUNTS_FOR);
    let best_reply = replies
        .iter()
        .filter(|reply| reply.instance == host.id && reply.label == probe.label)
        .filter(|reply| reply.sent_at >= since)
        .filter(|reply| !reply.is_pending() || now - reply.sent_at >= SILENT_AFTER)
        .max_by_key(|reply| {
            // A finished probe beats a pending one, then the newer wins, and then the one that is not idle.
            let is_idle = reply.finding().is_ok_and(|finding| finding.is_idle());
            (!reply.is_pending(), reply.sent_at, !is_idle)
        });
    match best_reply {
        Some(reply) => reply.finding(),
        None => Ok(Finding::Unchecked(
            "the host has not answered the probe yet".into(),
        )),
    }
}
