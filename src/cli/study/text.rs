//! Writes a study for the terminal.

use super::chart;
use super::results::{Row, Study};
use crate::cli::output::table;

pub fn summary(study: &Study) -> String {
    let outcome = if study.headroom.score.promise_kept {
        "kept"
    } else {
        "NOT kept"
    };
    let mut parts = vec![
        format!("{}: {}\n", study.title, study.period()),
        chart::draw(study),
        format!("The promise, {}, was {outcome}.\n", study.promise()),
        study
            .queue_results
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>()
            + &run_table("", study.comparison()),
    ];
    if !study.remedies.is_empty() {
        parts.push("The guard kept spare tasks, so as to cut off fewer jobs.\n".into());
        parts.push(run_table("with a remedy", study.remedies()));
    }
    if !study.other_promises.is_empty() {
        parts.push(run_table("other promises", study.promises()));
    }
    if !study.rushes_last_year.is_empty() {
        let rushes = study.rushes_last_year.iter().map(|rush| {
            format!(
                "  - {}   # {:.0} messages an hour\n",
                rush.schedule, rush.messages_an_hour
            )
        });
        let heading = "Last year had these rushes in the coming two months. Paste those that will come again under schedules (UTC):";
        parts.push(format!("{heading}\n{}", rushes.collect::<String>()));
    }
    parts.push(
        study
            .assumptions
            .iter()
            .map(|assumption| format!("- {assumption}\n"))
            .collect(),
    );
    parts.join("\n")
}

/// Lays the rows out as a table, with `heading` above their names.
fn run_table(heading: &str, rows: Vec<Row>) -> String {
    let mut headings = vec![
        heading,
        ">on time",
        ">p95 wait",
        ">jobs cut off",
        ">task-hours",
        ">launches",
    ];
    if rows.iter().any(|row| row.dollars.is_some()) {
        headings.push(">dollars");
    }
    let cells = |row: Row| {
        let on_time = if row.broken {
            format!("{} (broken)", row.on_time)
        } else {
            row.on_time
        };
        [
            row.name,
            on_time,
            row.p95_wait,
            row.cut_off,
            format!("{:.1}", row.task_hours),
            row.launches,
        ]
        .into_iter()
        .chain(row.dollars)
        .collect()
    };
    table(&headings, rows.into_iter().map(cells))
}
