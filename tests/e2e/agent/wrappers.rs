//! Whatever stands above or around the worker, it is told once, finishes its job, and the task ends.

use std::time::Duration;

use rustix::process::Signal;

use super::cluster::{Cluster, Totals};
use super::container::Image;
use super::run::{FRAGILE, GRACEFUL, agent_outside_ecs};
use crate::cli::Run;
use crate::support::wait_until;

/// A worker that drops its job on a second signal, as many real ones do. It also dies if nobody reads what it prints.
const STRICT: &str = r#"trap '[ "$stop" ] && exit; stop=1' TERM QUIT
until [ "$stop" ]; do echo begin >>$JOBS; for _ in 1 2 3 4 5; do sleep 0.3 || exit; echo working; done; echo end >>$JOBS; done"#;
/// A worker that goes quiet on TSTP, as Sidekiq does, and drops its job on TERM.
const QUIETED: &str = r#"
import os, signal, time
quiet = []
signal.signal(signal.SIGTSTP, lambda *_: quiet.append(1))
jobs = os.environ["JOBS"]
while not quiet:
    open(jobs + ".busy", "w").close()
    print("begin", file=open(jobs, "a"), flush=True)
    time.sleep(1)
    print("end", file=open(jobs, "a"), flush=True)
    os.remove(jobs + ".busy")
time.sleep(600)"#;
const CHECK: [&str; 2] = ["--check", "test -e $JOBS.busy"];

/// Asserts that no job is cut off when a task leaves by the agent's choice, nor when ECS stops a task.
fn leaves_between_jobs(mut image: Image) {
    image.variables.extend([
        ("WORKER", STRICT.into()),
        ("FRAGILE", FRAGILE.into()),
        ("QUIETED", QUIETED.into()),
    ]);
    let cluster = Cluster::busy(2, image.clone());
    cluster.service().desired = 1;
    assert_eq!(cluster.settle(), Totals::clean(2), "{:?}", image.command);

    let mut service = cluster.service();
    let (last, _) = service.live().next().unwrap();
    service.stop_timeout = Duration::from_secs(600);
    service.stop(last);
    drop(service);
    assert_eq!(cluster.settle(), Totals::clean(3), "{:?}", image.command);
}

fn all_leave_between_jobs(images: impl IntoIterator<Item = Image>) {
    std::thread::scope(|scope| {
        for image in images {
            scope.spawn(|| leaves_between_jobs(image));
        }
    });
}

#[test]
fn a_worker_behind_a_script_finishes_its_job() {
    all_leave_between_jobs(
        [
            r#"sh -c "$WORKER"; true"#,
            r#"sh -c "$WORKER" | tee /dev/null"#,
            r#"sh -c "$WORKER" 2>&1 | cat | tee /dev/null; echo done"#,
            r#"trap 'echo bye' TERM; sh -c "$WORKER"; true"#,
            r#"sh -c "$WORKER" & trap 'kill $!' TERM; wait; wait"#,
            r#"sleep 600 & sh -c "$WORKER"; true"#,
            r#"while :; do sh -c "$WORKER"; done"#,
        ]
        .map(|script| Image::shell(&[], script)),
    );
}

#[test]
fn a_worker_finishes_its_job_on_another_stop_signal() {
    let image = |script| Image {
        stop_signal: Signal::QUIT,
        ..Image::shell(&[], script)
    };
    all_leave_between_jobs([r#"exec sh -c "$WORKER""#, r#"sh -c "$WORKER"; true"#].map(image));
}

#[test]
#[ignore = "needs inits, and PID namespaces"]
fn a_worker_finishes_its_job_with_an_init_before_or_behind_the_agent() {
    let behind = |init: &[&str]| Image::new(&[&["--"], init, &["sh", "-c", STRICT]].concat());
    let before = |init: &[&str]| Image::shell(&[], STRICT).behind(init);
    let inits = [
        &["dumb-init"][..],
        &["tini", "-s", "--"],
        &["tini", "-s", "-g", "--"],
    ];
    all_leave_between_jobs(
        inits
            .into_iter()
            .flat_map(|init| [behind(init), before(init)])
            .map(Image::in_namespace),
    );
}

#[test]
#[ignore = "needs inits, and PID namespaces"]
fn a_signal_that_quiets_freezes_nothing() {
    let flags = [&CHECK[..], &["--signal", "TSTP"]].concat();
    let scripts = [
        r#"python3 -c "$QUIETED"; true"#,
        r#"exec dumb-init python3 -c "$QUIETED""#,
    ];
    all_leave_between_jobs(scripts.map(|script| Image::shell(&flags, script).in_namespace()));
}

#[test]
#[ignore = "needs supervisord, and PID namespaces"]
fn under_supervisord_no_job_slips_in_after_the_check() {
    let words = [
        &CHECK[..],
        &["--", "supervisord", "-c", "supervisord/fragile.conf"],
    ]
    .concat();
    leaves_between_jobs(Image::new(&words).in_namespace());
}

/// The signal may reach the script at any point of its worker's job, so 24 tasks try it at once.
#[test]
fn a_plain_script_never_ends_the_agent_in_mid_job() {
    let cluster = Cluster::busy(24, Image::shell(&[], &format!("({GRACEFUL}); true")));
    let mut service = cluster.service();
    service.stop_timeout = Duration::from_secs(600);
    service.desired = 0;
    for task in 0..24 {
        service.stop(task);
    }
    drop(service);
    assert_eq!(cluster.settle(), Totals::clean(24));
}

#[test]
#[ignore = "needs PID namespaces"]
fn without_proc_a_checked_worker_is_never_taken_for_idle() {
    let hidden = r#"mount -t tmpfs none /proc && exec "$@""#;
    let image = Image::shell(
        &["--process", "sleep"],
        "echo begin >>$JOBS; sleep 4; echo end >>$JOBS",
    );
    let cluster = Cluster::busy(1, image.behind(&["sh", "-c", hidden, "-"]).in_namespace());
    cluster.service().desired = 0;
    wait_until(|| cluster.service().tasks[0].ended);
    assert_eq!(cluster.service().jobs(0), "begin\nend\n");
}

#[test]
fn what_cannot_be_made_safe_gets_a_warning_at_the_start() {
    for (words, warning) in [
        (&["--", "/init"][..], "this init must be PID 1"),
        (&["--", "echo", "supervisord"], "stopwaitsecs"),
        (
            &["--deadline", "4h", "--", "true"],
            "CloudFormation rolls back",
        ),
    ] {
        let run = Run::of(&mut agent_outside_ecs(&[&["run"], words].concat()));
        assert!(run.err.contains(warning), "{words:?}: {run:?}");
    }
}

#[test]
#[ignore = "needs Python"]
fn one_ctrl_c_under_a_terminal_reaches_the_worker_once() {
    // The signal may come while "ready" is still being written, and Python's `print` cannot be entered twice.
    let worker = "
import os, signal, time
signal.signal(signal.SIGINT, lambda *_: os.write(1, b'caught\\n'))
os.write(1, b'ready\\n')
time.sleep(2)";
    let terminal = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
for line in os.fdopen(terminal):
    print(line, flush=True)
    if 'ready' in line:
        os.write(terminal, b'\\x03')";
    let mut command = crate::support::sealed("python3", crate::support::NOWHERE);
    command.args([
        "-c",
        terminal,
        super::AGENT,
        "run",
        "--",
        "python3",
        "-c",
        worker,
    ]);
    let output = command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout)
            .matches("caught")
            .count(),
        1,
        "{output:?}"
    );
}
