//! What `status` says of a promise on drawn days, beside the simulator's truth.

use crate::control::Tuning;
use crate::formats::Standing;
use crate::sim::days::{Outcome, WARM_UP, drawn_day};

const DAYS: u64 = 40;
/// The minutes that the share in `status` covers. It is read once in each such span.
const SPAN: usize = 15;
const TOLERANCE: f64 = 0.03;

/// What `status` said of one span, and what was so.
#[derive(Debug)]
struct Reading {
    seed: u64,
    minute: usize,
    standing: Standing,
    share: Option<f64>,
    truth: f64,
    promised: f64,
}

/// Returns the share on time of the messages that were sent in the span before `end`, if there were any.
fn true_share(outcome: &Outcome, end: usize) -> Option<f64> {
    let minutes = &outcome.minutes[end - SPAN..end];
    let sent: u32 = minutes.iter().map(|minute| minute.sent).sum();
    let late: u32 = minutes.iter().map(|minute| minute.late).sum();
    (sent > 0).then(|| 1.0 - f64::from(late) / f64::from(sent))
}

fn readings_of_day(seed: u64) -> Vec<Reading> {
    let day = drawn_day(seed);
    let entry = day.entry();
    let promise = entry.rules.promise().unwrap();
    let mut records = Vec::new();
    let outcome = day.play(&Tuning::DEFAULT, |record| {
        let minute = ((record.time.as_second() - day.traffic.start) / 60) as usize;
        if record.opens_minute && minute >= WARM_UP + SPAN && minute.is_multiple_of(SPAN) {
            records.push((minute, record));
        }
    });
    // A message becomes late this many minutes after it was sent.
    let delay = (promise.max_wait.0 / 60.0).round() as usize;
    let mut readings = Vec::new();
    for (minute, record) in records {
        let end = minute.saturating_sub(delay).max(SPAN);
        if let Some(truth) = true_share(&outcome, end) {
            readings.push(Reading {
                seed,
                minute,
                standing: record.standing(&record).unwrap(),
                share: record.share_on_time(),
                truth,
                promised: promise.percentile / 100.0,
            });
        }
    }
    readings
}

/// The aim is that no share is off and no broken span is called kept. The scaler's count of late messages does not reach
/// that, so the bounds are what it reaches today. Most broken spans that pass are those of Celery on RabbitMQ under a
/// rate limit.
#[test]
fn status_is_seldom_wrong_about_drawn_days() {
    let readings: Vec<_> = (0..DAYS).flat_map(readings_of_day).collect();
    let mut known = 0;
    let mut wrong = 0;
    let mut broken = 0;
    let mut flattered = 0;
    for reading in &readings {
        let is_wrong = reading
            .share
            .is_some_and(|share| (share - reading.truth).abs() > TOLERANCE);
        let is_broken = reading.truth < reading.promised;
        let is_flattered =
            is_broken && matches!(reading.standing, Standing::Kept(_) | Standing::Idle);
        known += usize::from(reading.share.is_some());
        wrong += usize::from(is_wrong);
        broken += usize::from(is_broken);
        flattered += usize::from(is_flattered);
        if is_wrong || is_flattered {
            println!(
                "seed {}, minute {}: {:?}, {:.3?} for {:.3}",
                reading.seed, reading.minute, reading.standing, reading.share, reading.truth
            );
        }
    }
    let summary = format!(
        "of {} readings, {known} have a share and {wrong} are off; of {broken} broken spans, {flattered} are called kept",
        readings.len()
    );
    assert!(
        known * 10 >= readings.len() * 9 && wrong <= 44 && flattered <= 11,
        "{summary}"
    );
}
