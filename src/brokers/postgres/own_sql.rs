//! Checking the row that a user's own SQL gives.

use serde_json::Value;

use super::session::Fields;
use crate::failure::{Answer, Failure};
use crate::redact;

/// The optional counts, each with what follows if it is unknown.
const COUNTS: [(&str, &str); 2] = [
    ("busy", "so the running jobs are unknown"),
    (
        "done_last_minute",
        "so the jobs that get done are unknown; add that count, or state service_time",
    ),
];

pub fn not_one_row(rows: usize) -> Failure {
    let given = if rows == 0 { "no row" } else { "several rows" };
    Failure::other(format!(
        "the query gives {given}, but must give one row, also for an empty queue; use count(*) or sum() with no GROUP BY"
    ))
}

/// Returns the row's figures as numbers, and a sentence for each count that is unknown.
pub fn figures(row: &Fields) -> Answer<(Fields, Vec<String>)> {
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
    for (column, result) in COUNTS {
        if !row.contains_key(column) {
            gaps.push(format!("The query has no column {column}, {result}."));
            continue;
        }
        match number(row, column)?.or(if_null) {
            None => gaps.push(format!(
                "The query's column {column} is NULL, {result}. If NULL means none, write coalesce(..., 0)."
            )),
            Some(count) if count < 0.0 => gaps.push(format!("The query's column {column} is {count}, {result}.")),
            Some(count) => {
                figures.insert(column.into(), count.into());
            }
        }
    }
    Ok((figures, gaps))
}

fn number(row: &Fields, column: &str) -> Answer<Option<f64>> {
    let value = match row.get(column) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::Number(number)) => return Ok(number.as_f64()),
        Some(Value::Bool(truth)) => truth.to_string(),
        Some(Value::String(text)) if is_harmless(text) => format!("{text:?}"),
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
fn is_harmless(text: &str) -> bool {
    let is_clock = |word: &str| {
        word.contains(':') && word.bytes().all(|byte| b"0123456789:.+-T".contains(&byte))
    };
    let is_part_of_time =
        |word: &str| is_clock(word) || redact::is_quantity(word) || ["day", "days"].contains(&word);
    let is_time = text.len() <= 40 && text.contains(':') && text.split(' ').all(is_part_of_time);
    let is_short_word = text.len() <= 4 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_time
        || is_short_word
        || redact::is_quantity(text)
        || ["Infinity", "-Infinity"].contains(&text)
}
