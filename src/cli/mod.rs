//! The `headroom` command. A command returns its whole output, and only this file prints it.

mod access;
mod files;
#[cfg(not(offline))]
mod online;
mod output;
mod prices;
mod simulate;
mod size;
mod study;
mod trace;
mod values;
mod workload;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use output::Output;

/// Keeps a promise of how long SQS messages wait, with the fewest ECS tasks.
#[derive(Parser)]
#[command(name = "headroom", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON for programs
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the scaler work on a generated day or on your own trace; needs no account
    Simulate(simulate::Args),
    /// The tasks that steady traffic needs, by Erlang C
    Size(size::Args),
    #[cfg(not(offline))]
    #[command(flatten)]
    Online(online::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command in the process's arguments.
pub async fn run() -> ExitCode {
    let cli = Cli::parse();
    match execute(cli.command).await.and_then(|output| print(output, cli.json)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // There is nowhere left to say that this failed too.
            let _ = writeln!(std::io::stderr(), "headroom: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(command: Command) -> anyhow::Result<Output> {
    match command {
        Command::Simulate(args) => simulate::run(args).await,
        Command::Size(args) => size::run(&args),
        #[cfg(not(offline))]
        Command::Online(command) => online::execute(command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "headroom", &mut script);
            let script = String::from_utf8(script)?;
            Output::new(script.clone(), script)
        }
    }
}

fn print(output: Output, json: bool) -> anyhow::Result<()> {
    let note = output.note.map_or(String::new(), |note| note + "\n");
    let _ = std::io::stderr().write_all(if json { note.as_bytes() } else { b"" });
    let text = if json { output.json } else { note + &output.text };
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        // The reader, such as `head`, has what it wanted.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written?,
    }
    output.failure.map_or(Ok(()), |failure| Err(anyhow::Error::msg(failure)))
}
