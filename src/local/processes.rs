//! Starting and stopping copies of a command, so that their number follows a desired count.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use async_trait::async_trait;
use jiff::Timestamp;
use rustix::process::Signal;

use super::keeper::CANNOT_RUN;
use super::task::Task;
use crate::brokers::host_of;
use crate::config::{Address, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Bounds, StopFacts, Tasks};
use crate::failure::Answer;
use crate::scaler::{Stopping, Target, TargetState, TaskList};
use crate::shutdown::{self, WorkerCommand};
use crate::units::Seconds;

pub struct Settings {
    pub command: Vec<OsString>,
    /// The time between a launch and the start of its process, which stands in for ECS's.
    pub launch_delay: Seconds,
    /// The time from TERM until a process is killed.
    pub stop_timeout: Seconds,
    /// The most processes, which no schedule can raise.
    pub most: u32,
    pub log: Option<Arc<File>>,
}

/// What the processes have cost, and how they have ended.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub process_seconds: f64,
    pub most_at_once: u32,
    pub stopped: u32,
    /// The stopped processes that still ran at their timeout, or at the worker's own.
    pub timed_out: u32,
    /// The stopped processes that TERM itself killed, since they do not handle it.
    pub killed_by_term: u32,
    /// The jobs that the processes which timed out or were killed are estimated to have had.
    pub jobs_cut_off: f64,
}

pub struct Processes {
    settings: Settings,
    /// The time after which a stopped worker gives up on its jobs, or is killed.
    stop_facts: StopFacts,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// One for each task of the desired count, oldest first.
    launches: Vec<Launch>,
    stopping: Vec<Stopped>,
    /// The jobs that ran in a mean process at the last tick.
    jobs_per_task: f64,
    tally: Tally,
}

struct Launch {
    at: Timestamp,
    /// `None` while the launch is pending.
    task: Option<Task>,
}

struct Stopped {
    task: Task,
    told: Instant,
    /// The jobs that it is estimated to have had then.
    jobs: f64,
}

impl Processes {
    pub fn new(settings: Settings, service: &ServiceConfig) -> Self {
        let words = settings.command.iter().map(|word| word.to_string_lossy());
        let command = WorkerCommand {
            line: Vec::from_iter(words).join(" "),
            variables: Vec::new(),
        };
        let facts = StopFacts {
            timeout: Some(settings.stop_timeout),
            ..StopFacts::default()
        };
        Self {
            stop_facts: shutdown::limit(facts, service, &[command]),
            settings,
            state: RefCell::default(),
        }
    }

    /// Notes how many jobs are running, from which those of a stopped process are estimated.
    pub fn note_jobs(&self, jobs: f64) {
        let state = &mut *self.state.borrow_mut();
        let processes = state.running() as usize + state.stopping.len();
        state.jobs_per_task = jobs / processes.max(1) as f64;
    }

    /// Starts the processes that are due, kills those that are out of time, and counts those that have ended.
    ///
    /// It fails if a process has ended without being told to.
    pub fn tend(&self) -> anyhow::Result<()> {
        let state = &mut *self.state.borrow_mut();
        for launch in &mut state.launches {
            let age = Timestamp::now().duration_since(launch.at).as_secs_f64();
            match &mut launch.task {
                Some(task) => ensure_running(task)?,
                None if age >= self.settings.launch_delay.0 => {
                    let task = Task::start(&self.settings.command, self.settings.log.clone());
                    launch.task = Some(task.context("cannot start a process")?);
                }
                None => {}
            }
        }
        let at_once = state.running() + state.stopping.len() as u32;
        state.tally.most_at_once = state.tally.most_at_once.max(at_once);

        let tally = &mut state.tally;
        state.stopping.retain_mut(|stopped| {
            if stopped.told.elapsed().as_secs_f64() >= self.settings.stop_timeout.0 {
                stopped.task.kill();
            }
            let status = stopped.task.status();
            if let Some(status) = status {
                self.count_end(stopped, status, tally);
            }
            status.is_none()
        });
        Ok(())
    }

