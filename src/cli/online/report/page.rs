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
    tables["charts"] = accounts.iter().copied().map(chart::draw).collect();
    // The name's ending turns escaping on.
    let page = Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        Serde(&tables),
    )?;
    std::fs::write(path, page)
        .with_context(|| format!("cannot write the report {}", path.display()))
}
