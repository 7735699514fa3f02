//! The input and the output of the probe, the script `deploy/shared/probe.sh` that checks a host.
//!
//! The script prints one line: `headroom-probe:`, then `idle`, `busy` or `unknown`, and any detail. The detail may
//! end in `; warning: ` and a text.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::check::Finding;
use crate::config::HostCheck;

/// A host check, in the form in which the script takes it.
pub struct Probe {
    /// The name and the value of each of the script's parameters.
    pub parameters: [(&'static str, String); 8],
    /// A hash of the check, which tells replies to this probe from replies to an earlier configuration's.
    pub label: String,
}

impl Probe {
    /// Returns the probe for a check. Unless it `is_live`, the probe only looks, and stops nothing.
    pub fn new(check: &HostCheck, is_live: bool) -> Self {
        let signal = if is_live { check.signal } else { None };
        let signal_pid_files: &[String] = match signal {
            None => &[],
            Some(_) if check.signal_pid_files.is_empty() => &check.pid_files,
            Some(_) => &check.signal_pid_files,
        };
        let mut hasher = DefaultHasher::new();
        check.hash(&mut hasher);
        Self {
            parameters: [
                ("PidFile", encode_list(&check.pid_files)),
                ("Process", encode_list(&check.processes)),
                ("Signal", signal.unwrap_or("none").into()),
                ("SignalPidFile", encode_list(signal_pid_files)),
                ("Unit", encode_list(&check.units)),
                ("JobFile", encode_list(&check.job_files)),
                ("JobProcess", encode_list(&check.job_processes)),
                ("Live", if is_live { "yes" } else { "no" }.into()),
            ],
            label: format!("headroom {:016x}", hasher.finish()),
        }
    }
}

/// Encodes each of a user's texts as base64, which no shell can take for code, and joins them with commas.
fn encode_list(texts: &[String]) -> String {
    let encoded: Vec<String> = texts.iter().map(|text| STANDARD.encode(text)).collect();
    let list = encoded.join(",");
    // SSM's handling of empty parameters is not documented, so none is sent.
    if list.is_empty() { "-".into() } else { list }
}

/// Returns the finding in what the script printed.
pub fn parse_finding(output: &str) -> Option<Finding> {
    let line = output
        .lines()
        .find_map(|line| line.strip_prefix("headroom-probe: "))?
        .trim_end();
    match line.split_once(' ').unwrap_or((line, "")) {
        ("idle", "") => Some(Finding::Idle),
        ("idle", detail) => Some(Finding::IdleWithNote(detail.into())),
        ("busy", detail) => Some(Finding::Busy(detail.into())),
        ("unknown", detail) => Some(Finding::Unknown(detail.into())),
        _ => None,
    }
}
