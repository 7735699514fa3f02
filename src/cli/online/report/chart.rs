//! Lays out a service's chart for the report's page: its tasks above its waits, on one axis of time.
//!
//! Positions are in the units of `chart.svg`, which draws what is laid out here.

use jiff::Timestamp;
use serde::Serialize;

use super::account::Account;
use super::timeline::Timeline;
use crate::units::Seconds;

const LEFT: f64 = 70.0;
const RIGHT: f64 = 930.0;
const TASKS_PANEL: Panel = Panel {
    top: 36.0,
    bottom: 186.0,
};
const WAITS_PANEL: Panel = Panel {
    top: 210.0,
    bottom: 320.0,
};

/// The top of the axis of waits, as a multiple of the promised wait. Longer waits are cut off there.
const HIGHEST_WAIT: f64 = 2.0;
const MOST_TASK_TICKS: f64 = 5.0;
const MOST_TIME_TICKS: i64 = 8;
/// The minutes that may lie between two ticks of the axis of time.
const TIME_STEPS: [i64; 14] = [
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    180,
    360,
    720,
    1440,
    4 * 1440,
    14 * 1440,
];

#[derive(Serialize)]
pub struct Chart {
    service: String,
    /// Sentences on what the picture cannot show.
    caption: String,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    time_ticks: Vec<Tick>,
    /// The SVG path of the stretches without a reading of the waits. It is empty if there are none.
    unseen: String,
    tasks: TasksPanel,
    /// It is `None` if no waits were stored.
    waits: Option<WaitsPanel>,
}

#[derive(Serialize)]
struct TasksPanel {
    middle: f64,
    ticks: Vec<Tick>,
    /// The SVG paths of all tasks, and of the part of them that was working.
    all: String,
    working: String,
}

#[derive(Serialize)]
struct WaitsPanel {
    middle: f64,
    ticks: Vec<Tick>,
    /// The SVG paths of the steps whose longest wait was within the promise, and of the others.
    within: String,
    beyond: String,
    promise: f64,
}

/// A label at a position along an axis.
#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

/// The vertical extent of a plot.
#[derive(Clone, Copy)]
struct Panel {
    top: f64,
    bottom: f64,
}

impl Panel {
    /// Returns the position that lies at `share` of the panel's height.
    fn y(self, share: f64) -> f64 {
        (self.bottom - share.clamp(0.0, 1.0) * (self.bottom - self.top)).round()
    }

    /// Returns the SVG path of an area with a step for each share of the panel's height.
    fn area(self, shares: impl ExactSizeIterator<Item = f64>) -> String {
        let steps = shares.len() as f64;
        let mut path = format!("M{LEFT} {}", self.bottom);
        for (index, share) in shares.enumerate() {
            path += &format!("V{}H{:.1}", self.y(share), x((index + 1) as f64 / steps));
        }
        format!("{path}V{}Z", self.bottom)
    }
}

/// Returns the position that lies at `share` of the period.
fn x(share: f64) -> f64 {
    LEFT + share * (RIGHT - LEFT)
}

pub fn draw(account: &Account) -> Chart {
    let period = &account.period;
    let waits = &period.timeline.waits;
    let lowest_panel = if waits.is_empty() {
        TASKS_PANEL
    } else {
        WAITS_PANEL
    };
    let both = Panel {
        top: TASKS_PANEL.top,
        bottom: lowest_panel.bottom,
    };
    let mut unseen = String::new();
    if waits.contains(&None) {
        unseen = both.area(waits.iter().map(|wait| f64::from(wait.is_none())));
    }
    Chart {
        service: account.service.clone(),
        caption: caption(waits, period.unseen_hours),
        left: LEFT,
        right: RIGHT,
        top: both.top,
        bottom: both.bottom,
        time_ticks: time_ticks(period.start.as_second(), (period.hours * 3600.0) as i64),
        unseen,
        tasks: tasks_panel(&period.timeline),
        waits: waits_panel(waits),
    }
}

