//! `headroom-agent host`, with the instance's metadata on loopback.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::AGENT;
use crate::cli::Run;
use crate::support::account::{self, Account, Group};
use crate::support::http::{Response, serve};
use crate::support::{Running, sealed, wait_until};

const STATE: &str = "autoscaling/target-lifecycle-state";

/// An instance whose metadata and account are served on loopback.
pub struct Instance {
    pub account: Account,
    metadata: Arc<Mutex<HashMap<&'static str, &'static str>>>,
    endpoint: String,
    markers: PathBuf,
}

impl Instance {
    /// Returns an instance that its hook holds. The agent keeps its markers in this folder.
    pub fn leaving(markers: PathBuf) -> Self {
        let account = Account::new();
        let instances = [(
            "i-1".into(),
            account::Instance::new("Terminating:Wait", account.state().now()),
        )]
        .into();
        account
            .state()
            .groups
            .insert("hosts".into(), Group::new("drain", 600.0, instances));
        let items = [
            ("/latest/api/token", "token"),
            ("instance-id", "i-1"),
            ("placement/region", "us-east-1"),
            (STATE, "Terminated"),
        ];
        let metadata = Arc::new(Mutex::new(HashMap::from(items)));
        let served = metadata.clone();
        let address = serve(move |request| {
            let item = served
                .lock()
                .unwrap()
                .get(request.path.trim_start_matches("/latest/meta-data/"))
                .copied();
            let headers = vec![("x-aws-ec2-metadata-token-ttl-seconds", "21600".into())];
            Some(Response {
                status: if item.is_some() { 200 } else { 404 },
                headers,
                body: item.unwrap_or_default().into(),
            })
        });
        Self {
            account,
            metadata,
            endpoint: format!("http://{address}"),
            markers,
        }
    }

    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = sealed(AGENT, &self.account.url);
        command
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &self.endpoint)
            .env("HEADROOM_MARKERS", &self.markers);
        command.args(["host", "--hook", "drain"]).args(flags);
        command
    }

    /// Runs the agent once, and asserts that it succeeds.
    pub fn pass(&self, flags: &[&str]) -> Run {
        let run = Run::of(&mut self.command(flags));
        assert!(run.succeeded, "{run:?}");
        run
    }

    fn result(&self) -> Option<String> {
        self.account.state().groups["hosts"].instances["i-1"]
            .result
            .clone()
    }
}

/// A worker that notes each USR1, and works until its input ends.
struct Worker {
    process: Running,
    pid_file: String,
    folder: TempDir,
}

impl Worker {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let script = "trap 'echo >>signals; again=1' USR1; echo $$ >app.pid; echo; again=1; while [ $again ]; do again=; read -r _; done";
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = Running(command.spawn().unwrap());
        let output = process.0.stdout.as_mut().unwrap();
        output.read_exact(&mut [0]).unwrap();
        Self {
            process,
            pid_file: folder.path().join("app.pid").display().to_string(),
            folder,
        }
    }

    /// Counts the signals that the worker has received.
    fn signals(&self) -> usize {
        std::fs::read(self.folder.path().join("signals")).map_or(0, |signals| signals.len())
    }
}

#[test]
fn it_heartbeats_while_the_job_runs_signals_once_when_passes_overlap_and_completes() {
    let mut worker = Worker::start();
    let instance = Instance::leaving(worker.folder.path().join("markers"));
    let pass = || instance.pass(&["--pid-file", &worker.pid_file, "--signal", "USR1"]);
    for _ in 0..3 {
        instance.account.pass(540.0);
        std::thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| assert!(pass().err.contains("i-1 is held: busy")));
            }
        });
    }
    assert_eq!(instance.result(), None);
    worker.process.0.wait().unwrap();
    assert!(pass().err.contains("is let go: idle"));
    assert_eq!(instance.result(), Some("CONTINUE".into()));
    assert_eq!(worker.signals(), 1);
}

#[test]
fn in_service_it_does_nothing_and_calls_nothing_and_on_a_spot_notice_it_signals_at_once() {
    let worker = Worker::start();
    let instance = Instance::leaving(worker.folder.path().join("markers"));
    let flags = ["--pid-file", &worker.pid_file, "--signal", "USR1"];
    instance.metadata.lock().unwrap().insert(STATE, "InService");
    assert_eq!(instance.pass(&flags).err, "");
    assert_eq!(worker.signals(), 0);
    instance
        .metadata
        .lock()
        .unwrap()
        .insert("spot/instance-action", r#"{"action": "terminate"}"#);
    instance.pass(&flags);
    wait_until(|| worker.signals() == 1);
    assert!(instance.account.actions().is_empty());
}

#[test]
fn with_watch_it_stays_until_the_instance_leaves_and_a_check_that_cannot_run_is_not_idle() {
    let folder = TempDir::new().unwrap();
    let instance = Instance::leaving(folder.path().into());
    assert!(
        instance
            .pass(&["--check", "no-such-command 2>&-"])
            .err
            .contains("held: unknown")
    );
    instance.metadata.lock().unwrap().insert(STATE, "InService");
    let _agent = Running(
        instance
            .command(&["--watch", "--check", "false"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    instance
        .metadata
        .lock()
        .unwrap()
        .insert(STATE, "Terminated");
    wait_until(|| instance.result() == Some("CONTINUE".into()));
}
