//! SSM Run Command: the drainer's [`Hosts`].

use std::time::Duration;

use aws_sdk_ssm::operation::list_command_invocations::builders::ListCommandInvocationsFluentBuilder;
use aws_sdk_ssm::types::{CommandFilter, CommandFilterKey, CommandInvocationStatus as Status};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::drainer::{Hosts, Output, Probe, Reply};
use crate::failure::{Answer, Failure, FailureKind};

const INSTANCES_A_COMMAND: usize = 50;
const COMMANDS_AT_ONCE: usize = 3;
/// Seconds within which a host must begin a probe; after that the next sweep's is the better one.
const START_WITHIN: i32 = 120;

impl Aws {
    async fn send_one(&self, instances: &[&str], probe: &Probe) -> Answer<String> {
        let parameters = probe
            .parameters
            .iter()
            .map(|(name, value)| (name.to_string(), vec![value.clone()]));
        let send = || {
            (self
                .ssm
                .send_command()
                .document_name(&self.probe_document)
                .comment(&probe.label))
            .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
            .set_parameters(Some(parameters.collect()))
            .timeout_seconds(START_WITHIN)
            // By default one host's failure cancels the command for the others.
            .max_errors("100%")
            .send()
        };
        let answer = self
            .call(Limit::Commands, Stage::Prepare, "send the host probe", send)
            .await?;
        answer
            .command
            .and_then(|command| command.command_id)
            .ok_or_else(|| Failure::other("SSM gave the host probe no id"))
    }

    /// One unreachable host makes SSM refuse a whole command, so a refused one is halved until it passes.
    /// One half at a time: where calls are scarce, it is better to finish some than to begin all.
    async fn send_halving(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let (mut answers, mut parts) = (Vec::new(), vec![instances]);
        while let Some(part) = parts.pop() {
            match self.send_one(part, probe).await {
                Err(failure) if part.len() > 1 && failure.is_refusal() => {
                    parts.extend(part.chunks(part.len().div_ceil(2)).rev())
                }
                answer => answers.extend(vec![answer; part.len()]),
            }
        }
        answers
    }

    /// The pages that there is time for, but at least the first.
    async fn replies_to(
        &self,
        request: ListCommandInvocationsFluentBuilder,
        stage: Stage,
    ) -> Answer<Vec<Reply>> {
        let invocations = all_pages(async |token| {
            let is_first = token.is_none();
            let send = || request.clone().details(true).set_next_token(token).send();
            match self
                .call(Limit::Replies, stage, "read the host probe's answer", send)
                .await
            {
                Err(failure) if failure.kind == FailureKind::Deferred && !is_first => {
                    Ok((Vec::new(), None))
                }
                page => page.map(|page| {
                    (
                        page.command_invocations.unwrap_or_default(),
                        page.next_token,
                    )
                }),
            }
        });
        let replies = invocations.await?.into_iter().filter_map(|invocation| {
            let output = match invocation.status()? {
                Status::Success => Output::Printed(
                    invocation
                        .command_plugins()
                        .iter()
                        .filter_map(|plugin| plugin.output())
                        .collect(),
                ),
                status @ (Status::Failed | Status::TimedOut | Status::Cancelled) => {
                    Output::Failed(status.to_string())
                }
                _ => Output::Pending,
            };
            Some(Reply {
                sent_at: invocation.requested_date_time.map_or(0, |time| time.secs()),
                label: invocation.comment.unwrap_or_default(),
                instance: invocation.instance_id?,
                output,
            })
        });
        Ok(replies.collect())
    }
}

impl Hosts for Aws {
    async fn send(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let batches = instances
            .chunks(INSTANCES_A_COMMAND)
            .map(|batch| self.send_halving(batch, probe));
        stream::iter(batches)
            .buffered(COMMANDS_AT_ONCE)
            .concat()
            .await
    }

    async fn replies(&self, command: &str) -> Answer<Vec<Reply>> {
        self.replies_to(
            self.ssm.list_command_invocations().command_id(command),
            Stage::LookUp,
        )
        .await
    }

    async fn replies_since(&self, instance: Option<&str>, since: i64) -> Answer<Vec<Reply>> {
        let since = Timestamp::from_second(since)
            .unwrap_or_default()
            .to_string();
        let filters = [
            (CommandFilterKey::DocumentName, &self.probe_document),
            (CommandFilterKey::InvokedAfter, &since),
        ];
        let filters = filters
            .into_iter()
            .flat_map(|(key, value)| CommandFilter::builder().key(key).value(value).build());
        let request = self
            .ssm
            .list_command_invocations()
            .set_instance_id(instance.map(str::to_owned));
        self.replies_to(request.set_filters(Some(filters.collect())), Stage::Recap)
            .await
    }

    async fn pause(&self, length: Duration) -> bool {
        let affordable = Instant::now() + length < self.pacing.deadline(Stage::LookUp);
        if affordable {
            sleep(length).await;
        }
        affordable
    }
}
