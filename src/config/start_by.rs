//! Reads a service's `start_by`, with its `time_zone`.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::entry::{Entry, Parsed};
use super::key_types::key_type;
use crate::control::StartBy;

key_type!(
    TimeOfDay(Time),
    time_of_day,
    json!({ "type": "string", "pattern": "^([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$" })
);

pub fn read(
    time: Option<&TimeOfDay>,
    zone: Option<TimeZone>,
    entry: &Entry,
) -> Result<Option<StartBy>, String> {
    if time.is_none() && entry.sets("time_zone") {
        return Err(entry.error(
            "time_zone",
            "it is the zone of start_by; add that, or move it into the schedule that it is for",
        ));
    }
    Ok(time.map(|time| StartBy {
        time: time.0,
        zone: zone.unwrap_or(TimeZone::UTC),
    }))
}

/// Parses `H:MM` or `H:MM:SS`. A number is refused, since it may be an hour, or what a YAML 1.1 tool made of `6:00`.
fn time_of_day(value: &Value) -> Parsed<Time> {
    let field = |(index, text): (usize, &str)| {
        let has_width = text.len() == 2 || (index == 0 && text.len() == 1);
        let is_plain = has_width && text.bytes().all(|byte| byte.is_ascii_digit());
        if is_plain { text.parse().ok() } else { None }
    };
    let fields = value.as_str().unwrap_or_default().split(':').enumerate();
    let time = match fields.map(field).collect::<Option<Vec<i8>>>().as_deref() {
        Some(&[hour, minute]) => Time::new(hour, minute, 0, 0).ok(),
        Some(&[hour, minute, second]) => Time::new(hour, minute, second, 0).ok(),
        _ => None,
    };
    time.ok_or_else(|| {
        "write a time of day in quotes, from \"00:00\" to \"23:59:59\", such as \"06:00\"".into()
    })
}

#[cfg(test)]
mod tests {
    use crate::config::testing::load;

    /// Returns the time with each queue's `max_wait` in seconds, or the problem.
    fn read(defaults: &str, keys: &str) -> String {
        let config = load(&format!(
            "defaults: {{cluster: c, service: s, queue: q, max_tasks: 1, {defaults}}}\nservices: [{{{keys}}}]"
        ));
        let Some(service) = config.services.first() else {
            return config.problems[0].to_string();
        };
        let tiers = service.tiers();
        let waits = Vec::from_iter(tiers.filter_map(|tier| Some(tier.rules.promise()?.max_wait.0)));
        let time = service.start_by.as_ref().map(ToString::to_string);
        format!("{} {waits:?}", time.unwrap_or("none".into()))
    }

    #[test]
    fn a_time_of_day_is_read_with_its_zone_and_leaves_a_day_to_wait() {
        let nightly = "start_by: '06:00'";
        let backlog = "policy: backlog, backlog_per_task: 1";
        for (defaults, keys, expected) in [
            ("", "start_by: 6:00", "06:00 UTC [86400.0]"),
            ("", "start_by: 06:00:30", "06:00:30 UTC [86400.0]"),
            (
                "time_zone: Asia/Tokyo",
                "start_by: 23:59",
                "23:59 Asia/Tokyo [86400.0]",
            ),
            ("time_zone: Asia/Tokyo", "", "none [60.0]"),
            (nightly, "max_wait: 1h", "06:00 UTC [3600.0]"),
            (
                nightly,
                "queue: [{name: a, max_wait: 5}, b]",
                "06:00 UTC [5.0, 86400.0]",
            ),
            (nightly, "start_by: null", "none [60.0]"),
            (nightly, backlog, "none []"),
        ] {
            assert_eq!(read(defaults, keys), expected, "{keys}");
        }
        assert!(read(backlog, nightly).contains("a key of another policy"));
        assert!(read("", "time_zone: UTC").contains("it is the zone of start_by"));
        assert!(read(nightly, "time_zone: Mars/Base").contains("unknown time zone"));
    }

    #[test]
    fn any_other_way_to_write_a_time_is_refused() {
        for time in [
            "6am", "24:00", "6", "360", "6:5", "06:60", "06:00Z", "06:00+01", "'+6:00'", "''",
        ] {
            let problem = read("", &format!("start_by: {time}"));
            assert!(
                problem.contains("start_by: write a time of day"),
                "{time}: {problem}"
            );
        }
    }
}
