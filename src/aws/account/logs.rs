//! Searches a log group in CloudWatch Logs.

use std::ops::{ControlFlow, RangeInclusive};

use crate::aws::Aws;
use crate::aws::pacing::{Limit, Stage};
use crate::failure::Answer;

impl Aws {
    /// Calls `visit` with each message that was logged within `times` and contains `term`, until `visit` breaks.
    pub async fn log_messages(
        &self,
        log_group: &str,
        term: &str,
        times: RangeInclusive<i64>,
        mut visit: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Answer<()> {
        let logs = aws_sdk_cloudwatchlogs::Client::new(&self.config);
        let what = &format!("read log group {log_group}");
        let mut token = None;
        loop {
            let request = logs
                .filter_log_events()
                .log_group_name(log_group)
                .filter_pattern(phrase(term))
                .start_time(times.start() * 1000)
                .end_time(times.end() * 1000)
                .set_next_token(token);
            let page = self
                .call(Limit::Other, Stage::LookUp, what, || request.send())
                .await?;
            for message in page.events().iter().filter_map(|event| event.message()) {
                if visit(message).is_break() {
                    return Ok(());
                }
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(());
            }
        }
    }
}

/// Returns a filter pattern that matches `term` as one phrase.
///
/// The patterns' grammar has no sure way to escape a quotation mark, so the phrase is the term's longest stretch
/// without one. The caller sorts out what else that matches.
fn phrase(term: &str) -> String {
    let longest = term.split(['"', '\\']).max_by_key(|part| part.len());
    format!("\"{}\"", longest.unwrap_or_default())
}

#[test]
fn a_name_stays_one_quoted_phrase_in_a_filter_pattern() {
    assert_eq!(
        ["team/render: ", "a\" ?\"b\\ long-name"].map(phrase),
        ["\"team/render: \"", "\" long-name\""]
    );
}
