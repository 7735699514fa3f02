//! Finding decision records in whatever surrounds them: log prefixes, other lines, other JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, RangeInclusive};

use serde_json::Value;

use crate::aws::Aws;
use crate::config::{Address, ServiceConfig};
use crate::failure::Answer;
use crate::formats::{RECORD_FORMAT, Record};

pub const DEFAULT_LOG_GROUP: &str = "/aws/lambda/headroom-scaler";
/// The key that every record has. Its value is the number of the format.
const MARK: &str = "headroom_record";

/// A search stops beyond this many records, since each takes some 20 KB of memory.
pub const MOST_RECORDS: usize = 10_000;
/// A read of the log reaches this many seconds into the future, in case the clocks differ.
const CLOCK_SLACK: i64 = 60;

/// A search for records, with what it has found so far.
pub struct Search<'a> {
    /// Is shown each record, and returns true if the record is to be kept.
    keep: &'a mut dyn FnMut(&Record) -> bool,
    pub records: Vec<Record>,
    /// A message for each record that could not be read.
    pub faults: Vec<String>,
}

/// Returns true if a record is about the target at this address.
pub fn is_about(record: &Record, address: &Address) -> bool {
    record.cluster == address.scope() && record.service == address.name()
}

/// Returns the scaler's newest record of a service, if it logged any in the last ten minutes.
pub async fn last_record(
    aws: &Aws,
    log_group: &str,
    address: &Address,
    now: i64,
) -> Option<Record> {
    let since = now - 600;
    let mut keep = |record: &Record| is_about(record, address);
    let mut search = Search::new(&mut keep);
    let term = format!("{address}: ");
    search
        .scan_log(aws, log_group, &term, since..=now + CLOCK_SLACK)
        .await
        .ok()?;
    search
        .records
        .into_iter()
        .filter(|record| record.time.as_second() >= since)
        .max_by_key(|record| record.time)
}

/// Returns the name of a record's service, as an address writes it.
pub fn name_of(record: &Record) -> String {
    format!("{}/{}", record.cluster, record.service)
}

/// What the scaler has logged in the last 90 seconds, in which each service has had a record.
#[derive(Default)]
pub struct RecentLog {
    /// Each service's newest record, by the service's name.
    pub records: BTreeMap<String, Record>,
    /// The errors that belong to no service's record, such as a configuration that cannot be read.
    pub errors: BTreeSet<String>,
}

impl RecentLog {
    const SECONDS: i64 = 90;

    /// Reads the log with one query for all services. For a single service, two narrow queries read less.
    pub async fn read(
        aws: &Aws,
        log_group: &str,
        services: &[ServiceConfig],
        now: i64,
    ) -> Answer<Self> {
        let terms = match services {
            [] => vec!["ERROR".into()],
            [service] => vec!["ERROR".into(), format!("{}: ", service.address)],
            // Every record and every error has this key.
            _ => vec!["level".into()],
        };
        let since = now - Self::SECONDS;
        let mut log = Self::default();
        for term in terms {
            let visit = |line: &str| {
                log.add(line, since);
                ControlFlow::Continue(())
            };
            aws.log_messages(log_group, &term, since..=now + CLOCK_SLACK, visit)
                .await?;
        }
        Ok(log)
    }

    /// Takes in a line that is an error, or a record from `since` on.
    fn add(&mut self, line: &str, since: i64) {
        let Ok(record) = serde_json::from_str::<Record>(line) else {
            let line: Value = serde_json::from_str(line).unwrap_or_default();
            if line["level"] == "ERROR" {
                self.errors
                    .extend(line["message"].as_str().map(String::from));
            }
            return;
        };
        let name = name_of(&record);
        let is_newest = self
            .records
            .get(&name)
            .is_none_or(|other| other.time <= record.time);
        if is_newest && record.format <= RECORD_FORMAT && record.time.as_second() >= since {
            self.records.insert(name, record);
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(keep: &'a mut dyn FnMut(&Record) -> bool) -> Self {
        Self {
            keep,
            records: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// Returns true if the search has found more than it may hold, and so has stopped.
    pub fn is_full(&self) -> bool {
        self.records.len() + self.faults.len() > MOST_RECORDS
    }

    /// Searches a log group's messages that contain `term`. It reads page by page, so only what is kept takes memory.
    pub async fn scan_log(
        &mut self,
        aws: &Aws,
        log_group: &str,
        term: &str,
        times: RangeInclusive<i64>,
    ) -> Answer<()> {
        let visit = |message: &str| {
            self.scan(log_group, message);
            if self.is_full() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        aws.log_messages(log_group, term, times, visit).await
    }

    /// Searches a text. `source` names the text in the messages about damaged records.
    pub fn scan(&mut self, source: &str, text: &str) {
        let mut rest = text;
        let mut line_number = 1;
        while !rest.is_empty() && !self.is_full() {
            let length = self.scan_next(&format!("{source}, line {line_number}"), rest);
            line_number += rest[..length].matches('\n').count();
            rest = &rest[length..];
        }
    }

    /// Searches the JSON object that begins on the text's first line, or else skips that line.
    /// Returns the number of bytes that it has dealt with.
    fn scan_next(&mut self, place: &str, text: &str) -> usize {
        let line = text.split_inclusive('\n').next().unwrap_or(text);
        let mut looks_like_record = line.contains(MARK);
        if let Some(brace) = line.find('{') {
            let mut values =
                serde_json::Deserializer::from_str(&text[brace..]).into_iter::<Value>();
            if let Some(Ok(value)) = values.next() {
                self.collect(place, value);
                return brace + values.byte_offset();
            }
            looks_like_record |= line[brace..].starts_with("{\"level\"");
        }
        if looks_like_record {
            self.faults.push(format!(
                "{place}: the record is truncated or damaged; copy its whole line"
            ));
        }
        line.len()
    }

    /// Collects the records in a JSON value, at any depth.
    fn collect(&mut self, place: &str, value: Value) {
        match value {
            Value::Object(ref fields) if fields.contains_key(MARK) => match parse_record(value) {
                Ok(record) if (self.keep)(&record) => self.records.push(record),
                Ok(_) => {}
                Err(fault) => self.faults.push(format!("{place}: {fault}")),
            },
            Value::Object(fields) => {
                for (_, field) in fields {
                    self.collect(place, field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.collect(place, item);
                }
            }
            // The output of `aws logs filter-log-events` holds each record in a string.
            Value::String(text) if text.contains(MARK) => self.scan(place, &text),
            _ => {}
        }
    }
}

/// Parses an object that is marked as a record, or says why it cannot be read.
fn parse_record(object: Value) -> Result<Record, String> {
    if let Some(format) = object[MARK].as_u64()
        && format > u64::from(RECORD_FORMAT)
    {
        return Err(format!(
            "the record is in format {format}, from a newer headroom; upgrade this one"
        ));
    }
    serde_json::from_value(object).map_err(|error| format!("the record cannot be read: {error}"))
}