fn caption(waits: &[Option<f64>], unseen_hours: f64) -> String {
    let mut caption = match waits.iter().flatten().copied().reduce(f64::max) {
        Some(longest) => format!(
            "The longest wait was {:.0}% of the promised wait.",
            100.0 * longest
        ),
        None => {
            "No waits were stored for this service. They need the wait policy and metrics: full."
                .into()
        }
    };
    if unseen_hours > 0.0 {
        let unseen = Seconds((unseen_hours * 3600.0).round());
        caption += &format!(" The scaler did not see the queue for {unseen} in all.");
    }
    caption
}

fn tasks_panel(timeline: &Timeline) -> TasksPanel {
    let most = timeline.tasks.iter().copied().fold(1.0, f64::max);
    let step = round_step(most / MOST_TASK_TICKS);
    let steps = (most / step).ceil();
    let area = |values: &[f64]| TASKS_PANEL.area(values.iter().map(|tasks| tasks / (steps * step)));
    let ticks = (0..=steps as u32).map(f64::from).map(|index| Tick {
        at: TASKS_PANEL.y(index / steps),
        label: (index * step).to_string(),
    });
    TasksPanel {
        middle: TASKS_PANEL.y(0.5),
        ticks: ticks.collect(),
        all: area(&timeline.tasks),
        working: area(&timeline.work),
    }
}

/// Returns the smallest of 1, 2, 5, 10, 20, 50 and so on that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.max(1.0).log10().floor());
    let mut steps = [power, 2.0 * power, 5.0 * power].into_iter();
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

fn waits_panel(waits: &[Option<f64>]) -> Option<WaitsPanel> {
    if waits.is_empty() {
        return None;
    }
    let area = |is_drawn: fn(&f64) -> bool| {
        WAITS_PANEL.area(
            waits
                .iter()
                .map(|wait| wait.filter(is_drawn).unwrap_or(0.0) / HIGHEST_WAIT),
        )
    };
    let tick = |wait: f64, sign: &str| Tick {
        at: WAITS_PANEL.y(wait / HIGHEST_WAIT),
        label: format!("{sign}{}%", 100.0 * wait),
    };
    Some(WaitsPanel {
        middle: WAITS_PANEL.y(0.5),
        ticks: vec![tick(0.0, ""), tick(1.0, ""), tick(HIGHEST_WAIT, "≥")],
        within: area(|&wait| wait <= 1.0),
        beyond: area(|&wait| wait > 1.0),
        promise: WAITS_PANEL.y(1.0 / HIGHEST_WAIT),
    })
}

/// Returns ticks at round times in UTC, for the `seconds` from the Unix time `start`.
fn time_ticks(start: i64, seconds: i64) -> Vec<Tick> {
    let mut steps = TIME_STEPS.into_iter().map(|minutes| minutes * 60);
    let Some(step) = steps.find(|step| step * MOST_TIME_TICKS >= seconds) else {
        return Vec::new();
    };
    let format = if step < 86_400 {
        "%b %d %H:%M"
    } else {
        "%b %d"
    };
    let first = (start + step - 1) / step * step;
    let times = (first..start + seconds).step_by(step as usize);
    let ticks = times.filter_map(|time| {
        Some(Tick {
            at: x((time - start) as f64 / seconds as f64).round(),
            label: Timestamp::from_second(time)
                .ok()?
                .strftime(format)
                .to_string(),
        })
    });
    ticks.collect()
}

#[test]
fn every_period_that_a_report_can_cover_has_a_few_ticks_within_the_plot() {
    for hours in [1, 5, 24, 7 * 24, 9 * 24, 30 * 24, 33 * 24, 93 * 24] {
        let ticks = time_ticks(1_798_000_123, hours * 3600);
        assert!((2..=8).contains(&ticks.len()), "{hours}");
        assert!(ticks.iter().all(|tick| (LEFT..=RIGHT).contains(&tick.at)));
    }
}

#[test]
fn the_axis_of_tasks_has_round_whole_numbers() {
    assert_eq!(
        [0.2, 1.0, 1.4, 6.0, 34.0, 1000.0].map(round_step),
        [1.0, 1.0, 2.0, 10.0, 50.0, 1000.0]
    );
}
