//! An AWS account on loopback. It keeps AWS's page and batch limits, and its hooks really time out.
//!
//! The programs read the real clock, so time passes here by moving everything else into the past.

mod autoscaling;
mod cloudwatch;
mod ecs;
mod iam;
mod sqs;
mod ssm;
pub mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use autoscaling::{Group, Instance};
pub use ecs::{Service, Task};
pub use sqs::Queue;
pub use ssm::Host;

pub const ID: &str = "123456789012";

pub struct Account {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Every request, as (IAM action, input).
    pub calls: Vec<(String, Value)>,
    /// (the start of an action, text in its input, what happens)
    pub faults: Vec<(&'static str, &'static str, Fault)>,
    pub latency: Duration,
    /// (the start of the actions that share it, the limit)
    pub rate_limits: Vec<(&'static [&'static str], Bucket)>,
    pub queues: BTreeMap<String, Queue>,
    pub services: BTreeMap<String, Service>,
    pub tasks: Vec<Task>,
    /// The private DNS name of every task.
    pub task_host: Option<String>,
    /// The runtime id of every task's container.
    pub runtime_id: Option<String>,
    /// EC2 instances in cluster `prod`, and whether each is draining.
    pub container_instances: BTreeMap<String, bool>,
    /// Those among them whose ECS agent is disconnected.
    pub disconnected: BTreeSet<String>,
    pub groups: BTreeMap<String, Group>,
    pub hosts: BTreeMap<String, Host>,
    pub parameters: BTreeMap<String, String>,
    /// By their ARNs.
    pub secrets: BTreeMap<String, String>,
    pub log_events: Vec<String>,
    pub metrics: cloudwatch::Metrics,
    commands: Vec<ssm::Invocation>,
    skipped: f64,
    limits_broken: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Hang,
    Throttle,
    ServerError,
    Denied,
    Slow(Duration),
}

/// It refills by the real clock, as the programs wait by it.
pub struct Bucket {
    burst: f64,
    refill: f64,
    tokens: (f64, Instant),
}

impl Bucket {
    #[allow(dead_code, reason = "only the benchmarks call it")]
    pub fn new(burst: f64, refill: f64) -> Self {
        Self {
            burst,
            refill,
            tokens: (burst, Instant::now()),
        }
    }

    fn take(&mut self) -> bool {
        let tokens = self
            .burst
            .min(self.tokens.0 + self.tokens.1.elapsed().as_secs_f64() * self.refill);
        self.tokens = (
            if tokens >= 1.0 { tokens - 1.0 } else { tokens },
            Instant::now(),
        );
        tokens >= 1.0
    }
}

/// The output, or an error's code and message.
pub type Outcome = Result<Value, (&'static str, String)>;

impl Account {
    pub fn new() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let address = super::http::serve(move |request| {
            let (action, input) = wire::decode(&request);
            let mut state = shared.lock().unwrap();
            let (outcome, latency) = match state.fault(&action, &input) {
                Some(Fault::Slow(latency)) => (state.answer(&action, &input), latency),
                _ => (state.answer(&action, &input), state.latency),
            };
            drop(state);
            std::thread::sleep(if outcome.is_some() {
                latency
            } else {
                Duration::from_secs(120)
            });
            Some(wire::encode(&action, outcome?))
        });
        Self {
            url: format!("http://{address}"),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A service in cluster `prod`, and a queue of the same name.
    pub fn add_worker(&self, name: &str, tasks: u64, visible: u64) {
        let mut state = self.state();
        state.services.insert(
            name.into(),
            Service {
                desired: tasks,
                ..Service::default()
            },
        );
        state.queues.insert(
            name.into(),
            Queue {
                visible,
                ..Queue::default()
            },
        );
    }

    pub fn desired(&self, service: &str) -> u64 {
        self.state().services[service].desired
    }

    pub fn pass(&self, seconds: f64) {
        let mut state = self.state();
        state.skipped += seconds;
        state.time_out_hooks();
    }

    pub fn inputs(&self, action: &str) -> Vec<Value> {
        self.state()
            .calls
            .iter()
            .filter(|(own, _)| own == action)
            .map(|(_, input)| input.clone())
            .collect()
    }

    pub fn actions(&self) -> BTreeSet<String> {
        self.state()
            .calls
            .iter()
            .map(|(action, _)| action.clone())
            .collect()
    }

    /// The actions that were called and do not merely read.
    pub fn writes(&self) -> Vec<String> {
        self.actions()
            .into_iter()
            .filter(|action| !only_reads(action))
            .collect()
    }
}

pub fn only_reads(action: &str) -> bool {
    [":Get", ":List", ":Describe", ":Filter"]
        .iter()
        .any(|verb| action.contains(verb))
}

impl Drop for Account {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state().limits_broken, [""; 0]);
        }
    }
}

