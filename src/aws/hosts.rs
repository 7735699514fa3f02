//! Implements the drainer's [`RunCommand`] with SSM.

use std::time::Duration;

use aws_sdk_ssm::operation::list_command_invocations::builders::ListCommandInvocationsFluentBuilder;
use aws_sdk_ssm::types::{
    CommandFilter, CommandFilterKey, CommandInvocation, CommandInvocationStatus as Status,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::drainer::{Output, Probe, Reply, RunCommand};
use crate::failure::{Answer, Failure, FailureKind};

/// SSM sends one command to at most this many instances.
const INSTANCES_A_COMMAND: usize = 50;
const COMMANDS_AT_ONCE: usize = 3;
/// SSM drops a probe that a host has not begun within this many seconds. By then a later sweep has sent another.
const START_WITHIN: i32 = 120;

impl Aws {
    /// Sends the probe to the instances as one command, and returns the command's id.
    async fn send_probe_command(&self, instances: &[&str], probe: &Probe) -> Answer<String> {
        let parameters = probe
            .parameters
            .iter()
            .map(|(name, value)| (name.to_string(), vec![value.clone()]));
        let send = || {
            self.ssm
                .send_command()
                .document_name(&self.probe_document)
                .comment(&probe.label)
                .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
                .set_parameters(Some(parameters.collect()))
                .timeout_seconds(START_WITHIN)
                // By default one host's failure cancels the command for the others.
                .max_errors("100%")
                .send()
        };
        let output = self
            .call(Limit::Commands, Stage::Prepare, "send the host probe", send)
            .await?;
        output
            .command
            .and_then(|command| command.command_id)
            .ok_or_else(|| Failure::other("SSM gave the host probe no id"))
    }

    /// Sends the probe to a batch of instances, and returns the command's id for each, in order.
    ///
    /// One unreachable host makes SSM refuse a whole command, so a refused batch is halved until that host stands
    /// alone. The halves go one at a time: where calls are scarce, it is better to finish some than to begin all.
    async fn send_probe_to_batch(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let mut answers = Vec::new();
        let mut unsent = vec![instances];
        while let Some(batch) = unsent.pop() {
            match self.send_probe_command(batch, probe).await {
                Err(failure) if batch.len() > 1 && failure.is_refusal() => {
                    let (first_half, second_half) = batch.split_at(batch.len().div_ceil(2));
                    unsent.extend([second_half, first_half]);
                }
                answer => answers.extend(vec![answer; batch.len()]),
            }
        }
        answers
    }

    /// Reads the replies that the request selects. If the rate limit puts off a page after the first, the replies
    /// that were read until then are returned.
    async fn read_replies(
        &self,
        request: ListCommandInvocationsFluentBuilder,
        stage: Stage,
    ) -> Answer<Vec<Reply>> {
        let what = "read the host probe's answer";
        let invocations = all_pages(async |token| {
            let is_first_page = token.is_none();
            let send = || request.clone().details(true).set_next_token(token).send();
            match self.call(Limit::Replies, stage, what, send).await {
                Ok(page) => Ok((
                    page.command_invocations.unwrap_or_default(),
                    page.next_token,
                )),
                Err(failure) if failure.kind == FailureKind::Deferred && !is_first_page => {
                    Ok((Vec::new(), None))
                }
                Err(failure) => Err(failure),
            }
        })
        .await?;
        Ok(invocations.into_iter().filter_map(to_reply).collect())
    }
}

impl RunCommand for Aws {
    async fn send_probe(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let batches = instances
            .chunks(INSTANCES_A_COMMAND)
            .map(|batch| self.send_probe_to_batch(batch, probe));
        stream::iter(batches)
            .buffered(COMMANDS_AT_ONCE)
            .concat()
            .await
    }

    async fn replies_to(&self, command: &str) -> Answer<Vec<Reply>> {
        let request = self.ssm.list_command_invocations().command_id(command);
        self.read_replies(request, Stage::LookUp).await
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
            .set_instance_id(instance.map(str::to_owned))
            .set_filters(Some(filters.collect()));
        self.read_replies(request, Stage::EarlierReplies).await
    }

    async fn pause(&self, length: Duration) -> bool {
        let has_time = Instant::now() + length < self.pacing.deadline(Stage::LookUp);
        if has_time {
            sleep(length).await;
        }
        has_time
    }
}

fn to_reply(invocation: CommandInvocation) -> Option<Reply> {
    let output = match invocation.status()? {
        Status::Success => {
            let plugins = invocation.command_plugins().iter();
            Output::Printed(plugins.filter_map(|plugin| plugin.output()).collect())
        }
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
}
