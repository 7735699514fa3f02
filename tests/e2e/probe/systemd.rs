//! The host check on workers that a real systemd runs: a user instance of the test's own.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use super::{Host, with_each_checker};
use crate::support::{project_file, wait_until};

/// A worker that runs one job in a child process, and exits after that job once it has had a TERM.
const GRACEFUL: &str = "trap 'echo >>signals; stop=1' TERM
sh -c 'touch begun; until [ -e done ]; do sleep 0.1; done' && echo >>finished
until [ $stop ]; do sleep 0.1; done";

/// A job that lasts until the file `done` exists.
const JOB: &str = "touch begun; until [ -e done ]; do sleep 0.1; done; echo >>finished";

struct Systemd<'a> {
    host: &'a Host,
    process: Child,
}

impl<'a> Systemd<'a> {
    fn start(host: &'a Host) -> Self {
        for folder in ["units", "systemd-bin"] {
            std::fs::create_dir(host.path(folder)).unwrap();
        }
        let wrapper = host.path("systemd-bin/systemctl");
        std::fs::write(&wrapper, "#!/bin/sh\nexec /bin/systemctl --user \"$@\"\n").unwrap();
        std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
        let process = Command::new(project_file("tests/workers/systemd/run"))
            .arg(host.folder.path())
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let systemd = Self { host, process };
        wait_until(|| {
            host.path("systemd/private").exists() && systemd.systemctl(&["daemon-reload"])
        });
        systemd
    }

    /// Runs `systemctl` on the test's systemd, and returns true if it succeeded.
    fn systemctl(&self, arguments: &[&str]) -> bool {
        let mut command = Command::new("/bin/systemctl");
        command
            .env_clear()
            .envs(self.host.variables())
            .arg("--user");
        command.args(arguments).output().unwrap().status.success()
    }

    /// Defines a service that runs the script, and returns its name.
    fn define(&self, stem: &str, unit_settings: &str, script: &str) -> String {
        let unit = self.host.unique(&format!("{stem}.service"));
        let folder = self.host.folder.path().display();
        std::fs::write(self.host.path("worker"), script).unwrap();
        let text = format!(
            "[Service]\nWorkingDirectory={folder}\nExecStart=/bin/sh {folder}/worker\n{unit_settings}\n"
        );
        std::fs::write(self.host.path("units").join(&unit), text).unwrap();
        assert!(self.systemctl(&["daemon-reload"]));
        unit
    }

    /// Starts the unit, and waits until its job has begun.
    fn run(&self, unit: &str) {
        assert!(self.systemctl(&["start", "--no-block", unit]));
        wait_until(|| std::fs::remove_file(self.host.path("begun")).is_ok());
    }

    /// Lets the jobs end, and returns how many finished and how many signals arrived once the host is idle.
    fn finish(&self, settings: &[(&str, &str)], signal: &str) -> [usize; 2] {
        std::fs::write(self.host.path("done"), "").unwrap();
        wait_until(|| self.host.probe(settings, signal) == "idle");
        ["finished", "signals"]
            .map(|file| std::fs::read(self.host.path(file)).map_or(0, |lines| lines.len()))
    }
}

