//! Overrides, as tags on the service or group. The tags' keys and values are a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::config::flag;
use crate::control::{MAX_TASKS, Override};

pub const PREFIX: &str = "headroom:";
/// The tag of a pause. Its value is `true`, or the time at which the pause ends.
pub const PAUSED: &str = "headroom:paused";
/// The tag of a pin, such as `30 until 2027-03-09T09:00:00Z`. With ` forced` after that, it may exceed `max_tasks`.
pub const PIN: &str = "headroom:pin";
/// The tag of a cap, such as `5 until 2027-03-09T09:00:00Z`.
pub const CAP: &str = "headroom:cap";
/// An override's key with this suffix is the tag that says who set the override, and why.
pub const NOTE: &str = ":note";
/// This tag means nothing to the scaler. It is there for IAM's conditions.
const MANAGED: &str = "headroom:managed";
/// ECS's limit on a tag's value, in characters.
const LONGEST_VALUE: usize = 256;

/// The overrides that a target's tags put in force.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub paused: bool,
    pub paused_until: Option<Timestamp>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    /// The note of each override in force, under the key `paused`, `pin` or `cap`.
    pub notes: BTreeMap<String, String>,
    /// A message for each tag that cannot be read. Such a tag changes nothing.
    pub faults: Vec<String>,
}

impl Overrides {
    /// Reads the keys and values of a target's `headroom:` tags.
    pub fn read(tags: &[(String, String)], max_tasks: u32, now: i64) -> Self {
        let mut overrides = Self::default();
        for (key, value) in tags {
            if let Err(remedy) = overrides.read_tag(key, value, max_tasks, now) {
                overrides
                    .faults
                    .push(format!("the tag {key} is ignored: {remedy}"));
            }
        }
        for (override_key, is_in_force) in [
            (PAUSED, overrides.paused),
            (PIN, overrides.pin.is_some()),
            (CAP, overrides.cap.is_some()),
        ] {
            let note = tags.iter().find(|(key, _)| is_note_of(key, override_key));
            if is_in_force && let Some((_, text)) = note {
                let name = &override_key[PREFIX.len()..];
                overrides.notes.insert(name.to_owned(), decode_note(text));
            }
        }
        overrides
    }

    /// Takes in one tag. The error says how to correct the tag.
    fn read_tag(&mut self, key: &str, value: &str, max_tasks: u32, now: i64) -> Result<(), String> {
        match key {
            PAUSED => self.read_pause(value.trim(), now)?,
            PIN => self.pin = read_count(value, max_tasks, now)?,
            CAP => self.cap = read_count(value, MAX_TASKS, now)?,
            MANAGED => {}
            _ if [PAUSED, PIN, CAP]
                .iter()
                .any(|override_key| is_note_of(key, override_key)) => {}
            _ => {
                return Err(format!("the overrides are {PAUSED}, {PIN} and {CAP}"));
            }
        }
        Ok(())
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

fn is_note_of(key: &str, override_key: &str) -> bool {
    key.strip_suffix(NOTE) == Some(override_key)
}

/// Encodes a note as a tag's value, or says by how much it is too long.
///
/// A tag takes only letters, digits, spaces and `+-=._:/@`. Any other byte is written as `=` and two hex digits.
pub fn note_text(note: &str) -> Result<String, String> {
    let mut text = String::new();
    for character in note.chars() {
        if character.is_alphanumeric() || " +-._:/@".contains(character) {
            text.push(character);
        } else {
            text.extend(
                character
                    .to_string()
                    .bytes()
                    .map(|byte| format!("={byte:02X}")),
            );
        }
    }
    let excess = text.chars().count().saturating_sub(LONGEST_VALUE);
    if excess == 0 {
        Ok(text)
    } else {
        Err(format!(
            "it must fit into a tag; shorten it by {excess} characters"
        ))
    }
}

/// Reverses [`note_text`].
fn decode_note(text: &str) -> String {
    percent_encoding::percent_decode_str(&text.replace('=', "%"))
        .decode_utf8_lossy()
        .into_owned()
}

/// Returns the value of the tag for a pin or a cap.
pub fn count_text(Override { tasks, until }: Override, forced: bool) -> String {
    format!(
        "{tasks} until {until}{}",
        if forced { " forced" } else { "" }
    )
}

/// Reads the value of a pin's or a cap's tag. Returns `None` if the override has ended.
fn read_count(value: &str, max_tasks: u32, now: i64) -> Result<Option<Override>, String> {
    const REMEDY: &str = "write a count and an end, such as `30 until 2027-03-09T09:00Z`";
    let words: Vec<&str> = value.split_whitespace().collect();
    let ([tasks, "until", until] | [tasks, "until", until, "forced"]) = words[..] else {
        return Err(REMEDY.into());
    };
    let is_forced = words.ends_with(&["forced"]);
    let tasks = tasks
        .parse()
        .ok()
        .filter(|&tasks| tasks <= MAX_TASKS)
        .ok_or(REMEDY)?;
    let until: Timestamp = until.parse().map_err(|_| REMEDY)?;
    if until.as_second() <= now {
        return Ok(None);
    }
    if tasks > max_tasks && !is_forced {
        return Err(format!(
            "it is above max_tasks ({max_tasks}); use headroom pin --force"
        ));
    }
    Ok(Some(Override { tasks, until }))
}
