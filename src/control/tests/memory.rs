use super::*;

/// Returns a memory with an empty point at each of these times.
fn ticks(seconds_ago: impl IntoIterator<Item = i64>) -> Memory {
    let points = seconds_ago.into_iter().map(|ago| Point {
        at: NOW - ago,
        ..Point::default()
    });
    Memory {
        points: points.collect(),
        ..Memory::default()
    }
}

#[test]
fn an_hour_is_kept_with_every_tick_of_the_last_two_minutes_and_nothing_from_the_future() {
    let mut memory = Memory {
        scaled_out_at: Some(NOW + 900),
        ..ticks((-10..500).rev().map(|tick| tick * 15))
    };
    memory.align(NOW);
    let ages: Vec<i64> = memory.points.iter().map(|point| NOW - point.at).collect();
    assert!(
        ages.len() < 70 && ages[0] > 3500 && ages.ends_with(&[120, 105, 90, 75, 60, 45, 30, 15, 0]),
        "{ages:?}"
    );
    assert_eq!(memory.scaled_out_at, Some(NOW));
}

#[test]
fn what_lies_before_a_silence_of_over_five_minutes_is_no_evidence() {
    let memory = ticks([781, 721, 420, 120, 60]);
    assert_eq!(memory.unbroken(NOW), &memory.points[2..]);
}

#[test]
fn another_process_s_figures_count_only_if_they_are_newer() {
    let absorbed = |ago| {
        let mut memory = Memory {
            margin: Some(1.0),
            ..ticks([120])
        };
        memory.absorb(Memory {
            margin: Some(2.0),
            ..ticks([ago])
        });
        memory.margin
    };
    assert_eq!((absorbed(120), absorbed(60)), (Some(1.0), Some(2.0)));
}