    fn count_end(&self, stopped: &Stopped, status: i32, tally: &mut Tally) {
        let died_of = |signal: Signal| status == 128 + signal.as_raw();
        let allowed = Duration::from_secs_f64(self.stop_facts.timeout.unwrap_or_default().0);
        tally.process_seconds += stopped.task.started.elapsed().as_secs_f64();
        tally.stopped += 1;
        let timed_out = stopped.told.elapsed() >= allowed;
        let was_killed = died_of(Signal::KILL) || died_of(Signal::TERM);
        if stopped.jobs > 0.0 && (timed_out || was_killed) {
            tally.jobs_cut_off += stopped.jobs;
            tally.killed_by_term += u32::from(died_of(Signal::TERM));
        }
        tally.timed_out += u32::from(timed_out);
    }

    /// Starts or stops tasks until there are `count`. Like ECS, it does not ask which have a job.
    pub fn resize(&self, count: u32) {
        let state = &mut *self.state.borrow_mut();
        let kept = state.launches.len().min(count as usize);
        for launch in state.launches.split_off(kept) {
            if let Some(mut task) = launch.task {
                task.terminate();
                state.stopping.push(Stopped {
                    task,
                    told: Instant::now(),
                    jobs: state.jobs_per_task,
                });
            }
        }
        state.launches.resize_with(count as usize, || Launch {
            at: Timestamp::now(),
            task: None,
        });
    }

    /// Kills the processes that have been told to stop, without waiting for their timeout.
    pub fn kill_stopping(&self) {
        for stopped in &mut self.state.borrow_mut().stopping {
            stopped.task.kill();
        }
    }

    pub fn stopping_count(&self) -> usize {
        self.state.borrow().stopping.len()
    }

    /// Returns the tally of the processes that have ended.
    pub fn tally(&self) -> Tally {
        self.state.borrow().tally
    }
}

impl State {
    fn running(&self) -> u32 {
        self.launches
            .iter()
            .filter(|launch| launch.task.is_some())
            .count() as u32
    }
}

fn ensure_running(task: &mut Task) -> anyhow::Result<()> {
    let Some(status) = task.status() else {
        return Ok(());
    };
    if status == i32::from(CANNOT_RUN) {
        bail!("{}", task.last_output());
    }
    let lasted = Seconds(task.started.elapsed().as_secs() as f64);
    let output = match task.last_output() {
        text if text.is_empty() => "It printed nothing.".into(),
        text => format!("Its last output was:\n{text}"),
    };
    bail!(
        "the command ended by itself with status {status}, after {lasted}; \
         a worker must run in the foreground until it is stopped. {output}"
    )
}

#[async_trait(?Send)]
impl Target for Processes {
    async fn describe(&self, addresses: &[&Address], _now: i64) -> Vec<Answer<TargetState>> {
        let state = self.state.borrow();
        let described = TargetState {
            tasks: Tasks {
                desired: state.launches.len() as u32,
                running: state.running(),
                surplus: state.stopping.len() as u32,
                ..Tasks::default()
            },
            sizes: Some(Bounds {
                min: 0,
                max: self.settings.most,
            }),
            ..TargetState::default()
        };
        vec![Ok(described); addresses.len()]
    }

    async fn launches(&self, _: &ServiceConfig) -> Answer<Launches> {
        let times = |launch: &Launch| {
            let at = launch.at.as_second() as f64;
            (
                at,
                launch
                    .task
                    .as_ref()
                    .map(|_| at + self.settings.launch_delay.0),
            )
        };
        Ok(self.state.borrow().launches.iter().map(times).collect())
    }

    async fn task_list(&self, _: &ServiceConfig) -> Answer<TaskList> {
        let launches = &self.state.borrow().launches;
        Ok(TaskList {
            tasks: launches.len() as u32,
            hosts: [host_of(
                &rustix::system::uname().nodename().to_string_lossy(),
            )]
            .into(),
            share_hosts: true,
            oldest: launches.first().map(|launch| launch.at.as_second()),
        })
    }

    async fn stopping(&self, _: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        Ok(self.stop_facts.into())
    }

    async fn protected_tasks(&self, _: &ServiceConfig) -> Answer<u32> {
        Ok(0)
    }

    async fn set_desired(&self, _: &ServiceConfig, _from: u32, to: u32) -> Answer<()> {
        self.resize(to);
        Ok(())
    }
}
