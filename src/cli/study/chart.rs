//! Arrivals, tasks and wait over time, in block characters.

use super::results::Study;
use crate::sim::Bin;
use crate::units::Seconds;

const COLUMNS: usize = 68;
const ROWS: usize = 5;
const GUTTER: usize = 9;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn draw(study: &Study) -> String {
    let bins = &study.ours.score.timeline;
    let columns = |value: fn(&Bin) -> f64| -> Vec<f64> {
        let column = |index: usize| {
            let first = index * bins.len() / COLUMNS;
            bins[first..((index + 1) * bins.len() / COLUMNS).max(first + 1)]
                .iter()
                .map(value)
                .fold(0.0, f64::max)
        };
        (0..COLUMNS).map(column).collect()
    };
    let whole = |value: f64| format!("{value:.0}");
    let wait_title = format!(
        "p{} wait, at its worst in each column (┈ is the promise)",
        study.percentile
    );
    let (first, middle, last) = (
        study.time_label(0.0),
        study.time_label(0.5),
        study.time_label(1.0),
    );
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

fn panel(title: &str, values: &[f64], line: Option<f64>, label: impl Fn(f64) -> String) -> String {
    let top = values.iter().copied().chain(line).fold(1.0, f64::max);
    let line_row = line.map(|line| ((line / top * ROWS as f64).ceil() as usize).saturating_sub(1));
    let mut text = format!("{:GUTTER$}  {title}\n", "");
    for row in (0..ROWS).rev() {
        let cell = |value: &f64| match (value / top * (ROWS * 8) as f64).ceil() as usize {
            eighths if eighths <= row * 8 && line_row == Some(row) => '┈',
            eighths => BLOCKS[eighths.saturating_sub(row * 8).min(8)],
        };
        let mark = if row == ROWS - 1 {
            Some(top)
        } else {
            line.filter(|_| line_row == Some(row))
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
