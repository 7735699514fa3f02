//! The host check on real processes: the deployed script under dash and under BusyBox with its own tools, and
//! `headroom-agent host`.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use base64::Engine;
use serde_json::json;
use tempfile::TempDir;

use crate::agent::host::Instance;
use crate::cli::Run;
use crate::support::template::run_probe;
use crate::support::{Running, wait_until};

mod systemd;

/// A script that prints a line to say that it is ready, and lives until its input ends.
const IDLE_WORKER: &str = "echo; read -r _";

/// What makes the check: the probe under one of two shells, or the agent.
#[derive(Clone, Copy, PartialEq)]
enum Checker {
    Dash,
    Busybox,
    Agent,
}

/// A folder in which a test starts its processes and keeps their files.
struct Host {
    folder: TempDir,
    checker: Checker,
}

fn with_each_checker(test: impl Fn(&Host)) {
    for checker in [Checker::Dash, Checker::Busybox, Checker::Agent] {
        let host = Host {
            folder: TempDir::new().unwrap(),
            checker,
        };
        std::fs::create_dir(host.path("bin")).unwrap();
        assert!(
            Command::new("busybox")
                .args(["--install", "-s"])
                .arg(host.path("bin"))
                .status()
                .unwrap()
                .success()
        );
        test(&host);
    }
}

impl Host {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns a name that no other process on this machine has.
    fn unique(&self, stem: &str) -> String {
        format!(
            "{}{stem}",
            &self.folder.path().file_name().unwrap().to_str().unwrap()[4..]
        )
    }

