//! What may happen to a plant in the middle of a run. Messages go to its first queue, and times are seconds.

use super::plant::Plant;
use super::queue::Content;
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// A new task definition is deployed, with this concurrency and with jobs `length` times as long.
    Release { concurrency: u32, length: f64 },
    /// Jobs become so many times as long, with no release.
    Slowdown(f64),
    /// From now on this share of deliveries fails.
    Failing(f64),
    /// No worker begins anything for so long.
    Pause(f64),
    /// Every job that begins hangs until so long from now.
    Freeze(f64),
    /// So many workers each take a message and hold it until their task is stopped.
    Stuck(u32),
    /// The tasks that exist never take a message again.
    #[cfg(test)]
    Wedge,
    /// One job of so many seconds is sent.
    LongJob(f64),
    /// One message that always fails is sent.
    Poison,
    /// So many messages are sent by mistake.
    Mistake(u32),
    /// The visible messages are dropped.
    Purge,
    /// Someone runs so many workers by hand, in place of those before.
    Guests(u32),
    /// A crash leaves so many messages in flight for so long.
    Stranded(u32, f64),
    /// Workers take so many jobs that are due after the run, and hold them.
    ForTomorrow(u32),
    /// The primary can start no task (true), or can start tasks again (false).
    NoCapacity(bool),
    /// The scaler's processes are replaced, which the plant does not notice.
    NewProcess,
}

impl Plant<'_> {
    /// Makes an event happen now.
    pub fn undergo(&mut self, event: Event) {
        let now = self.now as f64;
        let queue = &mut self.queues[0];
        let mut send = |count: u32, content: Content, hidden_for: f64| {
            for _ in 0..count {
                queue.send(content, now, now + hidden_for);
            }
        };
        match event {
            Event::Release {
                concurrency,
                length,
            } => {
                self.undergo(Event::Slowdown(length));
                self.tasks.release(concurrency, now);
            }
            Event::Slowdown(times) => {
                self.workers.service_time = Seconds(self.workers.service_time.0 * times);
            }
            Event::Failing(share) => self.workers.failing = share,
            Event::Pause(seconds) => self.paused_until = now + seconds,
            Event::Freeze(seconds) => self.frozen_until = now + seconds,
            Event::Stuck(workers) => send(workers, Content::Trap, 0.0),
            #[cfg(test)]
            Event::Wedge => self.tasks.dismiss(|_| true),
            Event::LongJob(seconds) => send(1, Content::Long(seconds), 0.0),
            Event::Poison => send(1, Content::Poison, 0.0),
            Event::Mistake(messages) => send(messages, Content::Job, 0.0),
            Event::Purge => queue.purge(now),
            Event::Guests(workers) => self.tasks.set_guests(workers, now),
            Event::Stranded(messages, seconds) => send(messages, Content::Job, seconds),
            Event::ForTomorrow(jobs) => {
                for _ in 0..jobs {
                    queue.park(now);
                }
            }
            Event::NoCapacity(is_out) => self.tasks.targets[0].no_capacity = is_out,
            Event::NewProcess => {}
        }
        self.take_back();
    }
}
