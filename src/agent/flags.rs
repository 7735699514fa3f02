//! The flags that `run` and `host` share, with the meanings of the drainer's keys.

use crate::config::{self, HostCheck};
use crate::processes::{BusyCommand, Local};
use crate::units::Seconds;

#[derive(clap::Args)]
pub struct Checks {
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

impl Checks {
    pub fn any(&self) -> bool {
        !self.pid_file.is_empty() || !self.process.is_empty() || self.check.is_some()
    }

    pub fn parts(&self, signal: Option<&'static str>) -> (Local, HostCheck) {
        let markers = std::env::var_os("HEADROOM_MARKERS")
            .filter(|folder| !folder.is_empty())
            .unwrap_or("/run/headroom".into());
        let check = HostCheck {
            pid_files: self.pid_file.clone(),
            processes: self.process.clone(),
            signal,
            ..HostCheck::default()
        };
        (
            Local {
                command: self.check.clone(),
                markers: markers.into(),
            },
            check,
        )
    }
}

pub fn signal(text: &str) -> Result<&'static str, String> {
    config::signal(&text.into())
}

/// A parser of durations from `least` to `most` seconds.
pub fn duration(least: f64, most: f64) -> impl Fn(&str) -> Result<Seconds, String> + Clone {
    move |text| config::duration(least..=most)(&text.into())
}
