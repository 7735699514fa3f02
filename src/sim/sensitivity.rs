//! What each mechanism and each tuning value is worth. A mechanism is switched off, and a value is halved and doubled, on
//! drawn days, against the defaults on the same days.

use super::days::{Summary, Verdict, arguments, judge_all};
use crate::control::{Mechanism, Tuning};

/// The days on which anything differs, and the change in failed days, task-hours, launches, the share of late messages
/// and jobs cut off.
fn change(verdicts: &[Verdict], usual: &[Verdict]) -> String {
    let days = || {
        verdicts
            .iter()
            .zip(usual)
            .map(|(own, usual)| (&own.own, &usual.own))
    };
    let differing = days().filter(|(own, usual)| own != usual).count();
    let late = 100.0
        * days()
            .map(|(own, usual)| own.late - usual.late)
            .sum::<f64>()
        / usual.len() as f64;
    let cut: i64 = days()
        .map(|(own, usual)| own.cut as i64 - usual.cut as i64)
        .sum();
    let (own, usual) = (Summary::of(verdicts), Summary::of(usual));
    let failed = own.failed as i64 - usual.failed as i64;
    let cost = 100.0 * (own.cost / usual.cost - 1.0);
    let launches = 100.0 * (own.launches / usual.launches - 1.0);
    format!("{differing:5} {failed:+6} {cost:+6.1}% {launches:+7.1}% {late:+6.2} {cut:+6}")
}

/// Prints a row for each mechanism and value whose name is among the arguments, or for all.
pub fn run_tuning_benchmark() -> anyhow::Result<()> {
    let (seeds, names) = arguments()?;
    let play = |tuning: Tuning| judge_all(seeds.clone(), Box::leak(Box::new(tuning)));
    let usual = play(Tuning::DEFAULT);
    let (days, columns) = (
        format!("{} days", usual.len()),
        " days failed    cost launches   late    cut",
    );
    let is_asked = |name: &str| names.is_empty() || names.iter().any(|own| own == name);

    println!("{:24}switched off\n{days:24}{columns}", "");
    for &mechanism in Mechanism::ALL {
        let name = format!("{mechanism:?}");
        if is_asked(&name) {
            let without = Tuning {
                without: Some(mechanism),
                ..Tuning::DEFAULT
            };
            println!("{name:24}{}", change(&play(without), &usual));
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
            let [halved, doubled] = [halved, doubled].map(|tuning| change(&play(tuning), &usual));
            println!("{name:24}{halved}   {doubled}");
        }
    }
    Ok(())
}
