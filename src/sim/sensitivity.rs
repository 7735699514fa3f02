//! What each mechanism and each tuning value is worth. A mechanism is switched off, and a value is halved and doubled, on
//! drawn days, against the defaults on the same days.

use super::days::{Summary, Verdict, arguments, judge_all};
use crate::control::{Mechanism, Tuning};

/// Formats the columns that compare `verdicts` with `baseline`: the days on which anything differs, and the change in
/// failed days, task-hours, launches, the share of late messages and the jobs cut off.
fn difference_columns(verdicts: &[Verdict], baseline: &[Verdict]) -> String {
    let days = || {
        verdicts
            .iter()
            .zip(baseline)
            .map(|(changed, baseline)| (&changed.scaler, &baseline.scaler))
    };
    let differing = days()
        .filter(|(changed, baseline)| changed != baseline)
        .count();
    let late = 100.0
        * days()
            .map(|(changed, baseline)| changed.late - baseline.late)
            .sum::<f64>()
        / baseline.len() as f64;
    let cut: i64 = days()
        .map(|(changed, baseline)| changed.cut as i64 - baseline.cut as i64)
        .sum();
    let changed = Summary::new(verdicts);
    let baseline = Summary::new(baseline);
    let failed = changed.failed as i64 - baseline.failed as i64;
    let cost = 100.0 * (changed.cost / baseline.cost - 1.0);
    let launches = 100.0 * (changed.launches / baseline.launches - 1.0);
    format!("{differing:5} {failed:+6} {cost:+6.1}% {launches:+7.1}% {late:+6.2} {cut:+6}")
}

/// Prints a row for each mechanism and value whose name is among the arguments, or for all.
pub fn run_tuning_benchmark() -> anyhow::Result<()> {
    let (seeds, names) = arguments()?;
    let judge = |tuning: Tuning| judge_all(seeds.clone(), Box::leak(Box::new(tuning)));
    let baseline = judge(Tuning::DEFAULT);
    let days = format!("{} days", baseline.len());
    let columns = " days failed    cost launches   late    cut";
    let is_asked = |name: &str| names.is_empty() || names.iter().any(|asked| asked == name);

    println!("{:24}switched off\n{days:24}{columns}", "");
    for &mechanism in Mechanism::ALL {
        let name = format!("{mechanism:?}");
        if is_asked(&name) {
            let without = Tuning {
                without: Some(mechanism),
                ..Tuning::DEFAULT
            };
            println!(
                "{name:24}{}",
                difference_columns(&judge(without), &baseline)
            );
        }
    }

    println!(
        "\n{:24}{:43}   doubled\n{days:24}{columns}   {columns}",
        "", "halved"
    );
    for ((name, halved), (_, doubled)) in Tuning::DEFAULT
        .each_scaled(0.5)
        .into_iter()
        .zip(Tuning::DEFAULT.each_scaled(2.0))
    {
        if is_asked(name) {
            let [halved, doubled] =
                [halved, doubled].map(|tuning| difference_columns(&judge(tuning), &baseline));
            println!("{name:24}{halved}   {doubled}");
        }
    }
    Ok(())
}
