//! Reads the event with which the drainer was invoked.

use serde_json::Value;

/// What an event asks the drainer to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The schedule asks for a pass over every group.
    Sweep,
    /// An instance has begun to leave its group, and can be checked before the next sweep.
    Leaving(LifecycleAction),
    /// The event is well formed but is not meant for the drainer, and the text says why.
    Ignored(String),
}

/// Auto Scaling's notice that a terminate hook has begun to hold an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LifecycleAction {
    pub group: String,
    pub hook: String,
    pub instance: String,
}

/// Returns the triggers in an invocation's event. EventBridge delivers one at a time, while a hook's SNS topic or
/// SQS queue may deliver several.
pub fn triggers(event: &Value) -> Result<Vec<Trigger>, String> {
    match event["Records"].as_array() {
        Some(records) => records.iter().map(parse_record).collect(),
        None => Ok(vec![parse_event(event)?]),
    }
}

/// Parses one record of a delivery from SNS or SQS.
fn parse_record(record: &Value) -> Result<Trigger, String> {
    let text = record["Sns"]["Message"]
        .as_str()
        .or(record["body"].as_str())
        .ok_or("a record has neither Sns.Message nor body")?;
    parse_message(text)
}

/// Parses a record's message. A message that came through SNS and then SQS is still in SNS's envelope, unless the
/// subscription delivers raw messages.
fn parse_message(text: &str) -> Result<Trigger, String> {
    let message: Value = serde_json::from_str(text)
        .map_err(|error| format!("a record's message is not JSON: {error}"))?;
    match message["Message"].as_str() {
        Some(enclosed) if message["Type"] == "Notification" => parse_message(enclosed),
        _ => parse_event(&message),
    }
}

/// Parses an event of EventBridge, which has a `detail-type`, or a notification of Auto Scaling, which has none.
fn parse_event(event: &Value) -> Result<Trigger, String> {
    match (event["detail-type"].as_str(), event["Event"].as_str()) {
        (Some("Scheduled Event"), _) => Ok(Trigger::Sweep),
        (Some("EC2 Instance-terminate Lifecycle Action"), _) => parse_action(&event["detail"]),
        (Some(kind), _) | (None, Some(kind)) => Ok(ignored(kind)),
        (None, None) if event["LifecycleTransition"].is_string() => parse_action(event),
        (None, None) => Err(
            "it has no detail-type; expected a scheduled event or an Auto Scaling lifecycle action"
                .into(),
        ),
    }
}

/// Parses a lifecycle action. Any action but that of a terminate hook is ignored.
fn parse_action(action: &Value) -> Result<Trigger, String> {
    if let Some(transition) = action["LifecycleTransition"].as_str()
        && transition != "autoscaling:EC2_INSTANCE_TERMINATING"
    {
        return Ok(ignored(transition));
    }
    let field = |name: &str| match action[name].as_str() {
        None | Some("") => Err(format!("the lifecycle action has no {name}")),
        Some(text) => Ok(text.to_owned()),
    };
    Ok(Trigger::Leaving(LifecycleAction {
        group: field("AutoScalingGroupName")?,
        hook: field("LifecycleHookName")?,
        instance: field("EC2InstanceId")?,
    }))
}

/// Returns the trigger for an event of a kind that the drainer does not handle.
fn ignored(kind: &str) -> Trigger {
    Trigger::Ignored(format!("{kind} is not a terminate lifecycle action"))
}
