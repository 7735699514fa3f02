//! Workers that give up on their jobs soon after TERM. Sidekiq is the real one, with its default of 25 seconds.

use std::path::Path;
use std::time::Duration;

use super::cluster::{Cluster, Totals, Unknowns};
use super::container::Image;
use crate::support::servers::{Server, redis, run};
use crate::support::wait_until;
use crate::support::workers::Worker;

const SIDEKIQ: &str = "sidekiq -r ./jobs.rb -c 2 -q jobs";

/// Starts one task whose two threads have begun jobs of so many seconds, while a third job waits.
fn busy_sidekiq(flags: &[&str], script: &str, seconds: f64) -> (Cluster, Server) {
    let server = redis();
    Worker::Sidekiq.send(&server, 3, seconds);
    let image = Image {
        folder: Worker::Sidekiq.folder(),
        variables: Worker::Sidekiq.variables(&server),
        ..Image::shell(flags, script).in_namespace()
    };
    let cluster = Cluster::new(0, image, Unknowns::all(true));
    cluster.service().stop_timeout = Duration::from_secs(120);
    cluster.service().desired = 1;
    wait_until(|| {
        let service = cluster.service();
        !service.tasks.is_empty() && service.jobs(0).matches("begin").count() == 2
    });
    // The agent reads the stop timeout on its first poll after Sidekiq has started.
    std::thread::sleep(Duration::from_secs(3));
    (cluster, server)
}

/// Where the three jobs are once the task has ended.
#[derive(Debug, PartialEq)]
struct Jobs {
    finished: usize,
    queued: usize,
}

/// Waits for the task to end, and counts the jobs.
fn jobs_at_the_end(cluster: &Cluster, server: &Server) -> Jobs {
    std::thread::sleep(Duration::from_secs(20));
    wait_until(|| cluster.service().tasks[0].ended);
    let port = server.port.to_string();
    let waiting = run(
        &["redis-cli", "-p", &port, "LLEN", "queue:jobs"],
        Path::new("/"),
    );
    let finished = cluster
        .service()
        .jobs(0)
        .lines()
        .filter(|line| line.starts_with("end"))
        .count();
    Jobs {
        finished,
        queued: waiting.trim().parse().unwrap(),
    }
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq_finishes_jobs_that_outlast_its_timeout_whatever_wraps_it() {
    std::thread::scope(|scope| {
        for script in [
            format!("exec {SIDEKIQ}"),
            format!("{SIDEKIQ} -t 2 | cat; true"),
            "exec supervisord -c supervisord.conf".into(),
        ] {
            scope.spawn(move || {
                let (cluster, server) = busy_sidekiq(&[], &script, 42.0);
                cluster.service().desired = 0;
                assert_eq!(
                    jobs_at_the_end(&cluster, &server),
                    Jobs {
                        finished: 2,
                        queued: 1
                    },
                    "{script}"
                );
            });
        }
    });
}

#[test]
#[ignore = "needs the real workers"]
fn when_ecs_stops_the_task_sidekiq_gets_the_whole_stop_timeout() {
    let (cluster, server) = busy_sidekiq(&[], SIDEKIQ, 42.0);
    cluster.service().desired = 0;
    cluster.service().stop(0);
    assert_eq!(
        jobs_at_the_end(&cluster, &server),
        Jobs {
            finished: 2,
            queued: 1
        }
    );
}

#[test]
#[ignore = "needs the real workers"]
fn sidekiq_puts_back_the_jobs_that_a_deadline_would_kill() {
    let (cluster, server) = busy_sidekiq(&["--deadline", "35s"], SIDEKIQ, 600.0);
    cluster.service().desired = 0;
    assert_eq!(
        jobs_at_the_end(&cluster, &server),
        Jobs {
            finished: 0,
            queued: 3
        }
    );
}

/// Shoryuken does not install without RubyGems, so a script with its name and its two signals stands in.
#[test]
#[ignore = "needs Ruby"]
fn shoryuken_gets_the_signal_on_which_it_finishes_its_jobs() {
    let script = "trap('USR1') { $stop = true }; trap('TERM') { exit! }
        note = ->(word) { File.write(ENV['JOBS'], word + \"\\n\", mode: 'a') }
        until $stop do note.('begin'); sleep 3; note.('end') end";
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shoryuken");
    std::fs::write(&file, script).unwrap();
    let cluster = Cluster::busy(1, Image::new(&["--", "ruby", file.to_str().unwrap()]));
    cluster.service().desired = 0;
    assert_eq!(cluster.settle(), Totals::clean(1));
}

#[test]
#[ignore = "needs the real workers"]
fn celery_finishes_jobs_that_outlast_the_default_timeout_of_supervisord() {
    let server = redis();
    Worker::Celery.send(&server, 3, 18.0);
    let image = super::recipes::recipe("supervisord", Worker::SupervisedCelery, &server);
    let cluster = Cluster::new(1, image, Unknowns::all(true)).once_busy();
    cluster.service().desired = 0;
    assert_eq!(cluster.settle(), Totals::clean(1));
}

#[test]
#[ignore = "needs the real workers"]
fn celery_is_signalled_first_behind_a_script_and_before_a_near_deadline() {
    let server = redis();
    Worker::Celery.send(&server, 3, 18.0);
    let words = [
        "--deadline",
        "30s",
        "--",
        "supervisord",
        "-c",
        "scripted.conf",
    ];
    let image = Image {
        folder: Worker::Celery.folder(),
        variables: Worker::Celery.variables(&server),
        ..Image::new(&words).in_namespace()
    };
    let cluster = Cluster::new(1, image, Unknowns::all(true)).once_busy();
    cluster.service().desired = 0;
    assert_eq!(cluster.settle(), Totals::clean(1));
}
