//! What commands print with: plain tables on standard output, progress on a terminal's standard error.

use std::time::Duration;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// The spaces between two columns of a table.
const COLUMN_GAP: u16 = 3;
/// Keeps a share such as 0.57, which a float holds as slightly less, from being rounded down.
const FLOAT_ERROR: f64 = 1e-9;
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// A command's result, both as text for a person and as JSON for a program.
pub struct Output {
    pub text: String,
    pub json: String,
    /// A sentence for the person, which is printed above the text, or on standard error beside the JSON.
    pub note: Option<String>,
    /// Why the command failed, where it has something to show nevertheless.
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

    /// Marks the command as failed, if there is a `failure`.
    pub fn failing_with(self, failure: Option<String>) -> Self {
        Self { failure, ..self }
    }
}

/// Lays rows out in columns without borders. A heading that begins with `>` aligns its column to the right.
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
        column.set_padding((0, COLUMN_GAP));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Writes a share as a percentage. It rounds down, so that a share just short of a promise never reads as keeping it.
pub fn percent(share: f64) -> String {
    let decimals = if (0.999..1.0).contains(&share) { 3 } else { 1 };
    let scale = 10_f64.powi(decimals);
    format!(
        "{:.*}%",
        decimals as usize,
        (share * 100.0 * scale + FLOAT_ERROR).floor() / scale
    )
}

/// Shows a bar of `steps`, or a spinner without them, until the result is dropped.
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
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}

/// Escapes control characters, so that text from an account or a worker cannot steer a terminal. JSON stays valid.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}
