//! Runs the drainer's probe on this host, without SSM.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::config::HostCheck;
use crate::drainer::{Finding, Probe, parse_finding};

const SCRIPT: &str = include_str!("../../deploy/shared/probe.sh");

/// Runs the probe and returns its finding. The script's parameters are filled in as SSM does it, which is safe
/// because their values are base64 or fixed words.
pub fn run(check: &HostCheck, is_live: bool, markers: &Path) -> Finding {
    let mut script = SCRIPT.to_owned();
    for (name, value) in Probe::new(check, is_live).parameters {
        script = script.replace(&format!("{{{{ {name} }}}}"), &value);
    }
    let output = Command::new("/bin/sh")
        .args(["-c", &script])
        .env("HEADROOM_MARKERS", markers)
        .stdin(Stdio::null())
        .output();
    match output {
        Ok(output) => parse_finding(&String::from_utf8_lossy(&output.stdout))
            .unwrap_or_else(|| Finding::Unknown("the probe printed no verdict".into())),
        Err(error) => Finding::Unknown(format!("the probe needs /bin/sh ({error})")),
    }
}
