//! The deployed probe script, under dash and under BusyBox with its own tools, on real processes.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use base64::Engine;
use serde_json::json;
use tempfile::TempDir;

use crate::support::Running;
use crate::support::template::{probe_script, run_probe};

/// Says that it is ready, and lives until its input ends.
const IDLE_WORKER: &str = "echo; read -r _";

struct Host {
    folder: TempDir,
    busybox: bool,
}

fn on_each_shell(test: impl Fn(&Host)) {
    for busybox in [false, true] {
        let host = Host { folder: TempDir::new().unwrap(), busybox };
        std::fs::create_dir(host.path("bin")).unwrap();
        assert!(Command::new("busybox").args(["--install", "-s"]).arg(host.path("bin")).status().unwrap().success());
        test(&host);
    }
}

impl Host {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A name that no other process on this machine has.
    fn unique(&self, stem: &str) -> String {
        format!("{}{stem}", &self.folder.path().file_name().unwrap().to_str().unwrap()[4..])
    }

    fn start(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Running {
        let mut command = Command::new(program.as_ref());
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Running(command.spawn().unwrap());
        process.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        process
    }

    fn start_named(&self, name: &str) -> Running {
        symlink("/bin/sh", self.path(name)).unwrap();
        self.start(self.path(name), &["-c", IDLE_WORKER])
    }

    /// The verdict's first word. Each text goes in as the drainer sends it.
    fn probe(&self, texts: &[(&str, &str)], signal: &str) -> String {
        let mut parameters = json!({ "Signal": [signal] });
        for (name, text) in texts {
            parameters[name] = json!([base64::engine::general_purpose::STANDARD.encode(text)]);
        }
        let mut shell = Command::new(if self.busybox { self.path("bin/sh") } else { "dash".into() });
        if self.busybox {
            shell.env("PATH", self.path("bin"));
        }
        let output = run_probe(shell, &parameters, self.folder.path());
        assert_eq!(output.lines().count(), 1, "{output}");
        output.strip_prefix("headroom-probe: ").unwrap().split_whitespace().next().unwrap().into()
    }

    fn by_pid_file(&self, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path("app.pid"), content).unwrap();
        self.probe(&[("PidFile", self.path("app.pid").to_str().unwrap())], "none")
    }

    fn by_name(&self, name: &str) -> String {
        self.probe(&[("Process", name)], "none")
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    assert!((0..3000).any(|_| condition() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_process_is_busy_while_it_lives_and_idle_as_a_zombie_and_once_it_has_ended() {
    on_each_shell(|host| {
        let name = host.unique("a) Z (");
        let mut process = host.start_named(&name);
        let pid = process.0.id().to_string();
        let verdicts = || [host.by_pid_file(&pid), host.by_name(&name)];
        assert_eq!(verdicts(), ["busy"; 2]);
        process.0.kill().unwrap();
        wait_until(|| std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("zombie"));
        assert_eq!(verdicts(), ["idle"; 2]);
        drop(process);
        assert_eq!(verdicts(), ["idle"; 2]);
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_pid_that_was_reused_is_idle_and_gets_no_signal() {
    on_each_shell(|host| {
        let mut bystander = host.start("sh", &["-c", "echo; read -r _; echo"]);
        host.by_pid_file(bystander.0.id().to_string());
        let file = host.path("app.pid");
        std::fs::File::open(&file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
        let file = file.to_str().unwrap();
        assert_eq!(host.probe(&[("PidFile", file), ("SignalPidFile", file)], "TERM"), "idle");
        assert!(bystander.0.wait().unwrap().success());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn every_form_of_pid_file_has_a_safe_meaning() {
    on_each_shell(|host| {
        let process = host.start("sh", &["-c", IDLE_WORKER]);
        let pid = process.0.id();
        let utf16: Vec<u8> = format!("{pid}\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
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
        let at = |path: PathBuf| host.probe(&[("PidFile", path.to_str().unwrap())], "none");
        assert_eq!([at(host.path("absent.pid")), at(host.path("bin"))], ["idle", "unknown"]);
        assert!(!host.path("ran").exists());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn a_long_name_is_told_from_another_with_the_same_fifteen_characters() {
    on_each_shell(|host| {
        let _process = host.start_named(&host.unique("-render-worker-blue"));
        let verdicts = ["-render-worker-blue", "-render-worker-green", "-render-worker"]
            .map(|stem| host.by_name(&host.unique(stem)));
        assert_eq!(verdicts, ["busy", "idle", "idle"]);
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn an_interpreter_goes_by_its_script_but_a_program_that_only_mentions_the_name_does_not() {
    on_each_shell(|host| {
        let name = host.unique("-nightly-report.sh");
        std::fs::write(host.path(&name), IDLE_WORKER).unwrap();
        let reader = host.start("cat", &[&name, "-"]);
        assert_eq!(host.by_name(&name), "idle", "nor does the probe find itself");
        drop(reader);
        let _process = host.start("sh", &["-e", host.path(&name).to_str().unwrap()]);
        assert_eq!(host.by_name(&name), "busy");
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn configured_text_stays_text() {
    on_each_shell(|host| {
        for odd in ["'; touch ran; '", "\" $(touch ran) `touch ran`", " two\nlines\n", "[a-z]*", "{{ Signal }} é\\n"] {
            let name = host.unique(odd);
            let file = host.path(&format!("pid{name}"));
            let verdicts = || [host.by_name(&name), host.probe(&[("PidFile", file.to_str().unwrap())], "none")];
            assert_eq!(verdicts(), ["idle"; 2], "{odd:?}");
            let process = host.start_named(&name);
            std::fs::write(&file, process.0.id().to_string()).unwrap();
            assert_eq!(verdicts(), ["busy"; 2], "{odd:?}");
        }
        assert_eq!(host.by_name("*"), "idle");
        assert!(!host.path("ran").exists());
    });
}

#[test]
#[ignore = "needs dash and BusyBox"]
fn the_signal_arrives_once_when_probes_overlap() {
    on_each_shell(|host| {
        let mut process = host.start("sh", &["-c", "trap 'echo >>signals' USR1; echo; until read -r _; do :; done"]);
        host.by_pid_file(process.0.id().to_string());
        let file = host.path("app.pid");
        let probe = || {
            assert_eq!(
                host.probe(&["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap())), "USR1"),
                "busy"
            )
        };
        std::thread::scope(|threads| (0..8).for_each(|_| drop(threads.spawn(probe))));
        wait_until(|| host.path("signals").exists());
        probe();
        writeln!(process.0.stdin.as_mut().unwrap()).unwrap();
        process.0.wait().unwrap();
        assert_eq!(std::fs::read_to_string(host.path("signals")).unwrap(), "\n");
    });
}

#[test]
#[ignore = "needs shellcheck"]
fn shellcheck_finds_nothing() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, probe_script(&json!({}))).unwrap();
    let output = Command::new("shellcheck").arg(script.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