impl Drop for Systemd<'_> {
    /// Waiting closes the input of the script that runs systemd, which then ends.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_unit_stays_stopped_and_its_job_outlives_the_stop_timeout() {
    for signal in ["none", "TERM"] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let unit = systemd.define("w", "Restart=always\nTimeoutStopSec=100ms", GRACEFUL);
            systemd.run(&unit);
            let settings = [("Unit", unit.as_str())];
            for _ in 0..2 {
                let verdict = host.verdict(&settings, signal);
                assert!(
                    verdict.starts_with("busy") && !verdict.contains("warning"),
                    "{verdict}"
                );
            }
            assert_eq!(systemd.finish(&settings, signal), [1, 1]);
            assert!(!systemd.systemctl(&["is-active", &unit]) && !host.path("begun").exists());
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn every_instance_of_a_template_is_stopped_and_a_mistyped_unit_is_unknown() {
    with_each_checker(|host| {
        let systemd = Systemd::start(host);
        let template = systemd.define("w@", "Restart=always", GRACEFUL);
        systemd.run(&template.replace('@', "@1"));
        systemd.run(&template.replace('@', "@2"));
        for mistyped in ["wroker.service", "wroker@*.service"] {
            assert_eq!(host.probe(&[("Unit", mistyped)], "none"), "unknown");
        }
        let verdict = host.verdict(&[("Unit", &template.replace('@', "@01"))], "none");
        assert!(
            verdict.contains("@01.service was found running"),
            "{verdict}"
        );
        let pattern = template.replace('@', "@*");
        let settings = [("Unit", pattern.as_str())];
        assert_eq!(host.probe(&settings, "none"), "busy");
        assert_eq!(systemd.finish(&settings, "none"), [2, 2]);
    });
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_job_is_waited_for_as_a_one_shot_service_and_as_the_child_of_a_daemon_that_died() {
    for (unit_settings, script) in [
        ("Type=oneshot", JOB.to_owned()),
        ("Restart=always", format!("({JOB}) & wait")),
    ] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let unit = systemd.define("w", unit_settings, &script);
            systemd.run(&unit);
            let settings = [("Unit", unit.as_str())];
            assert_eq!(host.probe(&settings, "none"), "busy");
            assert_eq!(systemd.finish(&settings, "none"), [1, 0]);
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_unit_that_dies_on_its_stop_is_stopped_between_two_jobs() {
    let daemon = "touch working begun; until [ -e done ]; do sleep 0.1; done; echo >>finished; rm working; exec sleep 600";
    with_each_checker(|host| {
        let systemd = Systemd::start(host);
        let unit = systemd.define("w", "Restart=always", daemon);
        systemd.run(&unit);
        let working = host.path("working");
        let settings = [
            ("Unit", unit.as_str()),
            ("JobFile", working.to_str().unwrap()),
        ];
        assert_eq!(host.probe(&settings, "none"), "busy");
        assert_eq!(systemd.finish(&settings, "none"), [1, 0]);
        assert!(!systemd.systemctl(&["is-active", &unit]));
    });
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_worker_that_systemd_restarts_is_never_idle_and_is_reported_with_its_unit() {
    let worker = "trap exit TERM; echo $$ >app.pid; touch begun; while :; do sleep 0.1; done";
    let wrapper = format!("sh -c \"{}\"; sleep 3", worker.replace('$', "\\$"));
    for (pause, worker) in [("100ms", worker), ("1h", worker), ("1h", &wrapper)] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let unit = systemd.define("w", &format!("Restart=always\nRestartSec={pause}"), worker);
            systemd.run(&unit);
            let file = host.path("app.pid");
            let settings = ["PidFile", "SignalPidFile"].map(|name| (name, file.to_str().unwrap()));
            wait_until(|| {
                let verdict = host.verdict(&settings, "TERM");
                assert!(verdict.starts_with("busy"), "{verdict}");
                verdict.contains("comes back") && verdict.contains(&format!("systemd_unit: {unit}"))
            });
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_timer_is_stopped_and_the_job_that_it_started_is_left_to_finish() {
    for (unit_settings, listed) in [
        ("Type=oneshot", 2),
        ("Type=simple", 2),
        ("Restart=always", 1),
    ] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let service = systemd.define("w", unit_settings, JOB);
            let timer = service.replace(".service", ".timer");
            let text = "[Timer]\nOnActiveSec=10ms\nOnUnitInactiveSec=10ms\nAccuracySec=1ms\n";
            std::fs::write(host.path("units").join(&timer), text).unwrap();
            assert!(systemd.systemctl(&["daemon-reload"]));
            systemd.run(&timer);
            let settings = &[("Unit", timer.as_str()), ("Unit", service.as_str())][..listed];
            assert_eq!(host.probe(settings, "none"), "busy");
            assert_eq!(systemd.finish(settings, "none"), [1, 0]);
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_process_that_a_unit_leaves_behind_keeps_its_job_and_the_verdict_says_how_to_signal_it() {
    for (unit_settings, end) in [("Type=oneshot\nRemainAfterExit=yes", ""), ("", "wait")] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let unit = systemd.define("w", unit_settings, &format!("({JOB}) & {end}"));
            systemd.run(&unit);
            let settings = [("Unit", unit.as_str())];
            wait_until(|| {
                let verdict = host.verdict(&settings, "none");
                assert!(
                    verdict.starts_with("busy") && !verdict.contains("job_file"),
                    "{verdict}"
                );
                verdict.contains("set signal with its process or pid_file")
            });
            assert_eq!(systemd.finish(&settings, "none"), [1, 0]);
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_unit_that_stops_along_with_the_listed_one_finishes_its_job() {
    for (tie, signal) in [
        ("PartOf", "none"),
        ("BindsTo", "TERM"),
        ("Requires", "none"),
    ] {
        with_each_checker(|host| {
            let systemd = Systemd::start(host);
            let parent = systemd.define("p", "Type=oneshot\nRemainAfterExit=yes", "");
            assert!(systemd.systemctl(&["start", &parent]));
            let unit_settings = format!("TimeoutStopSec=100ms\n[Unit]\n{tie}={parent}");
            systemd.run(&systemd.define("w", &unit_settings, GRACEFUL));
            let settings = [("Unit", parent.as_str())];
            assert_eq!(host.probe(&settings, signal), "busy");
            assert_eq!(systemd.finish(&settings, signal), [1, 1]);
        });
    }
}

#[test]
#[ignore = "needs systemd, and root or sudo"]
fn a_worker_below_a_script_gets_the_signal_itself_and_is_not_restarted() {
    with_each_checker(|host| {
        let systemd = Systemd::start(host);
        std::fs::write(host.path("inner"), format!("echo $$ >app.pid\n{GRACEFUL}")).unwrap();
        let unit = systemd.define("w", "Restart=always", "sh inner; echo ended");
        systemd.run(&unit);
        let file = host.path("app.pid");
        let file = file.to_str().unwrap();
        let settings = [
            ("Unit", &unit[..]),
            ("PidFile", file),
            ("SignalPidFile", file),
        ];
        assert_eq!(host.probe(&settings, "TERM"), "busy");
        assert_eq!(systemd.finish(&settings, "TERM"), [1, 1]);
        assert!(!host.path("begun").exists());
    });
}
