//! One wrong figure at a time, on each kind of source. None may starve the queue, cut a job off or buy the maximum.

use super::distortion::{FAULT, Fault, JUMP, Which, distortion};
use super::{Broken, Luck, for_each_seed, run_to_end};
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::testing::load;
use crate::scaler::Mode;
use crate::sim::source::SourceModel;
use crate::sim::tests::{played, scenario, traffic};
use crate::sim::{Plant, Scenario, SimCloud, Workers};
use crate::units::Seconds;

const TICK: i64 = 15;
/// A run lasts this many minutes. The traffic changes five minutes into the fault.
const END: i64 = 55;

fn run(seed: u64) -> Result<(), Broken> {
    use {Fault::*, SourceModel::*, Which::*};
    let luck = Luck::new(seed);
    let kind = [
        Plain,
        Sidekiq,
        BullMq,
        Celery,
        RabbitMq,
        Postgres,
        CloudWatch(1),
    ][seed as usize % 7];
    let which = luck.pick(Which::all_of(kind));
    let fault = luck.pick(which.faults());
    let before = luck.between(8..20) as f64;
    let factor = luck.pick(&[0.5, 1.0, 2.0]);
    // The long jobs outlast a stop, and the short ones never do.
    let (service_time, stop_timeout) = luck.pick(&[(5.0, 120.0), (5.0, 120.0), (90.0, 30.0)]);

    let broker = if kind == Plain { "" } else { ", broker: b" };
    let config = load(&format!(
        "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}],
        services: [{{cluster: prod, service: worker, queue: jobs, concurrency: 2, max_wait: 60, max_tasks: 300{broker}}}]}}"
    ));
    let config = &config.services[0];
    let a_minute = before * 60.0 / service_time;
    let queues = played(
        traffic(
            seed,
            &[(25, a_minute), (END as usize - 25, a_minute * factor)],
        ),
        config,
    );
    let workers = Workers {
        source: kind,
        stop_timeout: Seconds(stop_timeout),
        ..Workers::new(Seconds(service_time), Seconds(45.0))
    };
    let cloud = SimCloud::new([Plant::new(&Scenario {
        seed,
        ..scenario(&queues, config, workers)
    })]);
    *cloud.distort.borrow_mut() = Box::new(distortion(which, fault, cloud.advance(0)));

    let mut scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut longest_wait = 0.0_f64;
    let mut counts = Vec::new();
    let mut was_full_at_a_jump = false;
    for elapsed in (7..END * 60).step_by(TICK as usize) {
        let record =
            run_to_end(scaler.tick(&cloud, std::slice::from_ref(config), cloud.advance(elapsed)))
                .remove(0);
        let plant = cloud.plant(0);
        let estimate = record.situation.ok_or("no decision")?.estimate;
        was_full_at_a_jump |= estimate.waiting >= JUMP
            && estimate.busy + 1.0 > 0.9 * config.rules.workers(plant.counts().running);
        longest_wait = longest_wait.max(plant.now as f64 - plant.queues[0].next_visible());
        counts.push(plant.counts().desired);
    }
    let cut = cloud.plant(0).interrupted();
    let most = counts.iter().copied().max().unwrap_or(0);
    // Beside workers that all happen to be busy, nothing tells a jump from a true flood, which must be served at once.
    let may_be_a_flood = (which, fault) == (Waiting, Jumping) && was_full_at_a_jump;
    if longest_wait <= 600.0 && cut == 0 && (most < config.bounds.max || may_be_a_flood) {
        return Ok(());
    }
    Err(format!(
        "{kind:?}, {which:?} {fault:?}, jobs of {service_time} s, load {before} times {factor}: waited {longest_wait:.0} s, \
             {cut} cut off, tasks by minute {:?}",
        Vec::from_iter(counts.iter().step_by(4).skip(FAULT.start as usize))
    ))
}

#[test]
fn no_single_wrong_figure_starves_the_queue_cuts_a_job_off_or_buys_the_maximum() {
    for_each_seed(|seed| run(2 * seed).and_then(|()| run(2 * seed + 1)));
}
