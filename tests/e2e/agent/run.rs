//! `headroom-agent run` and `install`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::AGENT;
use super::cluster::{Cluster, ROLE_KEY, Release, Totals, Unknowns};
use super::container::Image;
use crate::cli::Run;
use crate::support::http::{Response, serve};
use crate::support::{Running, sealed, wait_until};

/// A worker that is never idle, and finishes its job on TERM.
pub const GRACEFUL: &str = r#"trap 'stop=1' TERM; until [ "$stop" ]; do echo begin >>$JOBS; sleep 1; echo end >>$JOBS; done"#;
/// A worker that dies on TERM, and is idle only for moments.
pub const FRAGILE: &str = "while :; do touch $JOBS.busy; echo begin >>$JOBS; sleep 0.5; echo end >>$JOBS; rm $JOBS.busy; sleep 0.2; done";

/// Returns a command that runs the agent with these arguments, and with no ECS around it.
pub fn agent_outside_ecs(words: &[&str]) -> Command {
    let mut command = sealed(AGENT, "http://127.0.0.1:9");
    command.env("PATH", "/usr/bin:/bin").args(words);
    command
}

#[test]
fn six_tasks_become_two_and_then_none_with_no_job_cut_off_and_none_replaced() {
    for (flags, worker) in [
        (&[][..], GRACEFUL),
        (&["--check", "test -e $JOBS.busy"], FRAGILE),
    ] {
        let cluster = Cluster::busy(6, Image::shell(flags, worker));
        for desired in [2, 0] {
            cluster.service().desired = desired;
            assert_eq!(cluster.settle(), Totals::clean(6), "{worker}");
        }
    }
}

#[test]
fn a_deployment_and_a_draining_host_each_replace_every_task_once_whatever_ecs_does() {
    for answer in [false, true] {
        let cluster =
            Cluster::new(3, Image::shell(&[], GRACEFUL), Unknowns::all(answer)).once_busy();
        cluster.service().deploy(Release::Good);
        assert_eq!(cluster.settle(), Totals::clean(6));
        wait_until(|| cluster.service().live().all(|(_, task)| task.protected));
        cluster.service().draining = true;
        assert_eq!(cluster.settle(), Totals::clean(9));
        assert_eq!(cluster.service().exited_unasked(), 0);
    }
}

#[test]
fn where_a_draining_host_ignores_protection_a_job_still_has_the_stop_timeout() {
    let unknowns = Unknowns {
        draining_ignores_protection: true,
        ..Unknowns::default()
    };
    let cluster = Cluster::new(2, Image::shell(&[], GRACEFUL), unknowns).once_busy();
    cluster.service().stop_timeout = Duration::from_secs(30);
    cluster.service().draining = true;
    assert_eq!(cluster.settle(), Totals::clean(4));
}

#[test]
fn no_old_task_leaves_for_a_release_that_is_never_healthy_or_dies() {
    for release in [Release::NeverHealthy, Release::Dies] {
        let cluster = Cluster::busy(3, Image::shell(&[], GRACEFUL));
        cluster.service().deploy(release);
        let jobs_so_far = |task| cluster.service().jobs(task).matches("end").count();
        wait_until(|| (0..3).all(|task| jobs_so_far(task) >= 7));
        cluster.service().primary = 0;
        cluster.settle();
        assert_eq!(
            cluster
                .service()
                .live()
                .map(|(id, _)| id)
                .collect::<Vec<_>>(),
            [0, 1, 2],
            "{release:?}"
        );
    }
}

#[test]
fn the_agent_acts_as_the_tasks_role_and_the_worker_keeps_its_own_keys() {
    let cluster = Cluster::busy(
        1,
        Image::shell(&[], "echo $AWS_ACCESS_KEY_ID >$JOBS; sleep 600"),
    );
    wait_until(|| !cluster.service().keys.is_empty());
    assert_eq!(Vec::from_iter(&cluster.service().keys), [ROLE_KEY]);
    assert_eq!(cluster.service().jobs(0), "test\n");
}

#[test]
fn the_count_may_rise_again_or_fall_twice_while_tasks_are_leaving() {
    for next_count in [5, 1] {
        let cluster = Cluster::busy(
            6,
            Image::shell(&[], &GRACEFUL.replace("sleep 1", "sleep 3")),
        );
        cluster.service().desired = 3;
        wait_until(|| cluster.service().live().count() < 6);
        cluster.service().desired = next_count;
        assert_eq!(cluster.settle().jobs_cut_off, 0);
    }
}

