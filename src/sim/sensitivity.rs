//! What each tuning value is worth: it is halved and doubled on drawn days, against the defaults on the same days.

use super::draws;
use super::score::Score;
use crate::control::Tuning;

/// Enough for each hardship to come seven times, and each wrong figure once.
const DAYS: u64 = 161;

fn play_all(tuning: Tuning) -> Vec<Score> {
    let tuning = &*Box::leak(Box::new(tuning));
    (0..DAYS).map(|day| draws::play(day, tuning)).collect()
}

/// The days on which anything differs, and the mean change in task-hours, in launches and in the share of late messages.
fn change(scores: &[Score], usual: &[Score]) -> String {
    let days = || scores.iter().zip(usual);
    let percent = |of: fn(&Score, &Score) -> f64| {
        100.0 * days().map(|(own, usual)| of(own, usual)).sum::<f64>() / DAYS as f64
    };
    let differing = days().filter(|(own, usual)| own != usual).count();
    let cost = percent(|own, usual| ((own.task_hours + 0.1) / (usual.task_hours + 0.1)).ln());
    let launches =
        percent(|own, usual| ((own.launches + 1) as f64 / (usual.launches + 1) as f64).ln());
    let late = percent(|own, usual| usual.on_time - own.on_time);
    let cut: i64 = days()
        .map(|(own, usual)| own.interrupted as i64 - usual.interrupted as i64)
        .sum();
    format!("{differing:5} {cost:+6.1}% {launches:+7.1}% {late:+6.2} {cut:+5}")
}

/// Prints a row for each value whose name is among the arguments, or for all.
pub fn run_tuning_benchmark() {
    let names = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|argument| !argument.starts_with('-')),
    );
    let usual = play_all(Tuning::DEFAULT);
    let columns = " days    cost launches   late   cut";
    println!(
        "{:24}{:35}   doubled\n{:24}{columns}   {columns}",
        "",
        "halved",
        format!("{DAYS} days")
    );
    for ((name, halved), (_, doubled)) in Tuning::each_scaled(0.5)
        .into_iter()
        .zip(Tuning::each_scaled(2.0))
    {
        if names.is_empty() || names.iter().any(|own| own == name) {
            let (halved, doubled) = std::thread::scope(|scope| {
                let halved = scope.spawn(|| play_all(halved));
                let doubled = play_all(doubled);
                (halved.join().expect("a day was played to its end"), doubled)
            });
            println!(
                "{name:24}{}   {}",
                change(&halved, &usual),
                change(&doubled, &usual)
            );
        }
    }
}
