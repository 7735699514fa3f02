//! Reads queues with SQL that the user wrote, and checks the row that it gives.

use serde_json::Value;

use super::batch::{Batch, Question};
use super::presets::Query;
use super::session::Fields;
use crate::failure::{Answer, Failure};
use crate::redact;

/// The optional counts, each with what follows if it is unknown.
const OPTIONAL_COUNTS: [(&str, &str); 2] = [
    ("busy", "so the running jobs are unknown"),
    (
        "done_last_minute",
        "so the jobs that get done are unknown; add that count, or state service_time",
    ),
];

/// The figures in a row, as numbers.
struct CheckedRow {
    figures: Fields,
    /// A sentence for each count that is unknown.
    gaps: Vec<String>,
}

/// Runs the user's SQL for each queue of a batch.
pub async fn read(sql: &str, batch: &mut Batch<'_>) {
    let sql = sql.trim().trim_end_matches(';');
    let question = |queue, subject, sql: &str, is_required| Question {
        queue,
        query: Query {
            subject,
            sql: sql.into(),
            needed_index: None,
        },
        by_index: false,
        is_required,
    };
    for queue in batch.order() {
        batch
            .ask(question(queue, "the waiting jobs", sql, true))
            .await;
    }

    // Postgres does not work out a column that nobody asks for, so a slow query may still give its `waiting` in time.
    let slow_queues = batch.cancel_slow();
    let only_waiting = format!("SELECT waiting FROM (\n{sql}\n) own");
    for &queue in &slow_queues {
        batch
            .ask(question(queue, "the waiting jobs", &only_waiting, true))
            .await;
    }
    for queue in slow_queues {
        batch.defer(question(queue, "the query's other figures", sql, false));
    }
    batch.ask_slow().await;

    for result in &mut batch.results {
        match check_row(&std::mem::take(&mut result.fields)) {
            Ok(row) => {
                result.fields = row.figures;
                // Where the whole query was too slow, that is why its other columns are missing.
                if result.gaps.is_empty() {
                    result.gaps = row.gaps;
                }
            }
            Err(failure) => {
                result.failure.get_or_insert(failure);
            }
        }
    }
}

/// Fails if the row has no count of waiting jobs, or if one of its figures is no number.
fn check_row(row: &Fields) -> Answer<CheckedRow> {
    if !row.contains_key("waiting") {
        let columns = Vec::from_iter(row.keys().map(|column| redact::name(column)));
        return Err(Failure::other(format!(
            "the query has no column waiting; its columns are: {}",
            columns.join(", ")
        )));
    }
    // The sum() of no rows is NULL. Beside a number of waiting jobs, though, a NULL may mean that the count is unknown.
    let waiting = number(row, "waiting")?;
    let if_null = waiting.is_none().then_some(0.0);
    let waiting = waiting.unwrap_or(0.0);
    if waiting < 0.0 {
        return Err(Failure::other(format!(
            "the query's column waiting is {waiting}, but must be 0 or more"
        )));
    }

    let mut figures = Fields::new();
    let mut gaps = Vec::new();
    figures.insert("waiting".into(), waiting.into());
    figures.insert("oldest_age".into(), number(row, "oldest_age")?.into());
    for (column, consequence) in OPTIONAL_COUNTS {
        if !row.contains_key(column) {
            gaps.push(format!("The query has no column {column}, {consequence}."));
            continue;
        }
        match number(row, column)?.or(if_null) {
            None => gaps.push(format!(
                "The query's column {column} is NULL, {consequence}. If NULL means none, write coalesce(..., 0)."
            )),
            Some(count) if count < 0.0 => gaps.push(format!("The query's column {column} is {count}, {consequence}.")),
            Some(count) => {
                figures.insert(column.into(), count.into());
            }
        }
    }
    Ok(CheckedRow { figures, gaps })
}

/// Returns a column's number, or `None` if the column is missing or NULL. Any other value is a failure.
fn number(row: &Fields, column: &str) -> Answer<Option<f64>> {
    let value = match row.get(column) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::Number(number)) => return Ok(number.as_f64()),
        Some(Value::Bool(truth)) => truth.to_string(),
        Some(Value::String(text)) if is_safe_to_show(text) => format!("{text:?}"),
        Some(Value::String(_)) => format!("text {}", redact::WITHHELD),
        Some(Value::Array(_) | Value::Object(_)) => {
            format!("an array or JSON {}", redact::WITHHELD)
        }
    };
    let wanted = if column == "oldest_age" {
        "a number of seconds, as from extract(epoch FROM now() - min(...))"
    } else {
        "a number"
    };
    Err(Failure::other(format!(
        "the query's column {column} is {value}, but must be {wanted}"
    )))
}

/// Returns true if the text's form rules out a payload or a secret: a quantity, a time, an interval or a very short word.
fn is_safe_to_show(text: &str) -> bool {
    const MAX_TIME_LENGTH: usize = 40;
    const MAX_WORD_LENGTH: usize = 4;
    let is_clock = |word: &str| {
        word.contains(':') && word.bytes().all(|byte| b"0123456789:.+-T".contains(&byte))
    };
    let is_part_of_time =
        |word: &str| is_clock(word) || redact::is_quantity(word) || ["day", "days"].contains(&word);
    let is_time =
        text.len() <= MAX_TIME_LENGTH && text.contains(':') && text.split(' ').all(is_part_of_time);
    let is_short_word =
        text.len() <= MAX_WORD_LENGTH && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_time
        || is_short_word
        || redact::is_quantity(text)
        || ["Infinity", "-Infinity"].contains(&text)
}
