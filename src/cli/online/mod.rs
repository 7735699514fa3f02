//! The commands that ask an AWS account.

mod backtest;
mod calendar;
mod check;
mod discover;
mod explain;
mod fargate;
mod past;
mod plan;
mod records;
mod release;
mod replay;
mod report;
mod steer;
mod yearly;

use super::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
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
}

pub async fn execute(command: Command) -> anyhow::Result<Output> {
    match command {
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
    }
}
