//! The flags that `run` and `host` share. They mean the same as the drainer's keys.

use crate::config::{self, HostCheck};
use crate::processes::{BusyCommand, LocalChecker};
use crate::units::Seconds;

/// No hook or protection lasts for more than this many seconds, so no flag may ask for a longer wait.
pub const LONGEST_WAIT: f64 = 48.0 * 3600.0;

#[derive(clap::Args)]
pub struct CheckFlags {
    /// Busy while the process of this file lives; may be a pattern, and may be repeated
    #[arg(long, value_name = "FILE", value_parser = |text: &str| config::path(&text.into()))]
    pid_file: Vec<String>,
    /// Busy while a process of this name lives; may be repeated
    #[arg(long, value_name = "NAME", value_parser = |text: &str| config::process(&text.into()))]
    process: Vec<String>,
    /// Busy while this shell command exits with 0; it has 5 seconds
    #[arg(long, value_name = "CMD", value_parser = BusyCommand::new)]
    check: Option<BusyCommand>,
}

impl CheckFlags {
    /// Returns true if any flag says how to tell that the worker is busy.
    pub fn any_given(&self) -> bool {
        !self.pid_file.is_empty() || !self.process.is_empty() || self.check.is_some()
    }

    /// Returns the check of `--pid-file` and `--process`.
    pub fn host_check(&self) -> HostCheck {
        HostCheck {
            pid_files: self.pid_file.clone(),
            processes: self.process.clone(),
            ..HostCheck::default()
        }
    }

    /// Returns a checker for this host, which also runs the command of `--check`.
    pub fn checker(&self) -> LocalChecker {
        let markers = std::env::var_os("HEADROOM_MARKERS")
            .filter(|folder| !folder.is_empty())
            .unwrap_or("/run/headroom".into());
        LocalChecker {
            command: self.check.clone(),
            markers: markers.into(),
        }
    }
}

/// Parses the name of a signal, such as `TERM` or `sigterm`.
pub fn signal(text: &str) -> Result<&'static str, String> {
    config::signal(&text.into())
}

/// Returns a parser of durations from `least` to `most` seconds.
pub fn duration(least: f64, most: f64) -> impl Fn(&str) -> Result<Seconds, String> + Clone {
    move |text| config::duration(least..=most)(&text.into())
}
