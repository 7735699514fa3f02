//! `template.yaml`, and the probe script that it deploys.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Without CloudFormation's tags: `!Ref Name` reads as `Name`.
fn resources() -> Value {
    let template: Value = serde_saphyr::from_str(&super::read("template.yaml")).unwrap();
    template["Resources"].clone()
}

/// The script as SSM hands it to a host. `parameters` has the form of SendCommand's.
pub fn probe_script(parameters: &Value) -> String {
    let content = &resources()["ProbeDocument"]["Properties"]["Content"];
    let mut script = content["mainSteps"][0]["inputs"]["runCommand"][0]
        .as_str()
        .unwrap()
        .to_owned();
    for name in parameters.as_object().unwrap().keys() {
        assert!(
            content["parameters"][name].is_object(),
            "the document has no parameter {name}"
        );
    }
    for (name, declared) in content["parameters"].as_object().unwrap() {
        let value = parameters[name][0]
            .as_str()
            .or(declared["default"].as_str())
            .unwrap();
        let allowed = match declared["allowedValues"].as_array() {
            Some(values) => values.contains(&value.into()),
            None => regex_lite::Regex::new(declared["allowedPattern"].as_str().unwrap())
                .unwrap()
                .is_match(value),
        };
        assert!(allowed, "SSM would refuse {value:?} for {name}");
        script = script.replace(&format!("{{{{ {name} }}}}"), value);
    }
    assert!(
        !script.contains("{{"),
        "SSM would take this for a parameter"
    );
    script
}

/// Runs the probe as the SSM Agent does, from a file, and returns what it printed.
pub fn run_probe(mut shell: Command, parameters: &Value, folder: &Path) -> String {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, probe_script(parameters)).unwrap();
    shell
        .arg(script.path())
        .current_dir(folder)
        .env("HEADROOM_MARKERS", folder.join("markers"));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
