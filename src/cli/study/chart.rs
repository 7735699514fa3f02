//! Draws arrivals, tasks and wait over time, in block characters.

use super::results::Study;
use crate::sim::Bin;
use crate::units::Seconds;

const COLUMNS: usize = 68;
const ROWS: usize = 5;
/// The width of the labels to the left of a panel.
const GUTTER: usize = 9;
/// A cell for each number of eighths that it is filled to.
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const EIGHTHS: usize = BLOCKS.len() - 1;

pub fn draw(study: &Study) -> String {
    let bins = &study.headroom.score.timeline;
    let columns = |value| column_peaks(bins, value);
    let whole = |value: f64| format!("{value:.0}");
    let wait_title = format!(
        "p{} wait, at its worst in each column (┈ is the promise)",
        study.percentile
    );
    let [first, middle, last] = [0.0, 0.5, 1.0].map(|share| study.time_label(share));
    [
        panel(
            "arrivals a minute",
            &columns(|bin| bin.arrivals_a_minute),
            None,
            whole,
        ),
        panel("tasks", &columns(|bin| bin.tasks), None, whole),
        panel(
            &wait_title,
            &columns(|bin| bin.wait),
            Some(study.max_wait.0),
            |seconds| Seconds(seconds).to_string(),
        ),
        format!("{:GUTTER$}  {first:<22}{middle:^24}{last:>22}\n", ""),
    ]
    .concat()
}

/// Divides the bins among the chart's columns, and returns the highest value in each column.
fn column_peaks(bins: &[Bin], value: fn(&Bin) -> f64) -> Vec<f64> {
    let peak = |column: usize| {
        let start = column * bins.len() / COLUMNS;
        let end = ((column + 1) * bins.len() / COLUMNS).max(start + 1);
        bins[start..end].iter().map(value).fold(0.0, f64::max)
    };
    (0..COLUMNS).map(peak).collect()
}

/// Draws one bar for each value, and a dotted line at the height of `limit`. `label` writes a value for the axis.
fn panel(title: &str, values: &[f64], limit: Option<f64>, label: impl Fn(f64) -> String) -> String {
    let top = values.iter().copied().chain(limit).fold(1.0, f64::max);
    let limit_row =
        limit.map(|limit| ((limit / top * ROWS as f64).ceil() as usize).saturating_sub(1));
    let mut text = format!("{:GUTTER$}  {title}\n", "");
    for row in (0..ROWS).rev() {
        let cell = |value: &f64| match (value / top * (ROWS * EIGHTHS) as f64).ceil() as usize {
            eighths if eighths <= row * EIGHTHS && limit_row == Some(row) => '┈',
            eighths => BLOCKS[eighths.saturating_sub(row * EIGHTHS).min(EIGHTHS)],
        };
        let mark = if row == ROWS - 1 {
            Some(top)
        } else if limit_row == Some(row) {
            limit
        } else {
            None
        };
        let cells: String = values.iter().map(cell).collect();
        text += &format!(
            "{:>GUTTER$} │{}\n",
            mark.map(&label).unwrap_or_default(),
            cells.trim_end()
        );
    }
    text
}
