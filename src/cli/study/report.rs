//! A study as one HTML page that needs no script and no network.

use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;

use super::results::Study;
use crate::sim::Bin;
use crate::units::Seconds;

/// Drawn in a box of 1,000 by 100, which the page stretches.
#[derive(Serialize)]
struct Chart {
    title: String,
    class: &'static str,
    /// From the top down.
    labels: [String; 3],
    area: String,
    /// The promise's distance from the top.
    limit: Option<f64>,
}

pub fn page(study: &Study) -> anyhow::Result<String> {
    let bins = &study.ours.score.timeline;
    let number = |value: f64| value.to_string();
    let wait_title = format!("Wait, at the promised percentile (p{})", study.percentile);
    let charts = [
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
    ];
    let (comparison, promises, remedies) = (study.comparison(), study.promises(), study.remedies());
    let kept = study
        .peers
        .iter()
        .filter(|peer| peer.run.score.promise_kept);
    let cheapest_peer = kept
        .map(|peer| (peer.run.score.task_hours, "the cheapest modelled peer"))
        .min_by(|a, b| a.0.total_cmp(&b.0));
    let rival = study
        .actual
        .as_ref()
        .map(|actual| (actual.task_hours, "what really ran"))
        .or(cheapest_peer);
    let saving = rival.filter(|&(hours, _)| hours > 0.0).map(|(hours, name)| {
        json!({ "percent": (100.0 * (1.0 - study.ours.score.task_hours / hours)).round() as i64, "against": name })
    });
    let context = json!({
        "title": study.title,
        "period": study.period(),
        "promise": study.promise(),
        "saving": saving,
        "charts": charts,
        "times": ([0.0, 0.25, 0.5, 0.75, 1.0].map(|share| study.time_label(share))),
        "most_hours": comparison.iter().chain(&promises).chain(&remedies).map(|row| row.task_hours).fold(1e-9, f64::max),
        "comparison": comparison,
        "promises": promises,
        "remedies": remedies,
        "assumptions": ([&study.each_queue[..], &study.assumptions].concat()),
    });
    // The name's ending turns escaping on.
    Ok(Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        Serde(&context),
    )?)
}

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
            .chain(limit.map(|limit| limit * 1.25))
            .fold(1.0, f64::max),
    );
    let depth = |value: f64| 100.0 * (1.0 - value / top);
    let steps = bins.iter().enumerate().map(|(index, bin)| {
        format!(
            "V{:.1}H{:.1}",
            depth(value(bin)),
            (index + 1) as f64 * 1000.0 / bins.len() as f64
        )
    });
    let area = format!("M0 100{}V100Z", steps.collect::<String>());
    Chart {
        title,
        class,
        labels: [label(top), label(top / 2.0), "0".into()],
        area,
        limit: limit.map(depth),
    }
}

/// The next number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|step| (step * unit).round())
        .find(|&top| top >= value)
        .unwrap_or(10.0 * unit)
}
