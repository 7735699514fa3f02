//! Finding decision records in whatever surrounds them: log prefixes, other lines, other JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::aws::Aws;
use crate::config::Address;
use crate::failure::Answer;
use crate::formats::{RECORD_FORMAT, Record};

pub const DEFAULT_LOG_GROUP: &str = "/aws/lambda/headroom-scaler";
const MARK: &str = "headroom_record";

/// A record takes some 20 KB of memory.
pub const MOST_RECORDS: usize = 10_000;

pub struct Found<'a> {
    /// It hands back the records that are to be kept.
    pub keep: &'a mut dyn FnMut(Record) -> Option<Record>,
    pub records: Vec<Record>,
    /// One for each record that could not be read.
    pub faults: Vec<String>,
}

/// The scaler's newest record of a service, if it is of the last ten minutes.
pub async fn last_record(aws: &Aws, log_group: &str, id: &Address, now: i64) -> Option<Record> {
    let keep = &mut |record: Record| {
        Some(record).filter(|record| record.cluster == id.scope() && record.service == id.name())
    };
    let mut found = Found {
        keep,
        records: Vec::new(),
        faults: Vec::new(),
    };
    found
        .scan_log(aws, log_group, &format!("{id}: "), (now - 600, now + 60))
        .await
        .ok()?;
    found
        .records
        .into_iter()
        .filter(|record| record.time.as_second() >= now - 600)
        .max_by_key(|record| record.time)
}

/// What the scaler has logged as errors in the last 90 seconds.
#[derive(Default)]
pub struct FreshErrors {
    /// The newest record with one, by cluster and service.
    pub records: BTreeMap<(String, String), Record>,
    /// Those that belong to no service's record, such as a configuration that cannot be read.
    pub others: BTreeSet<String>,
}

pub async fn fresh_errors(aws: &Aws, log_group: &str, now: i64) -> Answer<FreshErrors> {
    let (since, mut errors) = (now - 90, FreshErrors::default());
    let each = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        if line["level"] != "ERROR" {
            return true;
        }
        match Record::deserialize(&line) {
            Ok(record) if record.time.as_second() < since => {}
            Ok(record) => drop(
                errors
                    .records
                    .insert((record.cluster.clone(), record.service.clone()), record),
            ),
            Err(_) => errors
                .others
                .extend(line["message"].as_str().map(String::from)),
        }
        true
    };
    aws.log_messages(log_group, "ERROR", (since, now + 60), each)
        .await?;
    Ok(errors)
}

impl Found<'_> {
    pub fn is_full(&self) -> bool {
        self.records.len() + self.faults.len() > MOST_RECORDS
    }

    /// Page by page, so that only what is kept takes memory.
    pub async fn scan_log(
        &mut self,
        aws: &Aws,
        log_group: &str,
        term: &str,
        times: (i64, i64),
    ) -> Answer<()> {
        let each = |message: &str| {
            self.scan(log_group, message);
            !self.is_full()
        };
        aws.log_messages(log_group, term, times, each).await
    }

    pub fn scan(&mut self, source: &str, text: &str) {
        let (mut rest, mut line) = (text, 1);
        while !rest.is_empty() && !self.is_full() {
            let end_of_line = rest.find('\n').map_or(rest.len(), |index| index + 1);
            let brace = rest[..end_of_line]
                .find('{')
                .unwrap_or(end_of_line - usize::from(rest[..end_of_line].ends_with('\n')));
            let mut values =
                serde_json::Deserializer::from_str(&rest[brace..]).into_iter::<Value>();
            let place = format!("{source}, line {line}");
            let taken = match rest[brace..].starts_with('{').then(|| values.next()) {
                Some(Some(Ok(value))) => {
                    self.collect(&place, value);
                    brace + values.byte_offset()
                }
                _ => {
                    if rest[..end_of_line].contains(MARK) || rest[brace..].starts_with("{\"level\"")
                    {
                        self.faults.push(format!(
                            "{place}: the record is truncated or damaged; copy its whole line"
                        ));
                    }
                    end_of_line
                }
            };
            line += rest[..taken].matches('\n').count();
            rest = &rest[taken..];
        }
    }

    fn collect(&mut self, place: &str, value: Value) {
        match value {
            Value::Object(ref fields)
                if fields
                    .get(MARK)
                    .and_then(Value::as_u64)
                    .is_some_and(|format| format > u64::from(RECORD_FORMAT)) =>
            {
                self.faults.push(format!(
                    "{place}: the record is in format {}, from a newer headroom; upgrade this one",
                    fields[MARK]
                ));
            }
            Value::Object(ref fields) if fields.contains_key(MARK) => {
                match serde_json::from_value(value) {
                    Ok(record) => self.records.extend((self.keep)(record)),
                    Err(error) => self
                        .faults
                        .push(format!("{place}: the record cannot be read: {error}")),
                }
            }
            Value::Object(fields) => fields
                .into_iter()
                .for_each(|(_, value)| self.collect(place, value)),
            Value::Array(items) => items
                .into_iter()
                .for_each(|value| self.collect(place, value)),
            // As in the output of `aws logs filter-log-events`.
            Value::String(text) if text.contains(MARK) => self.scan(place, &text),
            _ => {}
        }
    }
}
