//! The metrics that only the report reads: the promise, and the cuts. This is a stored format.
//!
//! CloudWatch bills a metric by the hours in which it is written, so these are written seldom.

use super::packed::{self, Second};
use super::state::{is_sane, metric};
use crate::config::Tier;
use crate::control::Cuts;
use crate::metrics::Datum;
use crate::series::Series;
use crate::units::{DAY, HOUR, Seconds, start_of};

pub const PROMISED_WAIT: &str = "PromisedWait";
pub const PROMISED_PERCENT: &str = "PromisedPercent";
pub const EXPECTED_CUTS: &str = "ExpectedCuts";
pub const JOBS_AT_UNKNOWN_RISK: &str = "JobsAtUnknownRisk";

/// Fewer expected cuts than this are rounded up to it or down to zero, so that a small risk is seldom written.
const FEWEST_JOBS: f64 = 0.1;
/// Less than this much of a job at unknown risk counts as none.
const NO_JOB: f64 = 0.001;
/// `ExpectedCuts` is written in at most this many hours of a day, which cost $0.10 a month.
const MOST_HOURS: u32 = 8;
/// This bit of [`CutWrites::bits`] says that the day has a point of `JobsAtUnknownRisk`.
const UNKNOWN_BIT: u32 = 1 << 24;

/// What a promise says. A tier without a promise has the default, which is zero percent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    pub max_wait: Seconds,
    pub percentile: f64,
}

impl Terms {
    /// Returns the terms that a tier is configured with, rounded as they are stored.
    pub fn configured(tier: &Tier) -> Self {
        let rounded = |value: f64| (value * 1e6).round() / 1e6;
        tier.rules
            .promise()
            .map_or(Self::default(), |promise| Self {
                max_wait: Seconds(rounded(promise.max_wait.0)),
                percentile: rounded(promise.percentile),
            })
    }

    /// Returns the newest terms in the metric `State`, by which a new process tells whether they have changed.
    pub fn last_packed(state: &Series) -> Option<Self> {
        let newest = |second: Second| {
            let mut points = state.iter().rev();
            let point = points.find(|&&(at, _)| at == packed::slot(at, second as usize));
            point.map(|&(_, value)| value)
        };
        Some(Self {
            max_wait: Seconds(newest(Second::PromisedWait)?),
            percentile: newest(Second::PromisedPercent)?,
        })
    }

    pub fn is_promise(self) -> bool {
        self.percentile > 0.0
    }
}

/// Returns the data for a tier's promise. It goes into `State` every minute, and into its own metrics if it differs from
/// the `stored` one, and in the first hour of each day.
pub fn promise(tier: &Tier, stored: Option<Terms>, now: i64) -> Vec<Datum> {
    let terms = Terms::configured(tier);
    let is_due = stored != Some(terms) || now.rem_euclid(DAY.whole()) < HOUR.whole();
    let mut data = Vec::new();
    for (name, second, value) in [
        (PROMISED_WAIT, Second::PromisedWait, terms.max_wait.0),
        (PROMISED_PERCENT, Second::PromisedPercent, terms.percentile),
    ] {
        data.push(Datum {
            fine: true,
            ..datum(
                tier,
                packed::NAME,
                packed::slot(now, second as usize),
                value,
            )
        });
        if is_due {
            data.push(datum(tier, name, now, value));
        }
    }
    data
}

/// The writes of cuts in one UTC day. They are kept in `State`, so that all processes share one limit on their cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct CutWrites {
    day: i64,
    /// A bit for each hour in which `ExpectedCuts` was written, and [`UNKNOWN_BIT`].
    bits: u32,
}

impl CutWrites {
    /// Adds today's writes that the metric `State` tells of.
    pub fn recall(&mut self, state: &Series, now: i64) {
        self.turn_to(now);
        for &(at, bits) in state {
            if at >= self.day && at == packed::slot(at, Second::CutWrites as usize) {
                self.bits |= bits as u32;
            }
        }
    }

    fn turn_to(&mut self, now: i64) {
        let day = start_of(DAY, now);
        if self.day != day {
            *self = Self { day, bits: 0 };
        }
    }

    /// Returns the data for a tick's cuts, and notes the writes. Cuts beyond the day's hours count as unknown. Only the
    /// day's first unknown jobs are written, so that point leaves the rest of the day unknown.
    pub fn data(&mut self, tier: &Tier, cuts: Cuts, opens_minute: bool, now: i64) -> Vec<Datum> {
        self.turn_to(now);
        let mut data = Vec::new();
        let mut unknown = cuts.jobs_at_unknown_risk;
        let expected = rounded_without_bias(cuts.expected, now);
        if expected > 0.0 && is_sane(expected) {
            let bits = self.bits | 1 << ((now - self.day) / HOUR.whole());
            if (bits & !UNKNOWN_BIT).count_ones() <= MOST_HOURS {
                self.bits = bits;
                data.push(datum(tier, EXPECTED_CUTS, now, expected));
            } else {
                unknown += expected;
            }
        }
        if unknown >= NO_JOB && is_sane(unknown) && self.bits & UNKNOWN_BIT == 0 {
            self.bits |= UNKNOWN_BIT;
            data.push(datum(tier, JOBS_AT_UNKNOWN_RISK, now, unknown));
        }
        if self.bits != 0 && opens_minute {
            let at = packed::slot(now, Second::CutWrites as usize);
            data.push(Datum {
                fine: true,
                ..datum(tier, packed::NAME, at, self.bits.into())
            });
        }
        data
    }
}

/// Rounds fewer than [`FEWEST_JOBS`] up so often that sums stay right. The time stands in for a random draw.
fn rounded_without_bias(jobs: f64, now: i64) -> f64 {
    const INVERSE_GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let draw = (now as f64 * INVERSE_GOLDEN_RATIO).fract();
    if jobs > draw * FEWEST_JOBS {
        jobs.max(FEWEST_JOBS)
    } else {
        0.0
    }
}

fn datum(tier: &Tier, name: &'static str, at: i64, value: f64) -> Datum {
    Datum {
        metric: metric(tier, name),
        at,
        value,
        fine: false,
    }
}

#[test]
fn cuts_are_written_in_few_hours_and_the_rest_is_unknown() {
    let config = crate::config::testing::service("max_wait: 60");
    let written = |expected: f64, name: &str| {
        let cuts = Cuts {
            expected,
            jobs_at_unknown_risk: 0.0,
        };
        let mut state = Series::new();
        let mut points = Series::new();
        for now in (0..2 * DAY.whole()).step_by(600) {
            // Each tick is that of a new process.
            let mut writes = CutWrites::default();
            writes.recall(&state, now);
            for datum in writes.data(&config.last_tier(), cuts, true, now) {
                if datum.metric.name == packed::NAME {
                    state.push((datum.at, datum.value));
                } else if datum.metric.name == name {
                    points.push((datum.at, datum.value));
                }
            }
        }
        points
    };
    assert_eq!(written(1.0, EXPECTED_CUTS).len(), 2 * 8 * 6);
    assert_eq!(
        written(1.0, JOBS_AT_UNKNOWN_RISK),
        [(8 * 3600, 1.0), (32 * 3600, 1.0)]
    );
    assert_eq!(written(0.002, JOBS_AT_UNKNOWN_RISK), []);
    let sum: f64 = written(0.002, EXPECTED_CUTS)
        .iter()
        .map(|&(_, jobs)| jobs)
        .sum();
    assert!((sum - 288.0 * 0.002).abs() < 0.3, "{sum}");
}
