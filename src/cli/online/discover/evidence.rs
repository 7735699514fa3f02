//! What a task definition and its role say about queues. Only names of queues and of variables leave this file.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::aws::inventory::Definition;
use crate::config::Queue;

/// Words in a variable's name that say which way messages go.
const SENDS: [&str; 18] = [
    "target",
    "out",
    "output",
    "outbound",
    "outgoing",
    "dest",
    "destination",
    "send",
    "publish",
    "producer",
    "produce",
    "result",
    "results",
    "next",
    "downstream",
    "reply",
    "response",
    "sink",
];
const RECEIVES: [&str; 10] = [
    "in", "input", "inbound", "incoming", "source", "consume", "consumer", "listen", "worker",
    "copilot",
];
const QUEUE_FLAGS: [&str; 6] = [
    "-Q",
    "-q",
    "--queue",
    "--queues",
    "--queue-url",
    "--queue-name",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Sends,
    /// A bare name in a variable that is not about queues, which may be there by chance.
    Faint,
    Names,
    Receives,
}

#[derive(Clone, Debug)]
pub struct Mention {
    pub queue: String,
    pub hint: Hint,
    pub by_address: bool,
    /// In words.
    pub place: String,
}

fn is_dead_letter(text: &str) -> bool {
    let text = text.to_lowercase().replace(['_', '-'], "");
    ["dlq", "deadletter"].iter().any(|word| text.contains(word))
}

/// The queues that a text names, however it is wrapped: in a list, in JSON, or in a framework's own kind of URL.
fn named_in<'a>(text: &str, queues: &'a [Queue]) -> Vec<(&'a Queue, bool)> {
    let text = percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .replace("\\/", "/");
    let tokens = text.split(|character: char| {
        !(character.is_ascii_alphanumeric() || "-_.:/@".contains(character))
    });
    let found = tokens.filter_map(|token| {
        let parts: Vec<&str> = token.trim_end_matches('/').rsplit(['/', ':']).collect();
        let account = parts
            .get(1)
            .filter(|part| part.len() == 12 && part.bytes().all(|byte| byte.is_ascii_digit()));
        // The last part of any other URL, such as a database's name, is no queue. Nor is an SNS topic of the same name.
        let is_address = (account.is_some() && !token.starts_with("arn:")) || token.contains("sqs");
        let is_it = |queue: &&Queue| {
            queue.name == parts[0]
                && account.is_none_or(|&account| queue.account.as_deref() == Some(account))
        };
        Some((
            queues
                .iter()
                .find(is_it)
                .filter(|_| parts.len() == 1 || is_address)?,
            parts.len() > 1,
        ))
    });
    found
        .filter(|(queue, _)| !is_dead_letter(&queue.name))
        .collect()
}

pub fn mentions(definition: &Definition, queues: &[Queue]) -> Vec<Mention> {
    let mut all = Vec::new();
    for (variable, value) in definition
        .variables
        .iter()
        .filter(|(variable, _)| !is_dead_letter(variable))
    {
        let lower = variable.to_lowercase();
        let has = |words: &[&str]| {
            lower
                .split(['_', '-', '.'])
                .any(|word| words.contains(&word))
        };
        all.extend(
            named_in(value, queues)
                .into_iter()
                .map(|(queue, by_address)| {
                    let hint = match (has(&SENDS), has(&RECEIVES)) {
                        _ if !by_address && !lower.contains("queue") && !lower.contains("sqs") => {
                            Hint::Faint
                        }
                        (true, _) => Hint::Sends,
                        (_, true) => Hint::Receives,
                        _ => Hint::Names,
                    };
                    Mention {
                        queue: queue.name.clone(),
                        hint,
                        by_address,
                        place: format!("the variable {variable}"),
                    }
                }),
        );
    }
    let of_command = |hint| {
        move |(queue, _): (&Queue, bool)| Mention {
            queue: queue.name.clone(),
            hint,
            by_address: true,
            place: "its command".into(),
        }
    };
    let flagged = crate::command_line::values(
        &Vec::from_iter(definition.words.iter().map(String::as_str)),
        &QUEUE_FLAGS,
    );
    all.extend(
        flagged
            .into_iter()
            .flat_map(|value| named_in(value, queues))
            .map(of_command(Hint::Receives)),
    );
    all.extend(
        definition
            .words
            .iter()
            .flat_map(|word| named_in(word, queues))
            .filter(|named| named.1)
            .map(of_command(Hint::Names)),
    );
    all
}

/// The queues that these policies let a role receive from. A condition is taken to hold for an Allow, and not for a Deny.
pub fn receivable(policies: &[Value], queues: &[Queue]) -> Vec<String> {
    let items = |value: &Value| value.as_array().cloned().unwrap_or(vec![value.clone()]);
    let statements: Vec<Value> = policies
        .iter()
        .flat_map(|policy| items(&policy["Statement"]))
        .collect();
    let covers = |statement: &Value, key: &str, test: &dyn Fn(&str) -> bool| {
        let any = |key: &str| {
            items(&statement[key])
                .iter()
                .filter_map(Value::as_str)
                .any(test)
        };
        if statement[key].is_null() {
            !any(&format!("Not{key}"))
        } else {
            any(key)
        }
    };
    let receiving = statements.iter().filter(|own| {
        covers(own, "Action", &|action| {
            WildMatch::new_case_insensitive(action).matches("sqs:ReceiveMessage")
        })
    });
    let (denying, allowing): (Vec<_>, Vec<_>) =
        receiving.partition(|statement| statement["Effect"] == "Deny");
    let may_receive = |queue: &&Queue| {
        // A policy for another region or account would hardly be on this role, so the name decides.
        let is_meant = |resource: &str| {
            WildMatch::new(resource.rsplit(':').next().unwrap_or_default()).matches(&queue.name)
        };
        let applies = |statement: &&Value| covers(statement, "Resource", &is_meant);
        allowing.iter().any(applies)
            && !denying
                .iter()
                .filter(|statement| statement["Condition"].is_null())
                .any(applies)
    };
    queues
        .iter()
        .filter(may_receive)
        .map(|queue| queue.name.clone())
        .filter(|name| !is_dead_letter(name))
        .collect()
}
