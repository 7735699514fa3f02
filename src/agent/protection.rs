//! The thread that deals with ECS while the worker runs. It drives the [`Watch`], and tells the supervisor when the
//! worker may start and when the task should leave.

use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::log::log;
use super::quieting;
use super::supervisor::Event;
use super::tree::Tree;
use crate::aws::own_task::ThisTask;
use crate::control::StopFacts;
use crate::failure::FailureKind;
use crate::units::Seconds;
use crate::watch::{Scheduler, Watch};

pub struct ProtectionThread {
    worker_ended: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl ProtectionThread {
    /// Starts the thread. Outside ECS, it only warns and lets the worker start.
    pub fn start(watch: Watch, events: Sender<Event>) -> Self {
        let (worker_ended, on_worker_end) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let events = EventSender(events);
            let Some(task) = ThisTask::from_env() else {
                log("this is no ECS task, so the worker runs unprotected");
                return;
            };
            let mut builder = tokio::runtime::Builder::new_current_thread();
            match builder.enable_all().build() {
                Ok(runtime) => runtime.block_on(protect(&task, watch, &events, on_worker_end)),
                Err(error) => log(format_args!("{error}, so the worker runs unprotected")),
            }
        });
        Self {
            worker_ended,
            thread,
        }
    }

    /// Tells the thread that the worker has ended, and waits until it has removed the task's protection.
    pub fn finish(self) {
        let _ = self.worker_ended.send(());
        let _ = self.thread.join();
    }
}

/// Sends events to the supervisor. Dropping it sends [`Event::Start`], so that the worker gets to start however the
/// thread ends, even by a panic.
struct EventSender(Sender<Event>);

impl EventSender {
    fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

impl Drop for EventSender {
    fn drop(&mut self) {
        self.send(Event::Start);
    }
}

/// Keeps the task protected until the worker has ended, and then removes the protection.
async fn protect(
    task: &ThisTask,
    mut watch: Watch,
    events: &EventSender,
    on_worker_end: oneshot::Receiver<()>,
) {
    let began = Instant::now();
    let now = || Seconds(began.elapsed().as_secs_f64());
    tokio::select! {
        _ = run_watch(task, &mut watch, events, now) => {}
        _ = on_worker_end => {}
    }
    // A task that ends loses its protection anyway, so a failure here needs no warning.
    if watch.is_protected(now()) {
        let _ = task.set_protection(None).await;
    }
}

/// Takes each step of the watch when it is due, and reports the outcome to the supervisor. Never returns.
async fn run_watch(
    task: &ThisTask,
    watch: &mut Watch,
    events: &EventSender,
    now: impl Fn() -> Seconds,
) {
    let mut last_warning = None;
    let mut is_stop_timeout_settled = false;
    loop {
        if let Err(failure) = watch.step(task, now()).await
            && last_warning.as_ref() != Some(&failure)
        {
            log(format_args!("warning: {failure}"));
            last_warning = Some(failure);
        }
        events.send(watch.leave_reason.map_or(Event::Stay, Event::Leave));
        if watch.worker_may_start {
            events.send(Event::Start);
        }
        // Only quieting needs the stop timeout, so the agents of other workers save the calls.
        if !is_stop_timeout_settled && quieting::applies_to(&Tree::read()) {
            is_stop_timeout_settled = report_stop_timeout(task, events).await;
        }
        let pause = (watch.next_step_at() - now()).max(Seconds::ZERO);
        tokio::time::sleep(Duration::from_secs_f64(pause.0)).await;
    }
}

/// Looks up the container's stop timeout, and reports it to the supervisor. Returns false if the look-up was
/// throttled, and is worth trying again.
async fn report_stop_timeout(task: &ThisTask, events: &EventSender) -> bool {
    match task.stop_timeout().await {
        Ok(timeout) => events.send(Event::StopTimeout(timeout)),
        Err(failure) if failure.kind == FailureKind::Deferred => return false,
        Err(failure) => log(format_args!(
            "warning: {failure}, so the stop timeout is taken to be {}",
            StopFacts::DEFAULT_TIMEOUT
        )),
    }
    true
}
