//! What an invocation is about.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    Sweep,
    Leaving(Leaving),
    /// Well formed, but not our business; with the reason.
    Ignored(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaving {
    pub group: String,
    pub hook: String,
    pub instance: String,
}

/// An EventBridge event is one trigger. A hook's own SNS or SQS target may deliver several at once.
pub fn triggers(event: &Value) -> Result<Vec<Trigger>, String> {
    let Some(records) = event["Records"].as_array() else {
        return Ok(vec![trigger(event)?]);
    };
    let unwrap = |record: &Value| {
        let text = record["Sns"]["Message"]
            .as_str()
            .or(record["body"].as_str())
            .ok_or("a record has neither Sns.Message nor body")?;
        message(text)
    };
    records.iter().map(unwrap).collect()
}

/// What comes through SNS and then SQS is in SNS's envelope, unless delivery is raw.
fn message(text: &str) -> Result<Trigger, String> {
    let value: Value = serde_json::from_str(text)
        .map_err(|error| format!("a record's message is not JSON: {error}"))?;
    value["Message"]
        .as_str()
        .filter(|_| value["Type"] == "Notification")
        .map_or_else(|| trigger(&value), message)
}

fn trigger(event: &Value) -> Result<Trigger, String> {
    match (event["detail-type"].as_str(), event["Event"].as_str()) {
        (Some("Scheduled Event"), _) => Ok(Trigger::Sweep),
        (Some("EC2 Instance-terminate Lifecycle Action"), _) => leaving(&event["detail"]),
        (Some(other), _) | (None, Some(other)) => Ok(Trigger::Ignored(format!(
            "{other} is not a terminate lifecycle action"
        ))),
        (None, None) if event["LifecycleTransition"].is_string() => leaving(event),
        (None, None) => Err(
            "it has no detail-type; expected a scheduled event or an Auto Scaling lifecycle action"
                .into(),
        ),
    }
}

fn leaving(detail: &Value) -> Result<Trigger, String> {
    let field = |name: &str| {
        let text = detail[name].as_str().filter(|text| !text.is_empty());
        text.map(str::to_owned)
            .ok_or_else(|| format!("the lifecycle action has no {name}"))
    };
    if let Some(other) = detail["LifecycleTransition"]
        .as_str()
        .filter(|&kind| kind != "autoscaling:EC2_INSTANCE_TERMINATING")
    {
        return Ok(Trigger::Ignored(format!(
            "{other} is not a terminate lifecycle action"
        )));
    }
    let (group, hook, instance) = (
        field("AutoScalingGroupName")?,
        field("LifecycleHookName")?,
        field("EC2InstanceId")?,
    );
    Ok(Trigger::Leaving(Leaving {
        group,
        hook,
        instance,
    }))
}