#[test]
fn a_job_that_never_ends_goes_at_the_deadline() {
    let cluster = Cluster::busy(
        1,
        Image::shell(
            &["--deadline", "1s"],
            "trap '' TERM; echo begin >>$JOBS; sleep 600",
        ),
    );
    cluster.service().desired = 0;
    wait_until(|| cluster.service().tasks[0].ended);
    assert_eq!(
        cluster.settle(),
        Totals {
            launched: 1,
            jobs_cut_off: 1
        }
    );
}

#[test]
fn a_task_that_may_not_read_its_service_gives_up_its_protection_and_works_on() {
    let cluster = Cluster::busy(1, Image::shell(&[], GRACEFUL));
    cluster.service().denied = "ecs:DescribeServices";
    wait_until(|| !cluster.service().tasks[0].protected);
    assert_eq!(cluster.settle(), Totals::clean(1));
}

#[test]
fn with_no_permission_with_the_api_down_and_outside_ecs_the_worker_runs_and_its_exit_code_comes_out()
 {
    let body = br#"{"error": {"Code": "AccessDeniedException"}}"#;
    let denying = format!(
        "http://{}",
        serve(|_| Some(Response {
            status: 400,
            headers: Vec::new(),
            body: body.into()
        }))
    );
    let down = format!("http://{}", serve(|_| None));
    for (uri, warning) in [
        (&denying[..], "ecs:UpdateTaskProtection"),
        (&down, "cannot ask"),
        ("", "no ECS task"),
    ] {
        let mut command = agent_outside_ecs(&[
            "run",
            "--",
            "sh",
            "-c",
            r#"printf '%s|' "$@"; exit 7"#,
            "-",
            "a b",
            "$(id)",
            "--poll",
        ]);
        let output = command
            .envs([
                ("ECS_AGENT_URI", uri),
                ("ECS_CONTAINER_METADATA_URI_V4", uri),
            ])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(7));
        assert_eq!(output.stdout, b"a b|$(id)|--poll|");
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(warning),
            "{output:?}"
        );
    }
}

#[test]
fn input_and_signals_pass_through_and_orphans_are_reaped() {
    let worker = "trap 'echo usr1' USR1; (sleep 0.1 & echo $!); until read -r line; do :; done; echo $line; kill -9 $$";
    let mut agent = Running(
        agent_outside_ecs(&["run", "--", "sh", "-c", worker])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(agent.0.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let orphan = format!("/proc/{}", lines.next().unwrap());
    wait_until(|| !std::fs::exists(&orphan).unwrap());
    kill_process(Pid::from_child(&agent.0), Signal::USR1).unwrap();
    assert_eq!(lines.next().unwrap(), "usr1");
    writeln!(agent.0.stdin.as_mut().unwrap(), "hello").unwrap();
    assert_eq!(lines.next().unwrap(), "hello");
    assert_eq!(agent.0.wait().unwrap().code(), Some(137));
}

#[test]
fn a_bad_flag_gets_a_clear_error_before_the_worker_starts() {
    for (flag, value, cause) in [
        ("--signal", "KILL", "write one of TERM"),
        ("--signal", "TSTP", "never exits"),
        ("--poll", "0s", "from 1s to 1h"),
        ("--deadline", "soon", "write a duration"),
        ("--pid-file", "app.pid", "absolute path"),
        ("--check", "if then", "Syntax error"),
    ] {
        let run = Run::of(&mut agent_outside_ecs(&[
            "run", flag, value, "--", "echo", "started",
        ]));
        assert!(
            !run.succeeded && run.out.is_empty() && run.err.contains(cause),
            "{run:?}"
        );
    }
    assert_eq!(
        agent_outside_ecs(&["run", "--", "no-such-worker"])
            .output()
            .unwrap()
            .status
            .code(),
        Some(127)
    );
}

#[test]
fn it_installs_a_copy_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Run::of(agent_outside_ecs(&["install"]).arg(folder.path().join("new"))).succeeded);
    Run::of(Command::new(folder.path().join("new/headroom-agent")).arg("--version"))
        .says("headroom-agent");
}
