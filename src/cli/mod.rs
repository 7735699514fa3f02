//! The `headroom` command. A command returns its result, and this file prints it.

mod access;
mod files;
#[cfg(feature = "cli")]
mod online;
mod output;
#[cfg(test)]
mod picture;
mod prices;
#[cfg(any(feature = "cli", test))]
mod readiness;
#[cfg(all(test, feature = "cli", unix))]
mod reference;
mod simulate;
mod size;
mod study;
mod trace;
#[cfg(all(feature = "try", unix))]
mod try_out;
mod values;
mod workload;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use output::{Output, harmless};

/// Keeps a promise of how long messages wait, with the fewest ECS tasks or EC2 instances.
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
#[allow(clippy::large_enum_variant, reason = "a process has one command")]
enum Command {
    /// Watch the scaler work on a generated day or on your own trace; needs no account
    #[command(after_help = simulate::HELP)]
    Simulate(simulate::Args),
    /// Scale copies of your own worker on this machine; with a broker it needs no account
    #[cfg(all(feature = "try", unix))]
    #[command(after_help = try_out::HELP)]
    Try(try_out::Args),
    /// Run one copy of the worker for `try`
    #[cfg(all(feature = "try", unix))]
    #[command(hide = true)]
    KeepTask {
        #[arg(last = true)]
        command: Vec<std::ffi::OsString>,
    },
    /// The tasks that steady traffic needs, by Erlang C
    #[command(
        after_help = "Example:\n  headroom size --rate 30/min --service-time 20s --max-wait 10s"
    )]
    Size(size::Args),
    #[cfg(feature = "cli")]
    #[command(flatten)]
    Online(online::Command),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(headroom completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the command in the process's arguments.
pub async fn run() -> ExitCode {
    let cli = Cli::parse();
    match execute(cli).await {
        Ok(code) => code,
        Err(error) => {
            // There is nowhere left to say that this failed too.
            let _ = writeln!(
                std::io::stderr(),
                "headroom: {}",
                harmless(&format!("{error:#}"))
            );
            ExitCode::FAILURE
        }
    }
}

async fn execute(cli: Cli) -> anyhow::Result<ExitCode> {
    let output = match cli.command {
        Command::Simulate(args) => simulate::run(args).await?,
        #[cfg(all(feature = "try", unix))]
        Command::Try(args) => try_out::run(args, cli.json).await?,
        #[cfg(all(feature = "try", unix))]
        Command::KeepTask { command } => return crate::local::keep(&command),
        Command::Size(args) => size::run(&args)?,
        #[cfg(feature = "cli")]
        Command::Online(command) => online::execute(command, cli.json).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "headroom", &mut script);
            let script = String::from_utf8(script)?;
            Output::new(script.clone(), script)?
        }
    };
    print(output, cli.json)?;
    Ok(ExitCode::SUCCESS)
}

fn print(output: Output, json: bool) -> anyhow::Result<()> {
    let note = output.note.map_or(String::new(), |note| note + "\n");
    let _ = std::io::stderr().write_all(if json { note.as_bytes() } else { b"" });
    let text = if json {
        output.json
    } else {
        note + &output.text
    };
    match writeln!(std::io::stdout(), "{}", harmless(text.trim_end())) {
        // The reader, such as `head`, has what it wanted.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written?,
    }
    output
        .failure
        .map_or(Ok(()), |failure| Err(anyhow::Error::msg(failure)))
}

#[test]
fn every_command_has_an_example_that_parses() {
    for command in Cli::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let examples: Vec<&str> = help
            .lines()
            .filter_map(|line| Some(line[line.find("headroom ")?..].trim_end_matches(')')))
            .collect();
        assert!(!examples.is_empty(), "{}", command.get_name());
        examples.iter().for_each(|example| {
            assert!(Cli::try_parse_from(example.split(' ')).is_ok(), "{example}")
        });
    }
}
