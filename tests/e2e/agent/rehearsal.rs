//! Everything together: the built scaler, agents around real workers, moto's SQS, and an ECS that starts processes.

use std::time::Duration;

use super::cluster::{Cluster, Release, Unknowns};
use super::recipes::recipe;
use crate::support::lambda::{Function, SCALER};
use crate::support::servers::moto;

use crate::support::workers::Worker;

/// The policy that needs no minutes of history, since the rehearsal runs on the real clock.
const CONFIG: &str =
    "services: [{cluster: prod, service: work, queue: jobs, policy: backlog, backlog_per_task: 4,
    min_tasks: 2, max_tasks: 4, scale_in_cooldown: 0, scale_out_cooldown: 0}]";

#[test]
#[ignore = "needs moto and the real workers"]
fn through_a_rush_a_scale_in_a_good_release_and_a_bad_one_every_job_is_done_exactly_once() {
    let sqs = moto();
    let worker = Worker::SqsConsumer;
    let mut sent = worker.send(&sqs, 30, 1.5);
    let cluster = Cluster::new(0, recipe("sqs-consumer", worker, &sqs), Unknowns::all(true));
    let ecs = cluster.service().url.clone();
    let variables = [("HEADROOM_CONFIG", CONFIG), ("AWS_ENDPOINT_URL_ECS", &ecs)];
    let mut scaler = Function::start(SCALER, &sqs.url, &variables);
    let mut scale_until = |condition: &dyn Fn() -> bool| {
        // A scale-in needs a minute of watching, and then smoothing takes its time.
        for _ in 0..360 {
            let tick = scaler.scheduled();
            assert_eq!(tick.metric("Errors"), 0.0, "{tick:#?}");
            std::thread::sleep(Duration::from_millis(500));
            if condition() {
                return;
            }
        }
        panic!("the condition was never met");
    };
    let jobs_logged_as = |word: &str| {
        let service = cluster.service();
        let lines: String = (0..service.tasks.len())
            .map(|task| service.jobs(task))
            .collect();
        let mut jobs: Vec<String> = lines
            .lines()
            .filter_map(|line| line.strip_prefix(word))
            .map(String::from)
            .collect();
        jobs.sort();
        jobs
    };
    let live_deployments = || {
        cluster
            .service()
            .live()
            .map(|(_, task)| task.deployment)
            .collect::<Vec<_>>()
    };

    scale_until(&|| live_deployments().len() == 4);
    scale_until(&|| live_deployments().len() == 2);

    sent.extend(worker.send(&sqs, 4, 3.0));
    cluster.service().deploy(Release::Good);
    scale_until(&|| live_deployments().iter().all(|&deployment| deployment == 1));

    cluster.service().deploy(Release::NeverHealthy);
    sent.extend(worker.send(&sqs, 6, 2.0));
    scale_until(&|| jobs_logged_as("end ").len() >= sent.len());
    assert!(
        live_deployments()
            .iter()
            .filter(|&&deployment| deployment == 1)
            .count()
            >= 2,
        "{:?}",
        live_deployments()
    );
    cluster.service().primary = 1;
    scale_until(&|| live_deployments() == [1, 1]);

    sent.sort();
    assert_eq!(jobs_logged_as("begin "), sent);
    assert_eq!(jobs_logged_as("end "), sent);
}
