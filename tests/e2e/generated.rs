//! `template.yaml` cannot include a file, so it holds what `deploy/shared` has, in CloudFormation's terms.
//! `UPDATE=1 cargo test generated` writes those parts anew.

use serde_json::Value;

use crate::support::{project_file, read};

/// An ARN for each name. Join takes only a literal delimiter, hence the wildcards in it; a role cannot reach
/// another account's groups in any case.
fn group_arns(names: &str) -> String {
    let arn = "autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/";
    let joined = format!(r#"!Join [",arn:*:{arn}", !Ref {names}]"#);
    format!(
        "!Split\n- \",\"\n- !Sub\n  - arn:${{AWS::Partition}}:{arn}${{Names}}\n  - Names: {joined}"
    )
}

/// What stands for a `$Name` of a policy, and the condition without which its statement is left out.
fn placeholder(name: &str, function: &str) -> (String, Option<&'static str>) {
    let arn = |service, resource| {
        format!(
            "!Sub arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{resource}"
        )
    };
    let parameter = format!("!Ref {name}");
    match name {
        "QueueArns" => (parameter, Some("HasQueues")),
        "ServiceArns" => (parameter, Some("HasServices")),
        "ClusterArns" => (parameter, Some("HasClusters")),
        "SecretArns" => (parameter, Some("HasSecrets")),
        "TickQueueArn" => ("!GetAtt TickQueue.Arn".into(), Some("HasFastTicks")),
        "AllIfInVpc" => (r#""*""#.into(), Some("HasSubnets")),
        "ManagedTag" => (parameter, Some("HasManagedTag")),
        "Namespace" | "GroupNames" => (parameter, None),
        "ScaledGroupArns" => (group_arns("ScaledGroupNames"), Some("HasScaledGroups")),
        "AllIfGroupsAreScaled" => (r#""*""#.into(), Some("MayScaleGroups")),
        "GroupArns" => (group_arns("GroupNames"), None),
        "Region" => ("!Ref AWS::Region".into(), None),
        "LogGroupArn" => (format!("!GetAtt {function}Logs.Arn"), None),
        "ProbeDocumentArn" => (arn("ssm", "document/${ProbeDocument}"), None),
        "InstanceArns" => (arn("ec2", "instance/*"), None),
        "ConfigArns" => {
            let [path, below] =
                ["parameter${ConfigPath}", "parameter${ConfigPath}/*"].map(|name| arn("ssm", name));
            (format!("\n- {path}\n- {below}"), Some("HasConfigPath"))
        }
        "Script" => (
            format!("|\n{}", read("deploy/shared/probe.sh").trim_end()),
            None,
        ),
        _ => panic!("the template has nothing for ${name}"),
    }
}

fn indented(text: &str) -> String {
    text.replace('\n', "\n  ")
}

/// A list or an object begins with a line break. `conditions` collects those of the placeholders met.
fn yaml(value: &Value, function: &str, conditions: &mut Vec<&'static str>) -> String {
    let mut nested = |value| indented(&yaml(value, function, conditions));
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| format!("\n- {}", nested(item).trim_start()))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("\n{key}: {}", nested(value)))
            .collect(),
        Value::String(text) if text.contains("${") => format!("!Sub {value}"),
        Value::String(text) if text.starts_with('$') => {
            let (text, condition) = placeholder(&text[1..], function);
            conditions.extend(condition);
            text
        }
        _ => value.to_string(),
    }
}

fn statements(policy: &Value, function: &str) -> String {
    let item = |statement| {
        let mut conditions = Vec::new();
        let plain = format!(
            "- {}",
            indented(yaml(statement, function, &mut conditions).trim_start())
        );
        let only_if =
            |item, name| indented(&format!("- !If\n- {name}\n{item}\n- !Ref AWS::NoValue"));
        conditions.into_iter().fold(plain, only_if)
    };
    policy["Statement"]
        .as_array()
        .unwrap()
        .iter()
        .map(item)
        .collect::<Vec<_>>()
        .join("\n")
}

/// `groups` are parts of `alarms.json`, each with the line that states its condition.
fn alarms(all: &Value, groups: &[(&str, &str)]) -> String {
    let mut resources = Vec::new();
    for (group, condition) in groups {
        for (name, alarm) in all[group].as_object().unwrap() {
            let actions = ["Alarm", "OK"]
                .map(|state| format!("\n{state}Actions: [!Ref AlarmTopicArn]"))
                .concat();
            let properties = indented(&(yaml(alarm, "", &mut Vec::new()) + &actions));
            resources.push(indented(&format!(
                "{name}:\nType: AWS::CloudWatch::Alarm\n{condition}Properties:{properties}"
            )));
        }
    }
    resources.join("\n\n")
}

fn part(source: &str) -> String {
    let text = read(&format!(
        "deploy/shared/{}",
        source.split(',').next().unwrap()
    ));
    let json = serde_json::from_str(&text).unwrap();
    match source {
        "iam/scaler.json" => statements(&json, "Scaler"),
        "iam/drainer.json" => statements(&json, "Drainer"),
        "alarms.json" => alarms(
            &json,
            &[
                ("scaler", "Condition: HasScalerAlarms\n"),
                ("drainer", "Condition: HasDrainerAlarms\n"),
            ],
        ),
        "alarms.json, for an owner" => alarms(&json, &[("owner", "")]),
        "dashboard.json" => indented(&format!(
            "DashboardBody: !Sub |\n{}",
            text.trim_end().replace("${Region}", "${AWS::Region}")
        )),
        _ => yaml(&json, "", &mut Vec::new()).trim_start().into(),
    }
}

#[test]
fn the_templates_hold_the_shared_files() {
    ["template.yaml", "deploy/owner.yaml"]
        .into_iter()
        .for_each(holds_them);
}

fn holds_them(file: &str) {
    let template = read(file);
    let (mut lines, mut wanted) = (template.lines(), String::new());
    while let Some(line) = lines.next() {
        wanted += &format!("{line}\n");
        if let Some((indent, source)) = line.split_once("# Generated from deploy/shared/") {
            wanted.extend(
                part(source)
                    .lines()
                    .map(|line| format!("{indent}{line}").trim_end().to_owned() + "\n"),
            );
            wanted += &format!("{}\n", lines.find(|line| line.trim() == "# End").unwrap());
        }
    }
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(project_file(file), &wanted).unwrap();
    }
    assert!(
        read(file) == wanted,
        "{file} is out of date; run UPDATE=1 cargo test generated"
    );
}
