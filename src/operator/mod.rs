//! `headroom-operator`: the scaler's tick on Kubernetes.
//!
//! `cluster` keeps a copy of the objects that matter. While this process holds the `lease`, the `supervisor` sorts the
//! valid resources into groups, and each `group` runs the tick with `target` and `store` behind its seams.

mod api;
mod cluster;
mod context;
mod crd;
mod deletion_cost;
mod group;
mod http;
mod lease;
mod metrics;
mod permissions;
mod pod;
mod reporter;
mod resource;
mod secrets;
mod spec;
mod status;
mod store;
mod stored;
mod supervisor;
mod table;
mod target;
mod words;

use std::io::Write;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::Context as _;
use clap::Parser;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};

use api::Api;
use cluster::Cluster;
use context::Context;
use lease::Lease;
use permissions::Permissions;

/// Keeps a promise of how long messages wait, with the fewest pods.
#[derive(Parser)]
#[command(name = "headroom-operator", version)]
enum Command {
    /// Print the definition of the QueueScaler resource
    Crd,
    /// Scale the workloads that have a QueueScaler, with KUBECONFIG or the pod's own account
    Run(Args),
}

#[derive(clap::Args)]
struct Args {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9090")]
    listen: SocketAddr,
    /// Work only in this namespace. Repeat it for several [default: all]
    #[arg(long = "namespace", value_name = "NAME", value_parser = spec::object_name)]
    namespaces: Vec<String>,
    /// The Lease that decides which of several operators acts
    #[arg(long, value_name = "NAME", default_value = "headroom-operator", value_parser = spec::object_name)]
    lease: String,
    #[command(flatten)]
    permissions: Permissions,
}

/// Runs the command in the process's arguments.
pub async fn run_operator() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crd => writeln!(std::io::stdout(), "{:#}", crd::definition())?,
        Command::Run(args) => LocalSet::new().run_until(run(args)).await?,
    }
    Ok(())
}

async fn run(args: Args) -> anyhow::Result<()> {
    // The client logs every failed attempt, several a second in an outage. The operator says each cause once.
    crate::log::start_without("kube");
    let listener = TcpListener::bind(args.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.listen))?;
    let api = Api::connect().await?;
    let cluster = Cluster::watch(&api, &args.namespaces);
    let lease = Lease::new(api.clone(), args.lease);
    let context = Rc::new(Context::new(api, cluster, args.permissions));
    spawn_local(http::serve(listener, context.clone()));

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = context.clone();
    spawn_local(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        stop.stop();
    });

    loop {
        tokio::select! {
            () = lease.acquire() => {}
            () = context.stopped() => return Ok(()),
        }
        tracing::info!("this operator is now the one that acts");
        context.metrics.set_leader(true);
        tokio::select! {
            () = supervisor::run(context.clone()) => break,
            () = lease.hold() => tracing::warn!("the lease could not be renewed, so this operator stands by"),
        }
        context.metrics.set_leader(false);
    }
    lease.release().await;
    Ok(())
}
