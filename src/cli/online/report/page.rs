//! Writes the report as a self-contained HTML page.

use std::path::Path;

use anyhow::Context;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::Value;

use super::account::Account;
use super::chart;

/// Writes the page. `tables` is an object with the text that the template names, and each of `accounts` gets a chart.
pub fn write(path: &Path, mut tables: Value, accounts: &[&Account]) -> anyhow::Result<()> {
    let charts = Vec::from_iter(accounts.iter().copied().map(chart::draw));
    tables["charts"] = serde_json::to_value(charts)?;
    // The ending .html of the templates' names turns escaping on.
    let mut templates = Environment::new();
    templates.add_template("chart.html", include_str!("chart.svg"))?;
    let page =
        templates.render_named_str("page.html", include_str!("page.html"), Serde(&tables))?;
    std::fs::write(path, page)
        .with_context(|| format!("cannot write the report {}", path.display()))
}
