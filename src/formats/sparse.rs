//! The metrics that only the report reads: the promise, and the cuts. This is a stored format.
//!
//! CloudWatch bills a metric by the hours in which it is written, so these are written seldom.

use super::packed::{self, Second};
use super::state::{is_sane, metric};
use crate::config::Tier;
use crate::control::Cuts;
use crate::metrics::Datum;
use crate::series::Series;
use crate::units::{DAY, HOUR, Seconds};

pub const PROMISED_WAIT: &str = "PromisedWait";
pub const PROMISED_PERCENT: &str = "PromisedPercent";
pub const EXPECTED_CUTS: &str = "ExpectedCuts";
pub const JOBS_AT_UNKNOWN_RISK: &str = "JobsAtUnknownRisk";

/// Less than this much of a job is not written. The chance of a cut is never quite zero, and would be billed every hour.
const FEWEST_JOBS: f64 = 0.001;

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

/// Returns the data for a tick's cuts, which is empty if there were none.
pub fn cuts(tier: &Tier, cuts: Cuts, now: i64) -> Vec<Datum> {
    let values = [
        (EXPECTED_CUTS, cuts.expected),
        (JOBS_AT_UNKNOWN_RISK, cuts.jobs_at_unknown_risk),
    ];
    values
        .into_iter()
        .filter(|&(_, jobs)| jobs >= FEWEST_JOBS && is_sane(jobs))
        .map(|(name, jobs)| datum(tier, name, now, jobs))
        .collect()
}

fn datum(tier: &Tier, name: &'static str, at: i64, value: f64) -> Datum {
    Datum {
        metric: metric(tier, name),
        at,
        value,
        fine: false,
    }
}
