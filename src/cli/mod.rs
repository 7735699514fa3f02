//! The `headroom` command. A command returns its whole output, and only this file prints it.

mod access;
mod backtest;
mod calendar;
mod check;
mod discover;
mod explain;
mod output;
mod past;
mod plan;
mod prices;
mod records;
mod release;
mod replay;
mod report;
mod simulate;
mod size;
mod steer;
mod study;
mod trace;
mod values;
mod workload;
mod yearly;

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
    /// Replay a queue's last two weeks, and see what a promise would have cost
    Backtest(backtest::Args),
    /// Pair the account's services with their queues, and rank them by what headroom would save
    Discover(discover::Args),
    /// Validate the configuration, then look for trouble in the account
    Check(check::Args),
    /// Show what the functions would do now, and change nothing
    Plan(plan::Args),
    /// Tell how a desired count came about, from its decision record
    Explain(explain::Args),
    /// Show each service's count, backlog, promise and overrides, and the instances that wait
    Status(plan::Args),
    /// Run at least so many tasks, at once and for a while
    Pin(steer::PinArgs),
    /// Leave a service's count alone
    Pause(steer::PauseArgs),
    /// End a pause or a pin
    Resume(steer::Named),
    /// Let a held instance go
    Release(release::Args),
    /// Tell whether the promises were kept, and what was saved
    Report(report::Args),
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
        Command::Backtest(args) => backtest::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Plan(args) => plan::run(args, plan::View::Plan).await,
        Command::Status(args) => plan::run(args, plan::View::Status).await,
        Command::Discover(args) => discover::run(args).await,
        Command::Pin(args) => steer::pin(args).await,
        Command::Pause(args) => steer::pause(args).await,
        Command::Resume(args) => steer::resume(args).await,
        Command::Release(args) => release::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Explain(args) => explain::run(args).await,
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
