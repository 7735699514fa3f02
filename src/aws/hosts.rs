//! SSM Run Command: the drainer's [`Hosts`].

use std::time::Duration;

use aws_sdk_ssm::operation::list_command_invocations::builders::ListCommandInvocationsFluentBuilder;
use aws_sdk_ssm::types::{CommandFilter, CommandFilterKey, CommandInvocationStatus as Status};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Aws;
use super::call::{all_pages, in_batches};
use super::pacing::{Lane, Stage};
use crate::drainer::{Hosts, Probe, Reply};
use crate::failure::{Answer, Failure};

const INSTANCES_A_COMMAND: usize = 50;
/// Seconds within which a host must begin a probe; after that the next sweep's is the better one.
const START_WITHIN: i32 = 120;

impl Aws {
    async fn send_one(&self, instances: &[&&str], probe: &Probe) -> Answer<String> {
        let parameters = probe.parameters.iter().map(|(name, value)| (name.to_string(), vec![value.clone()]));
        let send = || {
            (self.ssm.send_command().document_name(&self.probe_document).comment(&probe.label))
                .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
                .set_parameters(Some(parameters.collect()))
                .timeout_seconds(START_WITHIN)
                // By default one host's failure cancels the command for the others.
                .max_errors("100%")
                .send()
        };
        let answer = self.call(Lane::Commands, Stage::LookUp, "send the host probe", send).await?;
        answer
            .command
            .and_then(|command| command.command_id)
            .ok_or_else(|| Failure::other("SSM gave the host probe no id"))
    }

    /// One unreachable host makes SSM refuse a whole command, so a refused one is halved until it passes.
    async fn send_halving(&self, instances: &[&&str], probe: &Probe) -> Vec<Answer<String>> {
        match self.send_one(instances, probe).await {
            Err(failure) if instances.len() > 1 && failure.is_refusal() => {
                let halves = instances.chunks(instances.len().div_ceil(2));
                join_all(halves.map(|half| Box::pin(self.send_halving(half, probe)))).await.concat()
            }
            answer => vec![answer; instances.len()],
        }
    }

    async fn replies_to(&self, request: ListCommandInvocationsFluentBuilder) -> Answer<Vec<Reply>> {
        let invocations = all_pages(async |token| {
            let send = || request.clone().details(true).set_next_token(token).send();
            let page = self.call(Lane::Commands, Stage::Apply, "read the host probe's answer", send).await?;
            Ok((page.command_invocations.unwrap_or_default(), page.next_token))
        });
        let replies = invocations.await?.into_iter().filter_map(|invocation| {
            let output = match invocation.status()? {
                Status::Success => {
                    Ok(invocation.command_plugins().iter().filter_map(|plugin| plugin.output()).collect())
                }
                status @ (Status::Failed | Status::TimedOut | Status::Cancelled) => Err(status.to_string()),
                _ => return None,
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
        in_batches(instances, INSTANCES_A_COMMAND, |_| (), async |batch| Ok(self.send_halving(&batch, probe).await))
            .await
    }

    async fn replies(&self, command: &str) -> Answer<Vec<Reply>> {
        self.replies_to(self.ssm.list_command_invocations().command_id(command)).await
    }

    async fn replies_since(&self, instance: &str, since: i64) -> Answer<Vec<Reply>> {
        let since = Timestamp::from_second(since).unwrap_or_default().to_string();
        let filters =
            [(CommandFilterKey::DocumentName, &self.probe_document), (CommandFilterKey::InvokedAfter, &since)];
        let filters =
            filters.into_iter().flat_map(|(key, value)| CommandFilter::builder().key(key).value(value).build());
        self.replies_to(self.ssm.list_command_invocations().instance_id(instance).set_filters(Some(filters.collect())))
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
