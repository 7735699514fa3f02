//! What the person on call asks for, as tags on the service or group. Their forms are a stored format.

use jiff::Timestamp;

use crate::config::flag;
use crate::control::{MAX_TASKS, Pin};

pub const PREFIX: &str = "headroom:";
/// `true`, or the time at which the pause ends.
pub const PAUSED: &str = "headroom:paused";
/// `30 until 2027-03-09T09:00:00Z`, and then ` forced` if that may exceed `max_tasks`.
pub const PIN: &str = "headroom:pin";
/// For IAM's conditions only.
const MANAGED: &str = "headroom:managed";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub paused: bool,
    pub paused_until: Option<Timestamp>,
    pub pin: Option<Pin>,
    /// A tag that cannot be read changes nothing.
    pub faults: Vec<String>,
}

impl Overrides {
    pub fn read(tags: &[(String, String)], max_tasks: u32, now: i64) -> Self {
        let mut overrides = Self::default();
        for (key, value) in tags {
            let read = match key.as_str() {
                PAUSED => overrides.read_pause(value.trim(), now),
                PIN => read_pin(value, max_tasks, now).map(|pin| overrides.pin = pin),
                MANAGED => Ok(()),
                _ => Err(format!("the only such tags are {PAUSED}, {PIN} and {MANAGED}")),
            };
            overrides.faults.extend(read.err().map(|remedy| format!("the tag {key}={value} is ignored: {remedy}")));
        }
        overrides
    }

    fn read_pause(&mut self, value: &str, now: i64) -> Result<(), String> {
        self.paused_until = value.parse().ok();
        self.paused = match self.paused_until {
            Some(until) => until.as_second() > now,
            None => flag(&value.into())
                .map_err(|_| "write true, false, or the time at which the pause ends, such as 2027-03-09T09:00Z")?,
        };
        Ok(())
    }
}

pub fn pin_text(Pin { tasks, until }: Pin, forced: bool) -> String {
    format!("{tasks} until {until}{}", if forced { " forced" } else { "" })
}

fn read_pin(value: &str, max_tasks: u32, now: i64) -> Result<Option<Pin>, String> {
    let words: Vec<&str> = value.split_whitespace().collect();
    let read = || match words[..] {
        [tasks, "until", until] | [tasks, "until", until, "forced"] => {
            Some(Pin { tasks: tasks.parse().ok().filter(|&tasks| tasks <= MAX_TASKS)?, until: until.parse().ok()? })
        }
        _ => None,
    };
    match read().ok_or("write a count and an end, such as `30 until 2027-03-09T09:00Z`, or use headroom pin")? {
        pin if pin.until.as_second() <= now => Ok(None),
        pin if pin.tasks > max_tasks && words.len() == 3 => {
            Err(format!("it is above max_tasks ({max_tasks}); use headroom pin --force"))
        }
        pin => Ok(Some(pin)),
    }
}
