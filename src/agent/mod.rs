//! `headroom-agent`: lets a worker that nobody changes finish its job before its task or instance goes.

mod flags;
mod host;
mod process;
mod quieting;
mod run;
mod script;
mod tree;
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use process::say;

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
    use_built_in_resolvers();
    let result = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Host(args) => host::run(&args).map(|()| 0),
        Command::Install { dir } => install(&dir)
            .with_context(|| format!("cannot install into {}", dir.display()))
            .map(|()| 0),
    };
    ExitCode::from(
        result
            .inspect_err(|error| say(format_args!("{error:#}")))
            .unwrap_or(1),
    )
}

/// Even a static glibc loads the modules that the image's `nsswitch.conf` names. They belong to another glibc, and
/// can crash this one.
fn use_built_in_resolvers() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in [
            (c"hosts", c"files dns"),
            (c"services", c"files"),
            (c"passwd", c"files"),
        ] {
            // SAFETY: both strings are constants, and no other thread runs yet.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Under another name first, so that nobody runs half a file, and a copy that is running can be replaced.
fn install(dir: &Path) -> std::io::Result<()> {
    let partial = dir.join(format!(".headroom-agent.{}", std::process::id()));
    std::fs::create_dir_all(dir)?;
    std::fs::copy(std::env::current_exe()?, &partial)?;
    std::fs::rename(partial, dir.join("headroom-agent"))
}