    fn start(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Running {
        self.launch(Command::new(program.as_ref()).args(arguments))
    }

    /// Starts the command in the folder, and waits until it has printed that it is ready.
    fn launch(&self, command: &mut Command) -> Running {
        command
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = Running(command.spawn().unwrap());
        process
            .0
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0])
            .unwrap();
        process
    }

    /// Starts an idle worker whose program has this name.
    fn start_named(&self, name: &str) -> Running {
        symlink("/bin/sh", self.path(name)).unwrap();
        self.start(self.path(name), &["-c", IDLE_WORKER])
    }

    /// Makes the check, and returns the first word of its finding: `idle`, `busy` or `unknown`.
    fn probe(&self, settings: &[(&str, &str)], signal: &str) -> String {
        let verdict = self.verdict(settings, signal);
        verdict.split([' ', ';', '\n']).next().unwrap().into()
    }

    /// Makes the check, and returns its whole finding. Each setting is a parameter of the probe with one value.
    fn verdict(&self, settings: &[(&str, &str)], signal: &str) -> String {
        if self.checker == Checker::Agent {
            return self.ask_agent(settings, signal);
        }
        let mut parameters = json!({ "Signal": [signal], "Live": ["yes"] });
        for (name, _) in settings {
            let encoded = settings
                .iter()
                .filter(|(other, _)| other == name)
                .map(|(_, text)| base64::engine::general_purpose::STANDARD.encode(text));
            parameters[name] = json!([encoded.collect::<Vec<_>>().join(",")]);
        }
        let mut shell = Command::new(if self.checker == Checker::Busybox {
            self.path("bin/sh")
        } else {
            "dash".into()
        });
        shell.envs(self.variables());
        let output = run_probe(shell, &parameters, self.folder.path());
        assert_eq!(output.lines().count(), 1, "{output}");
        output.strip_prefix("headroom-probe: ").unwrap().into()
    }

    /// Returns the variables that keep `systemctl` and the drop-ins to the test's own systemd.
    fn variables(&self) -> [(&'static str, String); 3] {
        let folder = self.folder.path().display();
        let tools = match self.checker {
            Checker::Busybox => format!("{folder}/bin"),
            Checker::Dash | Checker::Agent => "/usr/bin:/bin".into(),
        };
        [
            ("PATH", format!("{folder}/systemd-bin:{tools}")),
            ("XDG_RUNTIME_DIR", folder.to_string()),
            ("HEADROOM_DROP_INS", format!("{folder}/units")),
        ]
    }

    /// Makes the check with `headroom-agent host`, and returns the finding in its log.
    fn ask_agent(&self, settings: &[(&str, &str)], signal: &str) -> String {
        let flags = settings.iter().filter_map(|&(name, text)| match name {
            "PidFile" => Some(["--pid-file", text]),
            "Process" => Some(["--process", text]),
            "Unit" => Some(["--systemd-unit", text]),
            "JobFile" => Some(["--job-file", text]),
            "JobProcess" => Some(["--job-process", text]),
            _ => None,
        });
        let flags: Vec<&str> = flags
            .chain((signal != "none").then_some(["--signal", signal]))
            .flatten()
            .collect();
        let instance = Instance::leaving(self.path("markers"));
        let log = Run::of(instance.command(&flags).envs(self.variables())).err;
        let verdict = log
            .split_once(" is held: ")
            .or(log.split_once(" is let go: "));
        verdict.unwrap_or_else(|| panic!("{log}")).1.into()
    }

    /// Writes `app.pid` with this content, and checks the host by that file.
    fn by_pid_file(&self, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path("app.pid"), content).unwrap();
        self.probe(
            &[("PidFile", self.path("app.pid").to_str().unwrap())],
            "none",
        )
    }

    /// Checks the host for a process of this name.
    fn by_name(&self, name: &str) -> String {
        self.probe(&[("Process", name)], "none")
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_process_is_busy_while_it_lives_and_idle_as_a_zombie_and_once_it_has_ended() {
    with_each_checker(|host| {
        let name = host.unique("a) Z (");
        let mut process = host.start_named(&name);
        let pid = process.0.id().to_string();
        let verdicts = || [host.by_pid_file(&pid), host.by_name(&name)];
        assert_eq!(verdicts(), ["busy"; 2]);
        process.0.kill().unwrap();
        wait_until(|| {
            std::fs::read_to_string(format!("/proc/{pid}/status"))
                .unwrap()
                .contains("zombie")
        });
        assert_eq!(verdicts(), ["idle"; 2]);
        drop(process);
        assert_eq!(verdicts(), ["idle"; 2]);
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_pid_that_was_reused_is_idle_and_gets_no_signal() {
    with_each_checker(|host| {
        let mut bystander = host.start("sh", &["-c", "echo; read -r _; echo"]);
        host.by_pid_file(bystander.0.id().to_string());
        let file = host.path("app.pid");
        std::fs::File::open(&file)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
        let file = file.to_str().unwrap();
        assert_eq!(
            host.probe(&[("PidFile", file), ("SignalPidFile", file)], "TERM"),
            "idle"
        );
        assert!(bystander.0.wait().unwrap().success());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn every_form_of_pid_file_has_a_safe_meaning() {
    with_each_checker(|host| {
        let process = host.start("sh", &["-c", IDLE_WORKER]);
        let pid = process.0.id();
        let utf16: Vec<u8> = format!("{pid}\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for padded in [
            format!("{pid}\n"),
            format!(" \t{pid} \n\n"),
            format!("{pid}\r\n"),
            format!("\u{feff}00{pid}"),
            format!("{pid}\n/var/lib/data\n"),
        ] {
            assert_eq!(host.by_pid_file(&padded), "busy", "{padded:?}");
        }
        assert_eq!(host.by_pid_file(utf16), "busy");
        for unclear in [
            "",
            "\n",
            "pid",
            "-1",
            "0",
            "1",
            "12x",
            "*",
            "99999999999999999999",
            "$(touch ran)",
            &format!("4194304 {pid}"),
        ] {
            assert_eq!(host.by_pid_file(unclear), "unknown", "{unclear:?}");
        }
        let check_at = |path: PathBuf| host.probe(&[("PidFile", path.to_str().unwrap())], "none");
        assert_eq!(
            [
                check_at(host.path("absent.pid")),
                check_at(host.path("bin"))
            ],
            ["idle", "unknown"]
        );
        assert!(!host.path("ran").exists());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_long_name_is_told_from_another_with_the_same_fifteen_characters() {
    with_each_checker(|host| {
        let _process = host.start_named(&host.unique("-render-worker-blue"));
        let verdicts = [
            "-render-worker-blue",
            "-render-worker-green",
            "-render-worker",
        ]
        .map(|stem| host.by_name(&host.unique(stem)));
        assert_eq!(verdicts, ["busy", "idle", "idle"]);
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn an_interpreter_goes_by_its_script_but_a_program_that_only_mentions_the_name_does_not() {
    with_each_checker(|host| {
        let name = host.unique("-nightly-report.sh");
        std::fs::write(host.path(&name), IDLE_WORKER).unwrap();
        let reader = host.start("cat", &[&name, "-"]);
        assert_eq!(
            host.by_name(&name),
            "idle",
            "nor does the probe find itself"
        );
        drop(reader);
        let _process = host.start("sh", &["-e", host.path(&name).to_str().unwrap()]);
        assert_eq!(host.by_name(&name), "busy");
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn configured_text_stays_text() {
    with_each_checker(|host| {
        for odd in [
            "'; touch ran; '",
            "\" $(touch ran) `touch ran`",
            " two\nlines",
            "[a-z]",
            "{{ Signal }} é\\n",
        ] {
            let name = host.unique(odd);
            let file = host.path(&format!("pid{name}"));
            let verdicts = || {
                [
                    host.by_name(&name),
                    host.probe(&[("PidFile", file.to_str().unwrap())], "none"),
                ]
            };
            assert_eq!(verdicts(), ["idle"; 2], "{odd:?}");
            let process = host.start_named(&name);
            std::fs::write(&file, process.0.id().to_string()).unwrap();
            assert_eq!(verdicts(), ["busy"; 2], "{odd:?}");
        }
        assert_eq!(host.by_name("?"), "idle");
        assert!(!host.path("ran").exists());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn the_signal_arrives_once_when_probes_overlap() {
    with_each_checker(|host| {
        let mut process = host.start(
            "sh",
            &[
                "-c",
                "trap 'echo >>signals' USR1; echo; until read -r _; do :; done",
            ],
        );
        host.by_pid_file(process.0.id().to_string());
        let file = host.path("app.pid");
        let probe = || {
            assert_eq!(
                host.probe(
                    &["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap())),
                    "USR1"
                ),
                "busy"
            )
        };
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(probe);
            }
        });
        wait_until(|| host.path("signals").exists());
        probe();
        writeln!(process.0.stdin.as_mut().unwrap()).unwrap();
        process.0.wait().unwrap();
        assert_eq!(std::fs::read_to_string(host.path("signals")).unwrap(), "\n");
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_program_that_rewrites_its_title_goes_by_the_name_that_begins_it() {
    with_each_checker(|host| {
        for (title, counts) in [
            ("{} 7.2.0 shop [1 of 5 busy]", true),
            ("[{}: node1:MainProcess] -active- (worker)", true),
            ("{}: worker [shop]", true),
            ("{}-2.6.0: Processing mail", true),
            ("{}:worker:7f3a", true),
            ("{}-exporter --port 9", false),
            ("tail -f log/{}.log", false),
        ] {
            let name = host.unique("sidekiq");
            let _process = host.launch(
                Command::new("sh")
                    .arg0(title.replace("{}", &name))
                    .args(["-c", IDLE_WORKER]),
            );
            assert_eq!(
                host.by_name(&name),
                if counts { "busy" } else { "idle" },
                "{title}"
            );
        }
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_pattern_and_a_list_watch_and_signal_every_node() {
    with_each_checker(|host| {
        let paths = ["node*.pid", "node1.pid", "node2.pid"]
            .map(|name| host.path(name).to_str().unwrap().to_owned());
        for paths in [&paths[..1], &paths[1..]] {
            let node = |file| {
                host.start(
                    "sh",
                    &["-c", "trap 'echo >>signals' USR1; echo $$ >$0; echo; until read -r _; do :; done", file],
                )
            };
            let first = node("node1.pid");
            let second = node("node2.pid");
            let settings: Vec<_> = paths
                .iter()
                .flat_map(|path| [("PidFile", path.as_str()), ("SignalPidFile", path)])
                .collect();
            assert_eq!(host.probe(&settings, "USR1"), "busy");
            wait_until(|| {
                std::fs::read(host.path("signals")).is_ok_and(|signals| signals.len() == 2)
            });
            std::fs::remove_file(host.path("signals")).unwrap();
            drop(first);
            assert_eq!(host.probe(&settings, "USR1"), "busy");
            drop(second);
            assert_eq!(host.probe(&settings, "USR1"), "idle");
        }
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn what_was_signalled_is_followed_to_its_end_with_the_processes_that_do_its_work() {
    let job = "until [ -e done ]; do sleep 0.05; done";
    for (on_signal, start) in [
        // The worker removes its PID file first, or leaves its child to finish, or hands the job to a new child.
        (
            format!("rm app.pid; touch told; {job}; exit"),
            String::new(),
        ),
        ("rm app.pid; touch told; exit".into(), format!("({job}) &")),
        (format!("({job}) & touch told; exit"), String::new()),
    ] {
        with_each_checker(|host| {
            let script =
                format!("trap '{on_signal}' TERM; {start} echo $$ >app.pid; echo; read -r _");
            let _worker = host.launch(Command::new("sh").args(["-c", &script]).process_group(0));
            let file = host.path("app.pid");
            let probe = || {
                host.probe(
                    &["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap())),
                    "TERM",
                )
            };
            assert_eq!(probe(), "busy", "{script}");
            wait_until(|| host.path("told").exists());
            assert_eq!(probe(), "busy", "{script}");
            std::fs::write(host.path("done"), "").unwrap();
            wait_until(|| probe() == "idle");
        });
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn without_a_pid_file_the_signal_goes_to_the_named_process() {
    with_each_checker(|host| {
        let name = host.unique("named");
        let mut worker = host.start_named(&name);
        host.probe(&[("Process", &name)], "TERM");
        wait_until(|| worker.0.try_wait().unwrap().is_some());
        assert_eq!(host.by_name(&name), "idle");
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_pid_file_whose_folder_does_not_exist_is_unknown_unless_the_worker_took_it_along() {
    with_each_checker(|host| {
        let check_at = |path: &str, signal| {
            let file = host.path(path);
            let settings = ["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap()));
            host.probe(&settings, signal)
        };
        for signal in ["none", "TERM"] {
            assert_eq!(check_at("rnu/app.pid", signal), "unknown");
            assert_eq!(check_at("rnu/*.pid", signal), "unknown");
            assert_eq!(check_at("job-*/app.pid", signal), "idle");
        }
        let script =
            "trap 'rm -r run; exit' TERM; mkdir run; echo $$ >run/app.pid; echo; read -r _";
        let _worker = host.start("sh", &["-c", script]);
        wait_until(|| check_at("run/app.pid", "TERM") == "idle");
        assert!(!host.path("run").exists());
        assert_eq!(check_at("run/app.pid", "TERM"), "idle");
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn the_verdict_says_how_a_worker_ended_and_that_another_took_its_place() {
    with_each_checker(|host| {
        let file = host.path("app.pid");
        let settings = ["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap()));
        assert!(
            host.verdict(&settings, "TERM")
                .contains("no process was found to signal")
        );
        let end = |trap: &str| {
            let script = format!("{trap} echo $$ >app.pid; {IDLE_WORKER}");
            let mut worker = host.start("sh", &["-c", &script]);
            host.verdict(&settings, "TERM");
            wait_until(|| worker.0.try_wait().unwrap().is_some());
            host.verdict(&settings, "TERM")
        };
        let first = end("trap exit TERM;");
        assert!(
            first.contains("ended on our signal") && !first.contains("warning"),
            "{first}"
        );
        let second = end("");
        assert!(second.contains("without handling it"), "{second}");
        assert!(
            second.contains("comes back after our signal (restarts seen: 1)"),
            "{second}"
        );
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_daemon_that_dies_on_its_signal_gets_it_between_two_jobs() {
    // The daemon takes a job for each line, and the job ends with the next line.
    let daemon = "echo $$ >app.pid; echo; while read -r _; do
        touch working; ./$0 -c 'touch begun; read -r _' && touch reported; rm working; done";
    for key in ["JobFile", "JobProcess"] {
        with_each_checker(|host| {
            let name = host.unique("job");
            symlink("/bin/sh", host.path(&name)).unwrap();
            std::fs::write(host.path("daemon"), daemon.replace("$0", &name)).unwrap();
            let mut daemon = host.start("sh", &["daemon"]);
            let file = host.path("app.pid");
            let working = host.path("working");
            let job = if key == "JobFile" {
                working.to_str().unwrap()
            } else {
                &name
            };
            let file = file.to_str().unwrap();
            let settings = [("PidFile", file), ("SignalPidFile", file), (key, job)];
            writeln!(daemon.0.stdin.as_mut().unwrap()).unwrap();
            wait_until(|| host.path("begun").exists());
            assert_eq!(host.probe(&settings, "TERM"), "busy");
            assert!(daemon.0.try_wait().unwrap().is_none());
            writeln!(daemon.0.stdin.as_mut().unwrap()).unwrap();
            wait_until(|| host.probe(&settings, "TERM") == "idle");
            assert!(host.path("reported").exists() && daemon.0.try_wait().unwrap().is_some());
            assert!(!host.verdict(&settings, "TERM").contains("warning"));
        });
    }
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_folder_after_a_pattern_a_hidden_file_and_a_dangling_link_are_not_overlooked() {
    with_each_checker(|host| {
        let check_at =
            |key, path: &str| host.probe(&[(key, host.path(path).to_str().unwrap())], "none");
        std::fs::create_dir_all(host.path("spool/a/working")).unwrap();
        for key in ["JobFile", "PidFile"] {
            assert_eq!(check_at(key, "spool/*/wroking/*"), "unknown");
            assert_eq!(check_at(key, "spool/*/working/*"), "idle");
        }
        symlink("nowhere", host.path("lock")).unwrap();
        assert_eq!(check_at("JobFile", "lock"), "busy");
        assert_eq!(check_at("PidFile", "lock"), "unknown");
        let process = host.start("sh", &["-c", IDLE_WORKER]);
        std::fs::write(
            host.path("spool/a/working/.job"),
            process.0.id().to_string(),
        )
        .unwrap();
        for key in ["JobFile", "PidFile"] {
            assert_eq!(check_at(key, "spool/*/working/*"), "busy");
        }
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn any_signal_that_kills_for_want_of_a_handler_is_warned_of() {
    for signal in ["USR1", "USR2"] {
        with_each_checker(|host| {
            let file = host.path("app.pid");
            let settings = ["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap()));
            let script = format!("trap : TERM; echo $$ >app.pid; {IDLE_WORKER}");
            let _worker = host.start("sh", &["-c", &script]);
            let verdict = host.verdict(&settings, signal);
            assert!(verdict.contains("cuts off any job"), "{verdict}");
        });
    }
}
