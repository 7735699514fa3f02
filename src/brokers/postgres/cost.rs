//! Finds out whether a figure can be had without reading a large table from end to end.

use std::time::Duration;

use super::presets::Query;
use super::runner::{Runner, SHORT_TRY};
use super::session::Statement;
use crate::failure::Answer;

/// A table of this many pages, which is 16 MB, takes milliseconds to scan.
const SMALL_TABLE_PAGES: f64 = 2000.0;
const PLANNING_TIME: Duration = SHORT_TRY.saturating_mul(4);

/// How the server would answer a query.
#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    ByIndex,
    SmallScan,
    TooHigh,
}

/// Returns the cost of a query for a queue. It goes by the shape of the plan, since the planner's own estimates rest
/// on statistics that a busy queue outdates.
pub async fn estimate(runner: &Runner<'_>, query: &Query, queue: &str) -> Answer<Cost> {
    let Some(index) = query.needed_index else {
        return Ok(Cost::ByIndex);
    };
    let statement = Statement {
        sql: &query.sql,
        parameter: queue,
        by_index: true,
    };
    let plan = runner
        .session
        .plan(statement, runner.time_limit(PLANNING_TIME)?)
        .await?;
    if !plan.iter().any(|line| is_filter_on(line, index.column)) {
        return Ok(Cost::ByIndex);
    }
    let mut pages = 0.0;
    for table in plan
        .iter()
        .filter_map(|line| line.strip_prefix("Relation Name: "))
    {
        pages += count_pages(runner, table.trim_matches('"')).await?;
    }
    Ok(if pages <= SMALL_TABLE_PAGES {
        Cost::SmallScan
    } else {
        Cost::TooHigh
    })
}

/// Returns true if a line of a plan tests `column` row by row, which shows that no index serves that column.
fn is_filter_on(line: &str, column: &str) -> bool {
    let mut words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    line.starts_with("Filter:") && words.any(|word| word == column)
}

/// Returns a table's size in pages, or infinity if the server does not say.
async fn count_pages(runner: &Runner<'_>, table: &str) -> Answer<f64> {
    let sql = "SELECT pg_relation_size(quote_ident($1)) / 8192 AS pages";
    let rows = runner.run_short(Statement::new(sql, table)).await?;
    Ok(rows
        .first()
        .and_then(|row| row["pages"].as_f64())
        .unwrap_or(f64::INFINITY))
}
