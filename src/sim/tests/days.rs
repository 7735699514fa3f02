//! The scaler on drawn days. `cargo bench --bench days -- SEED` shows one of them.

use crate::control::Tuning;
use crate::sim::days::{Summary, judge_all};

#[test]
fn drawn_days_are_kept_about_as_well_and_as_cheaply_as_by_the_reference() {
    let verdicts = judge_all(0..300, &Tuning::DEFAULT);
    let summary = Summary::new(&verdicts);
    println!("{summary}");
    assert!(
        summary.failed <= 46
            && summary.cost <= 1.2
            && summary.worst <= 16.5
            && summary.launches <= 2.15,
        "{summary}"
    );
}
