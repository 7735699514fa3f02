//! `headroom-agent`: lets a worker that nobody changes finish its job before its task or instance goes.

mod flags;
mod host;
mod run;
mod worker;

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

/// Lets a worker finish its job before its ECS task or EC2 instance goes.
#[derive(Parser)]
#[command(name = "headroom-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// As a container's entry point: protect the task, run the worker, and leave between jobs
    Run(run::Args),
    /// On an EC2 instance, from cron or systemd: hold its terminate hook until the work is done
    Host(host::Args),
    /// Copy this program into a folder, for an image that lacks it
    Install { dir: PathBuf },
}

/// Runs the command in the process's arguments.
pub fn run_agent() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Host(args) => host::run(&args).map(|()| 0),
        Command::Install { dir } => {
            install(&dir).with_context(|| format!("cannot install into {}", dir.display())).map(|()| 0)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| (say(format_args!("{error:#}")), 1).1))
}

/// Under another name first, so that nobody runs half a file, and a copy that is running can be replaced.
fn install(dir: &Path) -> std::io::Result<()> {
    let partial = dir.join(format!(".headroom-agent.{}", std::process::id()));
    std::fs::create_dir_all(dir)?;
    std::fs::copy(std::env::current_exe()?, &partial)?;
    std::fs::rename(partial, dir.join("headroom-agent"))
}

/// Standard output is the worker's alone. A log that is closed must not end the agent.
fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "headroom-agent: {message}");
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
