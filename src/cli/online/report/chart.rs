//! Draws a service's chart for the report's page.

use serde_json::json;

use super::account::{Account, Timeline};

/// Drawn in boxes of 1,000 by 100, which the page stretches. The promise is halfway up that of the waits.
pub fn draw(
    Account {
        service, period, ..
    }: &Account,
) -> serde_json::Value {
    let Timeline { work, tasks, waits } = &period.timeline;
    let top = tasks.iter().copied().fold(1.0, f64::max).ceil();
    let area = |values: &[f64], top: f64| {
        let step = |(value, index): (&f64, i32)| {
            format!(
                "V{:.1}H{:.1}",
                100.0 * (1.0 - value / top).max(0.0),
                f64::from(index) * 1000.0 / values.len() as f64
            )
        };
        format!(
            "M0 100{}V100Z",
            values.iter().zip(1..).map(step).collect::<String>()
        )
    };
    let unseen = Vec::from_iter(waits.iter().map(|wait| f64::from(wait.is_none())));
    let waits = Vec::from_iter(waits.iter().map(|wait| wait.unwrap_or(0.0)));
    json!({
        "service": service, "top": top as u32, "start": period.start.strftime("%b %d %H:%M").to_string(),
        "work": area(work, top), "tasks": area(tasks, top),
        "waits": (!waits.is_empty()).then(|| area(&waits, 2.0)), "unseen": area(&unseen, 1.0),
    })
}
