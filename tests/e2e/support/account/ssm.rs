use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Outcome, State, page, text};
use crate::support::template::run_probe;

/// An instance that is not listed is unknown to SSM.
#[derive(Clone)]
pub enum Host {
    /// This machine runs the document's script, in that folder.
    Real(PathBuf),
    /// Prints this verdict after so many seconds.
    Says(&'static str, f64),
    Windows,
}

pub struct Invocation {
    command: String,
    instance: String,
    comment: Value,
    sent_at: f64,
    ends_at: f64,
    output: String,
}

impl State {
    pub(super) fn ssm(&mut self, operation: &str, input: &Value) -> Outcome {
        Ok(match operation {
            "GetParametersByPath" => {
                let under = self
                    .parameters
                    .iter()
                    .filter(|(name, _)| name.starts_with(&format!("{}/", text(&input["Path"]))));
                page(
                    under.map(|(name, value)| json!({ "Name": name, "Value": value })),
                    "Parameters",
                    10,
                    "NextToken",
                    input,
                )
            }
            "GetParameter" if text(&input["Name"]).contains("/arn:") => {
                return Err(("ValidationException", "Invalid parameter name.".into()));
            }
            "GetParameter" => {
                let value = self
                    .parameters
                    .get(text(&input["Name"]))
                    .ok_or(("ParameterNotFound", String::new()))?;
                json!({ "Parameter": { "Value": value } })
            }
            "SendCommand" => self.send_command(input)?,
            "ListCommandInvocations" => {
                let is =
                    |field: &str, own: &str| input[field].as_str().is_none_or(|asked| asked == own);
                let after = text(&input["Filters"][1]["value"])
                    .parse()
                    .map_or(0, jiff::Timestamp::as_second) as f64;
                let found = self.commands.iter().rev().filter(|run| {
                    is("CommandId", &run.command)
                        && is("InstanceId", &run.instance)
                        && self.shown(run.sent_at) >= after
                });
                let described = found.map(|run| {
                    let ended = self.now() >= run.ends_at;
                    json!({
                        "InstanceId": run.instance,
                        "Comment": run.comment,
                        "RequestedDateTime": self.shown(run.sent_at),
                        "Status": if ended { "Success" } else { "InProgress" },
                        "CommandPlugins": (ended && input["Details"] == true).then(|| json!([{ "Output": run.output }])),
                    })
                });
                page(described, "CommandInvocations", 50, "NextToken", input)
            }
            "DescribeInstanceInformation" => {
                let hosts = self.hosts.iter().map(|(id, host)| {
                    let platform = if matches!(host, Host::Windows) {
                        "Windows"
                    } else {
                        "Linux"
                    };
                    json!({ "InstanceId": id, "PingStatus": "Online", "PlatformType": platform })
                });
                page(hosts, "InstanceInformationList", 10, "NextToken", input)
            }
            _ => panic!("{operation} is not modelled"),
        })
    }

    fn send_command(&mut self, input: &Value) -> Outcome {
        assert_eq!(input["DocumentName"], "headroom-probe");
        let (instances, command) = (
            self.batch(&input["InstanceIds"], 50),
            format!("{:036}", self.commands.len()),
        );
        if instances
            .iter()
            .any(|id| !self.hosts.contains_key(text(id)))
        {
            return Err(("InvalidInstanceId", "Instances not in a valid state".into()));
        }
        for id in instances.iter().map(text) {
            let (output, delay) = match &self.hosts[id] {
                Host::Real(folder) => (
                    run_probe(Command::new("sh"), &input["Parameters"], folder),
                    0.0,
                ),
                Host::Says(verdict, delay) => (format!("headroom-probe: {verdict}\n"), *delay),
                Host::Windows => (String::new(), 0.0),
            };
            let (sent_at, comment) = (self.now(), input["Comment"].clone());
            self.commands.push(Invocation {
                command: command.clone(),
                instance: id.into(),
                comment,
                sent_at,
                ends_at: sent_at + delay,
                output,
            });
        }
        Ok(json!({ "Command": { "CommandId": command } }))
    }
}
