//! A built function behind the Lambda Runtime API.

use std::io::{BufRead, BufReader};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::http::{Response, serve};
use super::{Running, read, sealed};

pub const SCALER: &str = env!("CARGO_BIN_EXE_headroom-scaler");
pub const DRAINER: &str = env!("CARGO_BIN_EXE_headroom-drainer");

pub struct Function {
    process: Running,
    /// Lambda's time limit for each invocation.
    pub timeout: Duration,
    events: Sender<(String, Duration)>,
    results: Receiver<Result<Value, String>>,
    log: BufReader<std::fs::File>,
}

#[derive(Debug)]
pub struct Invocation {
    /// The response, or the error's message.
    pub result: Result<Value, String>,
    pub log: Vec<Value>,
    #[allow(dead_code, reason = "only the benchmarks read it")]
    pub ended: Instant,
}

pub fn event(name: &str) -> String {
    read(&format!("events/{name}.json"))
}

impl Function {
    pub fn start(binary: &str, endpoint: &str, variables: &[(&str, &str)]) -> Self {
        let ((events, next), (report, results)) = (channel::<(String, Duration)>(), channel());
        let next = Mutex::new(next);
        let runtime_api = serve(move |request| {
            if request.path.ends_with("/next") {
                let (event, timeout) = next.lock().unwrap().recv().ok()?;
                let headers = vec![
                    ("lambda-runtime-aws-request-id", "request".into()),
                    (
                        "lambda-runtime-deadline-ms",
                        (jiff::Timestamp::now() + timeout)
                            .as_millisecond()
                            .to_string(),
                    ),
                    (
                        "lambda-runtime-invoked-function-arn",
                        "arn:aws:lambda:us-east-1:123456789012:function:f".into(),
                    ),
                ];
                return Some(Response {
                    status: 200,
                    headers,
                    body: event.into(),
                });
            }
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let failed = request.path.ends_with("/error");
            report
                .send(if failed {
                    Err(body["errorMessage"].as_str().unwrap().into())
                } else {
                    Ok(body)
                })
                .ok()?;
            Some(Response {
                status: 202,
                headers: Vec::new(),
                body: Vec::new(),
            })
        });
        let log = NamedTempFile::new().unwrap();
        let mut command = sealed(binary, endpoint);
        command
            .envs(variables.iter().copied())
            .stdout(log.reopen().unwrap())
            .envs([
                ("AWS_LAMBDA_RUNTIME_API", &runtime_api[..]),
                ("AWS_LAMBDA_FUNCTION_NAME", "f"),
                ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
                ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ]);
        let process = Running(command.spawn().unwrap());
        Self {
            process,
            timeout: Duration::from_secs(59),
            events,
            results,
            log: BufReader::new(log.into_file()),
        }
    }

    pub fn invoke(&mut self, event: &str) -> Invocation {
        self.events.send((event.into(), self.timeout)).unwrap();
        // Twice the limit, so that a busy machine fails no test, and a hang still does.
        let result = self
            .results
            .recv_timeout(2 * self.timeout)
            .expect("the function gave no response");
        let parse = |line: String| {
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"))
        };
        Invocation {
            result,
            ended: Instant::now(),
            log: (&mut self.log)
                .lines()
                .map(Result::unwrap)
                .map(parse)
                .collect(),
        }
    }

    /// The invocation of each minute.
    pub fn scheduled(&mut self) -> Invocation {
        self.invoke(&event("schedule-rule"))
    }

    pub fn peak_memory(&self) -> Option<f64> {
        super::peak_memory(&self.process.0)
    }
}

impl Invocation {
    /// One of the function's own metrics.
    pub fn metric(&self, name: &str) -> f64 {
        let line = self.log.iter().find(|line| line["Function"].is_string());
        line.and_then(|line| line[name].as_f64())
            .unwrap_or_else(|| panic!("no metric {name} in {self:#?}"))
    }

    /// The last record of a service or an instance.
    pub fn record(&self, of: &str) -> &Value {
        let record = self
            .log
            .iter()
            .rfind(|line| line["service"] == of || line["instance"] == of);
        record.unwrap_or_else(|| panic!("no record of {of} in {self:#?}"))
    }

    pub fn logged(&self, level: &str, text: &str) -> bool {
        self.log
            .iter()
            .any(|line| line["level"] == level && line.to_string().contains(text))
    }
}
