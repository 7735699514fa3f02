//! What the person on call asks for, as tags on the service or group. Their forms are a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::config::flag;
use crate::control::{MAX_TASKS, Override};

pub const PREFIX: &str = "headroom:";
/// `true`, or the time at which the pause ends.
pub const PAUSED: &str = "headroom:paused";
/// `30 until 2027-03-09T09:00:00Z`, and then ` forced` if that may exceed `max_tasks`.
pub const PIN: &str = "headroom:pin";
/// `5 until 2027-03-09T09:00:00Z`.
pub const CAP: &str = "headroom:cap";
/// After one of those three: who set it, and why.
pub const NOTE: &str = ":note";
/// For IAM's conditions only.
const MANAGED: &str = "headroom:managed";
/// ECS's limit on a tag's value, in characters.
const LONGEST_VALUE: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub paused: bool,
    pub paused_until: Option<Timestamp>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    /// By `paused`, `pin` or `cap`, for those that apply.
    pub notes: BTreeMap<String, String>,
    /// A tag that cannot be read changes nothing.
    pub faults: Vec<String>,
}

impl Overrides {
    pub fn read(tags: &[(String, String)], max_tasks: u32, now: i64) -> Self {
        let mut overrides = Self::default();
        for (key, value) in tags {
            let read = match key.as_str() {
                PAUSED => overrides.read_pause(value.trim(), now),
                PIN => read_count(value, max_tasks, now).map(|pin| overrides.pin = pin),
                CAP => read_count(value, MAX_TASKS, now).map(|cap| overrides.cap = cap),
                MANAGED => Ok(()),
                _ if key
                    .strip_suffix(NOTE)
                    .is_some_and(|of| [PAUSED, PIN, CAP].contains(&of)) =>
                {
                    Ok(())
                }
                _ => Err(format!(
                    "the only such tags are {PAUSED}, {PIN}, {CAP} and {MANAGED}"
                )),
            };
            overrides.faults.extend(
                read.err()
                    .map(|remedy| format!("the tag {key} is ignored: {remedy}")),
            );
        }
        for (of, applies) in [
            (PAUSED, overrides.paused),
            (PIN, overrides.pin.is_some()),
            (CAP, overrides.cap.is_some()),
        ] {
            let note = tags
                .iter()
                .find(|(key, _)| applies && key.strip_suffix(NOTE) == Some(of));
            overrides
                .notes
                .extend(note.map(|(_, text)| (of[PREFIX.len()..].to_owned(), note_from(text))));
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

/// A tag takes only letters, digits, spaces and `+-=._:/@`. Any other byte is written as `=` and two hex digits.
pub fn note_text(note: &str) -> Result<String, String> {
    let plain = |character: char| character.is_alphanumeric() || " +-._:/@".contains(character);
    let escaped = |character: char| {
        character
            .to_string()
            .bytes()
            .map(|byte| format!("={byte:02X}"))
            .collect()
    };
    let text: String = note
        .chars()
        .map(|character| {
            if plain(character) {
                character.into()
            } else {
                escaped(character)
            }
        })
        .collect::<Vec<String>>()
        .concat();
    let excess = text.chars().count().saturating_sub(LONGEST_VALUE);
    if excess == 0 {
        Ok(text)
    } else {
        Err(format!(
            "it must fit into a tag; shorten it by {excess} characters"
        ))
    }
}

fn note_from(text: &str) -> String {
    percent_encoding::percent_decode_str(&text.replace('=', "%"))
        .decode_utf8_lossy()
        .into_owned()
}

pub fn count_text(Override { tasks, until }: Override, forced: bool) -> String {
    format!(
        "{tasks} until {until}{}",
        if forced { " forced" } else { "" }
    )
}

fn read_count(value: &str, max_tasks: u32, now: i64) -> Result<Option<Override>, String> {
    let words: Vec<&str> = value.split_whitespace().collect();
    let read = || match words[..] {
        [tasks, "until", until] | [tasks, "until", until, "forced"] => Some(Override {
            tasks: tasks.parse().ok().filter(|&tasks| tasks <= MAX_TASKS)?,
            until: until.parse().ok()?,
        }),
        _ => None,
    };
    match read().ok_or("write a count and an end, such as `30 until 2027-03-09T09:00Z`")? {
        pin if pin.until.as_second() <= now => Ok(None),
        pin if pin.tasks > max_tasks && words.len() == 3 => Err(format!(
            "it is above max_tasks ({max_tasks}); use headroom pin --force"
        )),
        pin => Ok(Some(pin)),
    }
}
