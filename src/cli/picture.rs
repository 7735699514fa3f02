//! The README's comparison of scalers on the generated day. `UPDATE=1 cargo test generated` draws its picture anew, and
//! the same test holds the README's table to what the simulator gives.

use super::output::percent;
use crate::config::testing::service;
use crate::manual;
use crate::sim::peers::Peer;
use crate::sim::tests::{played, scenario, workers};
use crate::sim::{Bin, Score, Shield, Workers, generated_day};
use crate::units::{MINUTE, Seconds};

const SERVICE_TIME: f64 = 10.0;
const PROMISED_PERCENT: f64 = 95.0;

// The picture has a row for each scaler. These are its measures, in pixels.
const WIDTH: f64 = 860.0;
const HEADER_HEIGHT: f64 = 110.0;
const FOOTER_HEIGHT: f64 = 30.0;
const ROW_GAP: f64 = 32.0;
const HEIGHT_OF_A_TASK: f64 = 0.6;
/// The tasks between two lines of the grid.
const TASKS_A_LINE: u32 = 50;
const DAY: Axis = Axis {
    left: 48.0,
    width: 400.0,
    least: 0.0,
    most: 24.0,
};
const TASK_HOURS: Axis = Axis {
    left: 484.0,
    width: 130.0,
    least: 0.0,
    most: 1200.0,
};
const ON_TIME: Axis = Axis {
    left: 644.0,
    width: 120.0,
    least: 94.0,
    most: 100.0,
};
const CUT_OFF_CENTRE: f64 = 822.0;

// Each colour stands out from the light background and from the dark one.
const HEADROOM_COLOUR: &str = "#3b82e0";
const PEER_COLOUR: &str = "#d98a1f";
const GRID_COLOUR: &str = "#8794a3";
const DARK_STYLE: &str =
    "@media(prefers-color-scheme:dark){.paper{fill:#0d1117}text{fill:#e6edf3}.ink{stroke:#e6edf3}}";

/// A horizontal scale.
struct Axis {
    left: f64,
    width: f64,
    least: f64,
    most: f64,
}

impl Axis {
    fn x(&self, value: f64) -> f64 {
        assert!(
            (self.least..=self.most).contains(&value),
            "{value} is off its axis"
        );
        self.left + self.width * (value - self.least) / (self.most - self.least)
    }

    /// Draws a faint line through all rows for each value, and labels it below them.
    fn draw(&self, values: &[f64], unit: &str, bottom: f64) -> String {
        let tick = |&value: &f64| {
            let x = self.x(value);
            let label = text(x, bottom + 17.0, "middle", &format!("{value}{unit}"));
            grid_line(&format!("M{x:.0} {HEADER_HEIGHT}V{bottom}")) + &label
        };
        values.iter().map(tick).collect()
    }
}

/// One scaler's run through the day.
struct Run {
    name: &'static str,
    colour: &'static str,
    score: Score,
}

impl Run {
    /// Returns the tasks at the top of the run's chart, which is the first line of the grid above its peak.
    fn top_of_scale(&self) -> u32 {
        let tasks = self.score.timeline.iter().map(|bin| bin.tasks);
        (tasks.fold(0.0, f64::max).ceil() as u32).next_multiple_of(TASKS_A_LINE)
    }

    fn chart_height(&self) -> f64 {
        HEIGHT_OF_A_TASK * f64::from(self.top_of_scale())
    }
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
}