impl State {
    /// The account's own clock, in seconds.
    pub fn now(&self) -> f64 {
        jiff::Timestamp::now().as_second() as f64 + self.skipped
    }

    /// A time of the account's clock as the programs must see it.
    fn shown(&self, time: f64) -> f64 {
        time - self.skipped
    }

    fn fault(&self, action: &str, input: &Value) -> Option<Fault> {
        let applies = |(start, text, _): &&(&str, &str, Fault)| {
            action.starts_with(start) && input.to_string().contains(text)
        };
        self.faults.iter().find(applies).map(|&(_, _, fault)| fault)
    }

    fn answer(&mut self, action: &str, input: &Value) -> Option<Outcome> {
        self.calls.push((action.into(), input.clone()));
        let limit = self
            .rate_limits
            .iter_mut()
            .find(|(starts, _)| starts.iter().any(|start| action.starts_with(start)));
        let throttled = limit
            .is_some_and(|(_, bucket)| !bucket.take())
            .then_some(Fault::Throttle);
        let fault = throttled
            .or(self.fault(action, input))
            .filter(|fault| !matches!(fault, Fault::Slow(_)));
        Some(match (fault, action.split_once(':').unwrap()) {
            (Some(Fault::Hang), _) => return None,
            (Some(Fault::Throttle), _) => Err(("ThrottlingException", "Rate exceeded".into())),
            (Some(Fault::ServerError), _) => Err((wire::SERVER_ERROR, "try again".into())),
            (Some(Fault::Denied), _) => Err((
                "AccessDeniedException",
                format!("not authorized to perform {action}"),
            )),
            (None, ("sqs", operation)) => self.sqs(operation, input),
            (None, ("ecs", operation)) => self.ecs(operation, input),
            (None, ("cloudwatch", operation)) => self.cloudwatch(operation, input),
            (None, ("autoscaling", operation)) => self.autoscaling(operation, input),
            (None, ("ssm", operation)) => self.ssm(operation, input),
            (None, ("secretsmanager", "GetSecretValue")) => {
                match self.secrets.get(text(&input["SecretId"])) {
                    Some(secret) => Ok(json!({ "SecretString": secret })),
                    None => Err((
                        "ResourceNotFoundException",
                        "Secrets Manager can't find the specified secret.".into(),
                    )),
                }
            }
            (None, ("application-autoscaling", "DescribeScalingPolicies")) => {
                Ok(self.scaling_policies(input))
            }
            (None, ("application-autoscaling", "DescribeScheduledActions")) => {
                Ok(self.scheduled_actions(input))
            }
            (None, ("application-autoscaling", "DescribeScalableTargets")) => {
                Ok(self.scalable_targets(input))
            }
            (None, ("iam", operation)) => Ok(self.iam(operation, input)),
            (None, ("sts", "GetCallerIdentity")) => {
                Ok(json!({ "Arn": format!("arn:aws:sts::{ID}:assumed-role/on-call/night-shift") }))
            }
            (None, ("logs", "FilterLogEvents")) => {
                let term = text(&input["filterPattern"]).trim_matches('"');
                let found = self
                    .log_events
                    .iter()
                    .filter(|message| message.contains(term));
                let mut output = page(
                    found.map(|message| &message[..]),
                    "events",
                    150,
                    "nextToken",
                    input,
                );
                output["events"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|event| *event = json!({ "message": event }));
                Ok(output)
            }
            _ => panic!("{action} is not modelled"),
        })
    }

    /// The items of a batch, which AWS refuses when it is empty or too large.
    fn batch<'a>(&mut self, items: &'a Value, limit: usize) -> &'a [Value] {
        let items = items.as_array().map_or(&[][..], Vec::as_slice);
        if !(1..=limit).contains(&items.len()) {
            self.limits_broken.push(format!(
                "{} items in {}",
                items.len(),
                self.calls.last().unwrap().0
            ));
        }
        items
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The name at the end of an ARN or URL.
fn name(value: &Value) -> &str {
    text(value).rsplit('/').next().unwrap()
}

fn page(
    items: impl Iterator<Item = impl serde::Serialize>,
    field: &str,
    size: usize,
    token: &str,
    input: &Value,
) -> Value {
    let start = text(&input[token]).parse().unwrap_or(0);
    let mut rest = items.skip(start);
    let mut output = json!({ field: rest.by_ref().take(size).collect::<Vec<_>>() });
    if rest.next().is_some() {
        output[token] = (start + size).to_string().into();
    }
    output
}
