//! The commands that ask an AWS account.

mod backtest;
mod calendar;
mod capacity;
mod changes;
mod check;
mod discover;
mod explain;
mod explanation;
mod past;
mod plan;
mod records;
mod release;
mod replay;
mod report;
mod status;
mod steer;
mod task_price;
mod yearly;

use super::output::Output;

macro_rules! example {
    ($words:literal) => {
        concat!("Example:\n  headroom ", $words)
    };
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replay a queue's last two weeks, and see what a promise would have cost
    #[command(after_help = example!("backtest --queue orders --max-wait 30s --cluster prod --service orders-worker"))]
    Backtest(backtest::Args),
    /// Pair the account's services with their queues, and rank them by what headroom would save
    #[command(after_help = example!("discover --pair mail-worker=mail --write headroom.yaml"))]
    Discover(discover::Args),
    /// Validate the configuration, then look for trouble in the account
    #[command(after_help = example!("check --config headroom.yaml"))]
    Check(check::Args),
    /// Show what the functions would do now, and change nothing
    #[command(after_help = example!("plan --config headroom.yaml"))]
    Plan(plan::Args),
    /// Tell how a desired count came about, from its decision record
    #[command(after_help = example!("explain --service orders-worker --since 1h"))]
    Explain(explain::Args),
    /// Show each service's count, backlog, promise and overrides, with trouble first
    #[command(after_help = example!("status --owner payments --config-path /headroom"))]
    Status(status::Args),
    /// Run at least so many tasks, at once and for a while
    #[command(after_help = example!("pin orders-worker --tasks 80 --for 2h --reason sale"))]
    Pin(steer::PinArgs),
    /// Run at most so many tasks, at once and for a while
    #[command(after_help = example!("cap orders-worker --tasks 5 --for 30m --reason database"))]
    Cap(steer::CountArgs),
    /// Leave a service's count alone
    #[command(after_help = example!("pause orders-worker --for 1h"))]
    Pause(steer::PauseArgs),
    /// End a service's pause, pin and cap, or only one of them
    #[command(after_help = example!("resume orders-worker"))]
    Resume(steer::ResumeArgs),
    /// Let a held instance go
    #[command(after_help = example!("release i-0123456789abcdef0"))]
    Release(release::Args),
    /// Tell whether the promises were kept and what was saved, or how a dry run went
    #[command(after_help = example!("report --month 2026-11 --csv november.csv"))]
    Report(report::Args),
}

pub async fn execute(command: Command, json: bool) -> anyhow::Result<Output> {
    match command {
        Command::Backtest(args) => backtest::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Plan(args) => plan::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Discover(args) => discover::run(args).await,
        Command::Pin(args) => steer::pin(args).await,
        Command::Cap(args) => steer::cap(args).await,
        Command::Pause(args) => steer::pause(args).await,
        Command::Resume(args) => steer::resume(args).await,
        Command::Release(args) => release::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Explain(args) => explain::run(args, json).await,
    }
}