fn bold(svg: &str) -> String {
    format!(r#"<g font-weight="bold">{svg}</g>"#)
}

fn grid_line(path: &str) -> String {
    format!(r#"<path d="{path}" stroke="{GRID_COLOUR}" stroke-opacity="0.35"/>"#)
}

fn ink_line(path: &str, dashes: &str) -> String {
    format!(
        r##"<path class="ink" d="{path}" fill="none" stroke="#1c2530" stroke-dasharray="{dashes}"/>"##
    )
}

fn bar(x: f64, y: f64, width: f64, colour: &str) -> String {
    format!(r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.0}" height="14" fill="{colour}"/>"#)
}

/// Writes a whole number below a million as the README does, with a comma after the thousands.
fn with_comma(value: f64) -> String {
    let whole = value.round() as u32;
    match whole / 1000 {
        0 => whole.to_string(),
        thousands => format!("{thousands},{:03}", whole % 1000),
    }
}

/// Draws the title, the legend and the columns' headings.
fn header() -> String {
    let title = "One simulated day, with a promise that 95% of messages start within a minute";
    let headings = [
        text(DAY.left, 78.0, "start", "Tasks through the day"),
        text(TASK_HOURS.left, 78.0, "start", "Task-hours"),
        text(ON_TIME.left, 78.0, "start", "Messages on time"),
        text(CUT_OFF_CENTRE, 78.0, "middle", "Jobs"),
        text(CUT_OFF_CENTRE, 92.0, "middle", "cut off"),
    ];
    [
        bold(&text(DAY.left, 24.0, "start", title)),
        bar(48.0, 37.0, 14.0, HEADROOM_COLOUR),
        text(68.0, 48.0, "start", "headroom"),
        bar(148.0, 37.0, 14.0, PEER_COLOUR),
        text(168.0, 48.0, "start", "a model, tuned with hindsight"),
        ink_line("M378 44h22", "none"),
        text(406.0, 48.0, "start", "tasks that the work alone would fill"),
        ink_line("M654 44h22", "4 3"),
        text(682.0, 48.0, "start", "the promise"),
        bold(&headings.concat()),
    ]
    .concat()
}

/// Draws a run's tasks through the day, and over them the work that arrived.
fn day_chart(run: &Run, bottom: f64) -> String {
    let bins = &run.score.timeline;
    let y = |tasks: f64| bottom - HEIGHT_OF_A_TASK * tasks;
    let outline = |tasks: fn(&Bin) -> f64| {
        let step = |(bin, count): (&Bin, u32)| {
            let hour = DAY.most * f64::from(count) / bins.len() as f64;
            format!("V{:.1}H{:.1}", y(tasks(bin)), DAY.x(hour))
        };
        let steps: String = bins.iter().zip(1..).map(step).collect();
        format!("M{} {bottom}{steps}", DAY.left)
    };
    let level = |tasks: f64| {
        let line = format!("M{} {:.0}h{}", DAY.left, y(tasks), DAY.width);
        grid_line(&line) + &text(DAY.left - 6.0, y(tasks) + 4.0, "end", &tasks.to_string())
    };
    let levels = (0..=run.top_of_scale()).step_by(TASKS_A_LINE as usize);
    let tasks = outline(|bin| bin.tasks);
    let work = outline(|bin| bin.arrivals_a_minute * SERVICE_TIME / MINUTE.0);
    [
        levels.map(f64::from).map(level).collect(),
        format!(r#"<path d="{tasks}V{bottom}Z" fill="{}"/>"#, run.colour),
        ink_line(&work, "none"),
    ]
    .concat()
}

/// Draws a run's name, its day and its three totals.
fn row(run: &Run, top: f64) -> String {
    let score = &run.score;
    let middle = top + run.chart_height() / 2.0;
    let bar_width = TASK_HOURS.x(score.task_hours) - TASK_HOURS.left;
    let task_hours = with_comma(score.task_hours);
    let dot = ON_TIME.x(100.0 * score.on_time);
    let cut_off = score.interrupted.to_string();
    [
        day_chart(run, top + run.chart_height()),
        bold(&text(DAY.left + 4.0, top - 6.0, "start", run.name)),
        bar(TASK_HOURS.left, middle, bar_width, run.colour),
        text(TASK_HOURS.left + 4.0, middle - 6.0, "start", &task_hours),
        format!(
            r#"<circle cx="{dot:.0}" cy="{:.0}" r="6" fill="{}"/>"#,
            middle + 7.0,
            run.colour
        ),
        text(dot + 4.0, middle - 6.0, "middle", &percent(score.on_time)),
        text(CUT_OFF_CENTRE, middle + 11.0, "middle", &cut_off),
    ]
    .concat()
}

/// Draws the runs one below the other, all on the same scales.
fn picture(runs: &[&Run]) -> String {
    let mut rows = Vec::new();
    let mut top = HEADER_HEIGHT;
    for run in runs {
        rows.push(row(run, top));
        top += run.chart_height() + ROW_GAP;
    }
    let bottom = top - ROW_GAP;
    let height = bottom + FOOTER_HEIGHT;
    let promise = ON_TIME.x(PROMISED_PERCENT);
    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1c2530">"##
        ),
        format!("<style>{DARK_STYLE}</style>"),
        format!(r##"<rect class="paper" width="{WIDTH}" height="{height}" fill="#fff"/>"##),
        header(),
        DAY.draw(&[0.0, 6.0, 12.0, 18.0, 24.0], ":00", bottom),
        TASK_HOURS.draw(&[0.0, 600.0, 1200.0], "", bottom),
        ON_TIME.draw(&[PROMISED_PERCENT, 100.0], "%", bottom),
        ink_line(&format!("M{promise:.0} {HEADER_HEIGHT}V{bottom}"), "4 3"),
    ];
    parts.extend(rows);
    parts.join("\n") + "\n</svg>\n"
}

/// Returns a run's row of the README's table.
fn table_row(run: &Run) -> String {
    format!(
        "| {} | {} | {} | {} |\n",
        run.name,
        percent(run.score.on_time),
        run.score.interrupted,
        with_comma(run.score.task_hours)
    )
}

#[test]
fn the_generated_picture_and_the_readmes_table_are_of_todays_scaler() {
    let config = service("concurrency: 1, max_tasks: 5000");
    let queues = played(generated_day(1), &config);
    let plain_workers = Workers {
        variation: Some(1.2),
        clump: 5,
        ..workers(SERVICE_TIME)
    };
    let run_headroom = |name, workers| Run {
        name,
        colour: HEADROOM_COLOUR,
        score: scenario(&queues, &config, workers).run(drop),
    };
    let run_peer = |name, peer: Peer| {
        let (_, score) = peer.tune(&scenario(&queues, &config, plain_workers), || {});
        Run {
            name,
            colour: PEER_COLOUR,
            score,
        }
    };
    let shielded_workers = Workers {
        shield: Shield::Agent,
        ..plain_workers
    };
    let slowly_stopped_workers = Workers {
        stop_timeout: Seconds(120.0),
        ..plain_workers
    };
    let alone = run_headroom("headroom", plain_workers);
    let with_agent = run_headroom("headroom, with its agent", shielded_workers);
    let with_timeout = run_headroom(
        "headroom, with a stop timeout of 2 minutes",
        slowly_stopped_workers,
    );
    let tracking = run_peer("Target tracking", Peer::TargetTracking);
    let keda = run_peer("KEDA", Peer::Keda);
    let fixed = run_peer("Fixed count", Peer::Fixed);

    manual::assert_generated(
        "docs/day.svg",
        &picture(&[&tracking, &keda, &alone, &with_agent]),
    );
    let runs = [&fixed, &tracking, &keda, &alone, &with_timeout, &with_agent];
    let table = runs.map(table_row).concat();
    assert!(
        include_str!("../../README.md").contains(&table),
        "the README's table should be:\n{table}"
    );
}
