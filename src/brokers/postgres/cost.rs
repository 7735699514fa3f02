//! Whether a figure can be had without reading a large table from end to end.

use super::presets::Query;
use super::rounds::{MOMENT, Rounds};
use super::session::Statement;
use crate::failure::Answer;

/// A table of this many pages, which is 16 MB, takes milliseconds to scan.
const SMALL: f64 = 2000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    ByIndex,
    SmallScan,
    TooHigh,
}

/// The planner's estimates go by statistics that a busy queue outdates. So this goes by the shape of its plan.
pub async fn of(rounds: &Rounds<'_>, figure: &Query, queue: &str) -> Answer<Cost> {
    let Some((column, _)) = figure.needs else {
        return Ok(Cost::ByIndex);
    };
    let statement = Statement {
        sql: &figure.sql,
        parameter: queue,
        by_index: true,
    };
    let plan = rounds
        .session
        .plan(statement, rounds.allow(4 * MOMENT)?)
        .await?;
    let is_filtered = |line: &String| {
        line.starts_with("Filter:")
            && line
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .any(|word| word == column)
    };
    if !plan.iter().any(is_filtered) {
        return Ok(Cost::ByIndex);
    }
    let mut pages = 0.0;
    for table in plan
        .iter()
        .filter_map(|line| line.strip_prefix("Relation Name: "))
    {
        let sql = "SELECT pg_relation_size(quote_ident($1)) / 8192 AS pages";
        let rows = rounds
            .briefly(Statement {
                sql,
                parameter: table.trim_matches('"'),
                by_index: false,
            })
            .await?;
        pages += rows
            .first()
            .and_then(|row| row["pages"].as_f64())
            .unwrap_or(f64::INFINITY);
    }
    Ok(if pages <= SMALL {
        Cost::SmallScan
    } else {
        Cost::TooHigh
    })
}
