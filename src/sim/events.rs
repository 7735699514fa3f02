//! What may happen to a plant in the middle of a run. Messages go to its first queue, and times are seconds.

use super::plant::Plant;
use super::queue::Content;
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// A new task definition, with this concurrency and with jobs so many times as long.
    Release {
        concurrency: u32,
        length: f64,
    },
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
    LongJob(f64),
    Poison,
    /// So many messages are sent by mistake.
    Mistake(u32),
    Purge,
    /// Someone runs so many workers by hand, in place of those before.
    Guests(u32),
    /// A crash leaves so many messages in flight for so long.
    Stranded(u32, f64),
    /// Workers take so many jobs that are due after the run, and hold them.
    ForTomorrow(u32),
    /// The service can start no task, or can again.
    NoCapacity(bool),
    /// The scaler's processes are replaced, which the plant does not notice.
    NewProcess,
}

impl Plant<'_> {
    pub fn undergo(&mut self, event: Event) {
        let (now, queue) = (self.now as f64, &mut self.queues[0]);
        let mut send = |count: u32, content: Content, hidden_for: f64| {
            (0..count).for_each(|_| queue.send(content, now, now + hidden_for));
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
            Event::ForTomorrow(jobs) => (0..jobs).for_each(|_| queue.park(now)),
            Event::NoCapacity(is_out) => self.tasks.targets[0].no_capacity = is_out,
            Event::NewProcess => {}
        }
        self.take_back();
    }
}
