//! `headroom-agent`: lets an unmodified worker finish its job before its task or instance goes.

mod departure;
mod flags;
mod host;
mod log;
mod protection;
mod quieting;
mod recipients;
mod requeue;
mod run;
mod script;
mod supervisor;
mod tree;
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use log::log;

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

/// Runs the command that the process's arguments name.
pub fn run_agent() -> ExitCode {
    use_built_in_resolvers();
    let exit_code = match Cli::parse().command {
        Command::Run(args) => run::run(&args),
        Command::Host(args) => host::run(&args).map(|()| 0),
        Command::Install { dir } => install(&dir)
            .with_context(|| format!("cannot install into {}", dir.display()))
            .map(|()| 0),
    };
    match exit_code {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            log(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Makes glibc look names up with its built-in modules only. Even a static glibc would load the modules that the
/// image's `nsswitch.conf` names, which belong to another glibc and can crash the agent.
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

/// Copies the agent into the folder. The copy is made under another name and then renamed, so that nobody runs half
/// a file, and a copy that is running can be replaced.
fn install(dir: &Path) -> std::io::Result<()> {
    let partial = dir.join(format!(".headroom-agent.{}", std::process::id()));
    std::fs::create_dir_all(dir)?;
    std::fs::copy(std::env::current_exe()?, &partial)?;
    std::fs::rename(partial, dir.join("headroom-agent"))
}
