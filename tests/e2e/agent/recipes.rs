//! The manual's recipes, with the real programs and the agent as PID 1.

use super::cluster::{Cluster, Totals, Unknowns};
use super::container::Image;
use crate::support::servers::{Server, moto, redis};
use crate::support::workers::Worker;
use crate::support::{read, wait_until};

/// Returns the image for a row of the manual's table.
pub fn recipe(row: &str, worker: Worker, server: &Server) -> Image {
    let manual = read("docs/how-to/agent.md");
    let cell = manual
        .lines()
        .find_map(|line| line.strip_prefix(&format!("| {row} | `")))
        .expect(row);
    let words: Vec<&str> = cell
        .split('`')
        .next()
        .unwrap()
        .split(' ')
        .chain(worker.own_flags().iter().copied())
        .collect();
    Image {
        folder: worker.folder(),
        variables: worker.variables(server),
        ..Image::new(&words).in_namespace()
    }
}

fn no_job_is_cut_off(row: &str, worker: Worker, server: Server) {
    worker.send(&server, 200, 2.0);
    let cluster = Cluster::new(2, recipe(row, worker, &server), Unknowns::all(true)).once_busy();
    cluster.service().desired = 0;
    wait_until(|| cluster.service().live().count() == 0);
    assert_eq!(cluster.settle(), Totals::clean(2));
}

#[test]
#[ignore = "needs the real workers"]
fn celery() {
    no_job_is_cut_off("Celery", Worker::Celery, redis());
}

#[test]
#[ignore = "needs the real workers"]
fn celery_behind_dumb_init_and_tini() {
    no_job_is_cut_off("Behind dumb-init", Worker::Celery, redis());
    no_job_is_cut_off("Behind tini", Worker::Celery, redis());
}

#[test]
#[ignore = "needs the real workers"]
fn celery_under_supervisord() {
    no_job_is_cut_off("supervisord", Worker::SupervisedCelery, redis());
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq() {
    no_job_is_cut_off("Sidekiq", Worker::Sidekiq, redis());
}

#[test]
#[ignore = "needs the real workers"]
fn bullmq() {
    no_job_is_cut_off("BullMQ", Worker::BullMq, redis());
}

#[test]
#[ignore = "needs the real workers"]
fn sqs_consumer() {
    no_job_is_cut_off("sqs-consumer", Worker::SqsConsumer, moto());
}
