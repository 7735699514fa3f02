//! The README's picture of a day. `UPDATE=1 cargo test generated` draws it anew.

use super::day::generated_day;
use super::score::Bin;
use super::tests::{played, scenario, workers};
use super::workers::{Shield, Workers};
use crate::config::testing::service;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 70.0;

/// Returns the SVG of the panel in a row, with a dashed line at `limit`. Its scale ends at a multiple of ten.
fn panel(row: u8, title: &str, colour: &str, values: &[f64], limit: Option<f64>) -> String {
    let top = (values.iter().copied().chain(limit).fold(1.0, f64::max) / 10.0).ceil() * 10.0;
    let height = |value: f64| HEIGHT * (1.0 - value / top);
    let step = WIDTH / values.len() as f64;
    let steps = values
        .iter()
        .zip(1..)
        .map(|(&value, index)| format!("V{:.0}H{:.1}", height(value), f64::from(index) * step));
    let line = limit.map(|limit| {
        format!(
            r##"<path d="M0 {:.0}H{WIDTH}" stroke="#b93223" stroke-dasharray="6 4"/>"##,
            height(limit)
        )
    });
    format!(
        r#"<g transform="translate(40 {})"><text y="-6">{title}</text><text x="-6" y="9" text-anchor="end">{top}</text><path d="M0 {HEIGHT}{}V{HEIGHT}Z" fill="{colour}"/>{}</g>
"#,
        26 + 100 * u32::from(row),
        steps.collect::<String>(),
        line.unwrap_or_default()
    )
}

#[test]
fn the_generated_picture_is_of_todays_scaler() {
    let config = service("concurrency: 1, max_tasks: 1000");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/day.svg");
    let workers = Workers {
        variation: Some(1.2),
        clump: 5,
        shield: Shield::Agent,
        ..workers(10.0)
    };
    let day = scenario(&played(generated_day(1), &config), &config, workers)
        .run(drop)
        .timeline;
    let series = |value: fn(&Bin) -> f64| Vec::from_iter(day.iter().map(value));
    let hour = |hour: u8| {
        format!(
            r#"<text x="{}" y="312" text-anchor="middle">{hour:02}:00</text>"#,
            40.0 + WIDTH * f64::from(hour) / 24.0
        )
    };
    let picture = [
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 320" font-family="sans-serif" font-size="12" fill="#1c2530"><rect width="780" height="320" fill="#fff"/>"##.into(),
        panel(0, "Messages a minute", "#8794a3", &series(|bin| bin.arrivals_a_minute), None),
        panel(1, "Tasks", "#1f6fd0", &series(|bin| bin.tasks), None),
        panel(2, "Seconds that 95% of the messages wait at most, against the promise", "#d9932a", &series(|bin| bin.wait), Some(60.0)),
        [0, 6, 12, 18, 24].map(hour).concat(),
        "</svg>\n".into(),
    ]
    .concat();
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &picture).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == picture,
        "run UPDATE=1 cargo test generated"
    );
}
