//! Writes a study as one HTML page that needs no script and no network.

use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use super::results::Study;
use crate::sim::Bin;
use crate::units::Seconds;

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
/// An axis reaches at least this multiple of the promise, so that the promise's line stays clear of the top.
const ROOM_ABOVE_LIMIT: f64 = 1.25;

/// One chart of the page, drawn in a box of `WIDTH` by `HEIGHT`, which the page stretches.
#[derive(Serialize)]
struct Chart {
    title: String,
    /// The CSS class that colours the chart.
    class: &'static str,
    /// The labels of the axis, from the top down.
    labels: [String; 3],
    /// The SVG path of the area under the values.
    area: String,
    /// The promise's distance from the top.
    limit: Option<f64>,
}

pub fn page(study: &Study) -> anyhow::Result<String> {
    let comparison = study.comparison();
    let promises = study.promises();
    let remedies = study.remedies();
    let context = json!({
        "title": study.title,
        "period": study.period(),
        "promise": study.promise(),
        "saving": saving(study),
        "charts": charts(study),
        "times": ([0.0, 0.25, 0.5, 0.75, 1.0].map(|share| study.time_label(share))),
        "most_hours": comparison.iter().chain(&promises).chain(&remedies).map(|row| row.task_hours).fold(1e-9, f64::max),
        "comparison": comparison,
        "promises": promises,
        "remedies": remedies,
        "assumptions": ([&study.queue_results[..], &study.assumptions].concat()),
    });
    // The name's ending turns escaping on.
    Ok(Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        Serde(&context),
    )?)
}

/// Returns the percentage of task-hours that headroom saves against what really ran, or else against the cheapest
/// peer that kept the promise.
fn saving(study: &Study) -> Option<Value> {
    let (hours, against) = match &study.actual {
        Some(actual) => (actual.task_hours, "what really ran"),
        None => {
            let scores = study.peers.iter().map(|peer| &peer.run.score);
            let hours = scores
                .filter(|score| score.promise_kept)
                .map(|score| score.task_hours);
            (hours.min_by(f64::total_cmp)?, "the cheapest modelled peer")
        }
    };
    if hours <= 0.0 {
        return None;
    }
    let percent = 100.0 * (1.0 - study.headroom.score.task_hours / hours);
    Some(json!({ "percent": percent.round() as i64, "against": against }))
}

fn charts(study: &Study) -> [Chart; 3] {
    let bins = &study.headroom.score.timeline;
    let number = |value: f64| value.to_string();
    let wait_title = format!("Wait, at the promised percentile (p{})", study.percentile);
    [
        chart(
            "Messages arriving a minute".into(),
            "arrivals",
            bins,
            |bin| bin.arrivals_a_minute,
            None,
            number,
        ),
        chart(
            "Tasks that headroom runs".into(),
            "tasks",
            bins,
            |bin| bin.tasks,
            None,
            number,
        ),
        chart(
            wait_title,
            "wait",
            bins,
            |bin| bin.wait,
            Some(study.max_wait.0),
            |seconds| Seconds(seconds).to_string(),
        ),
    ]
}

/// Draws one value of each bin as steps. `label` writes a value for the axis.
fn chart(
    title: String,
    class: &'static str,
    bins: &[Bin],
    value: fn(&Bin) -> f64,
    limit: Option<f64>,
    label: fn(f64) -> String,
) -> Chart {
    let top = round_up(
        bins.iter()
            .map(value)
            .chain(limit.map(|limit| limit * ROOM_ABOVE_LIMIT))
            .fold(1.0, f64::max),
    );
    let depth = |value: f64| HEIGHT * (1.0 - value / top);
    let steps = bins.iter().enumerate().map(|(index, bin)| {
        format!(
            "V{:.1}H{:.1}",
            depth(value(bin)),
            (index + 1) as f64 * WIDTH / bins.len() as f64
        )
    });
    let area = format!("M0 {HEIGHT}{}V{HEIGHT}Z", steps.collect::<String>());
    Chart {
        title,
        class,
        labels: [label(top), label(top / 2.0), "0".into()],
        area,
        limit: limit.map(depth),
    }
}

/// Rounds up to the next round number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|step| (step * unit).round())
        .find(|&top| top >= value)
        .unwrap_or(10.0 * unit)
}
