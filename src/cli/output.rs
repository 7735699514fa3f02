//! What commands print with: plain tables on standard output, progress on a terminal's standard error.

use std::time::Duration;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub struct Output {
    pub text: String,
    pub json: String,
    /// A sentence for the person: above the text, or beside the JSON on standard error.
    pub note: Option<String>,
    /// Set when there is something to show, and yet the command failed.
    pub failure: Option<String>,
}

impl Output {
    pub fn new(text: String, json: impl Serialize) -> anyhow::Result<Self> {
        Ok(Self {
            text,
            json: serde_json::to_string_pretty(&json)?,
            note: None,
            failure: None,
        })
    }

    pub fn failing_with(self, failure: Option<String>) -> Self {
        Self { failure, ..self }
    }
}

/// A heading that begins with `>` aligns its column to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    table
        .set_header(
            headings
                .iter()
                .map(|heading| heading.trim_start_matches('>')),
        )
        .add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 3));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Rounded down, so that a share just short of a promise never reads as keeping it.
pub fn percent(share: f64) -> String {
    let decimals = if (0.999..1.0).contains(&share) { 3 } else { 1 };
    let scale = 10_f64.powi(decimals);
    format!(
        "{:.*}%",
        decimals as usize,
        (share * 100.0 * scale + 1e-9).floor() / scale
    )
}

/// Shows until it is dropped.
pub fn progress(message: &'static str, steps: Option<u64>) -> ProgressBar {
    let template = if steps.is_some() {
        "{msg} {bar:30} {pos}/{len}"
    } else {
        "{msg} {spinner}"
    };
    let bar = steps
        .map_or_else(ProgressBar::new_spinner, ProgressBar::new)
        .with_finish(ProgressFinish::AndClear);
    let bar = bar
        .with_message(message)
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
