//! The loop of ticks, and its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::time::{sleep, timeout};

use super::summary::{Lateness, Summary};
use super::watch::Screen;
use crate::cli::output::Output;
use crate::config::ServiceConfig;
use crate::control::Sample;
use crate::failure::FailureKind;
use crate::in_memory::InMemoryStore;
use crate::local::Processes;
use crate::scaler::{Mode, SampleRequest, Scaler, Seams, Source};
use crate::units::Seconds;

/// The seconds between ticks. The scaler would take closer ones for one tick that was delivered twice.
const TICK: u64 = 5;
/// The time between looks at the processes and at Ctrl-C.
const POLL: Duration = Duration::from_millis(50);

pub struct Run<'a> {
    pub service: &'a ServiceConfig,
    pub processes: &'a Processes,
    /// The time after which the run ends by itself.
    pub length: Option<Seconds>,
    pub json: bool,
}

impl Run<'_> {
    /// Scales the processes until Ctrl-C or the end of the run, stops them, and returns the summary.
    pub async fn until_stopped(&self, source: &dyn Source) -> anyhow::Result<Output> {
        self.ensure_readable(source).await?;
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let mut screen = Screen::new(self.service, self.json)?;
        let mut lateness = Lateness::default();
        let start = Instant::now();
        let ended = tokio::select! {
            ended = self.tend(&interrupted, start) => ended,
            () = self.tick_while_watched(source, &mut screen, &mut lateness) => Ok(()),
        };
        let lasted = start.elapsed();

        self.count_jobs(source).await;
        let while_scaling = self.processes.tally();
        self.stop_all(&interrupted, &screen).await?;
        ended?;
        Summary::new(
            self.service,
            &lateness,
            lasted,
            while_scaling,
            self.processes.tally(),
        )
        .output()
    }

    /// Fails if the broker cannot be read. A queue that is missing may be one that its first worker makes.
    async fn ensure_readable(&self, source: &dyn Source) -> anyhow::Result<()> {
        let request = SampleRequest::of(&self.service.queues);
        match source
            .sample(&[request], Timestamp::now().as_second())
            .await
            .remove(0)
        {
            Err(failure)
                if failure.kind == FailureKind::Missing
                    && self.service.source().server().is_some() =>
            {
                Ok(())
            }
            Err(failure) if failure.message.contains("secret") => {
                anyhow::bail!(
                    "{failure}. Here --secret-env gives the secret, or a password in --url"
                )
            }
            answer => Ok(answer.map(drop)?),
        }
    }

    /// Counts the running jobs once more before the last stop, if the source answers quickly.
    async fn count_jobs(&self, source: &dyn Source) {
        let requests = [SampleRequest::of(&self.service.queues)];
        let sampled = source.sample(&requests, Timestamp::now().as_second());
        if let Ok(answers) = timeout(Duration::from_millis(500), sampled).await
            && let [Ok(samples)] = &answers[..]
            && let Some(jobs) = running_jobs(samples.whole().as_ref())
        {
            self.processes.note_jobs(jobs);
        }
    }

    /// Tends the processes until the run is to end.
    async fn tend(&self, interrupted: &AtomicBool, start: Instant) -> anyhow::Result<()> {
        let is_over = || {
            self.length
                .is_some_and(|length| start.elapsed().as_secs_f64() >= length.0)
        };
        while !interrupted.swap(false, Ordering::Relaxed) && !is_over() {
            self.processes.tend()?;
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Ticks until nobody reads the screen any more.
    async fn tick_while_watched(
        &self,
        source: &dyn Source,
        screen: &mut Screen,
        lateness: &mut Lateness,
    ) {
        let services = std::slice::from_ref(self.service);
        let mut scaler = Scaler::new(Mode::Live);
        let mut store = InMemoryStore::default();
        loop {
            let now = Timestamp::now().as_second();
            let mut seams = Seams {
                source,
                target: self.processes,
                store: &mut store,
            };
            let read = scaler.read(&mut seams, services, now).await;
            let jobs = running_jobs(
                read.snapshots
                    .first()
                    .and_then(|snapshot| snapshot.whole().sample.as_ref()),
            );
            self.processes.note_jobs(jobs.unwrap_or(0.0));
            let record = scaler.act(&mut seams, &read).await.remove(0);
            lateness.unread_seconds += if record.errors.is_empty() { 0 } else { TICK };
            lateness.add(store.memories(self.service));
            if screen.show(&record, jobs).is_err() {
                return;
            }

            let next = (now + TICK as i64) * 1000;
            let left = (next - Timestamp::now().as_millisecond()).clamp(0, TICK as i64 * 1000);
            sleep(Duration::from_millis(left as u64) + POLL).await;
        }
    }

    /// Stops every process as a scale-in would. Another Ctrl-C kills them at once.
    async fn stop_all(&self, interrupted: &AtomicBool, screen: &Screen) -> anyhow::Result<()> {
        self.processes.resize(0);
        if self.processes.stopping_count() > 0 {
            // A terminal that has gone must not keep the workers from being stopped.
            let _ = screen.say("Stopping the workers. Press Ctrl-C to kill them at once.");
        }
        while self.processes.stopping_count() > 0 {
            if interrupted.swap(false, Ordering::Relaxed) {
                self.processes.kill_stopping();
            }
            sleep(POLL).await;
            self.processes.tend()?;
        }
        Ok(())
    }
}

/// Returns the jobs that the source shows to be running, if it can tell.
fn running_jobs(sample: Option<&Sample>) -> Option<f64> {
    sample?.running.value()
}
