use super::*;

fn ticks(seconds_ago: impl IntoIterator<Item = i64>) -> Memory {
    let points = seconds_ago.into_iter().map(|ago| Point { at: NOW - ago, ..Point::default() });
    Memory { points: points.collect(), ..Memory::default() }
}

#[test]
fn an_hour_is_kept_with_every_tick_of_the_last_ten_minutes_and_nothing_from_the_future() {
    let mut memory = Memory { scaled_out_at: Some(NOW + 900), ..ticks((-10..500).rev().map(|tick| tick * 15)) };
    memory.align(NOW);
    assert_eq!(
        memory.points,
        ticks((11..=60).rev().map(|minute| minute * 60).chain((0..=40).rev().map(|tick| tick * 15))).points
    );
    assert_eq!(memory.scaled_out_at, Some(NOW));
}

#[test]
fn what_lies_before_a_silence_of_over_five_minutes_is_no_evidence() {
    let memory = ticks([781, 721, 420, 120, 60]);
    assert_eq!(memory.unbroken(NOW), &memory.points[2..]);
}

#[test]
fn a_change_is_noted_on_the_tick_that_made_it() {
    let mut memory = ticks([60]);
    memory.saw_desired(NOW, 7);
    assert_eq!(memory.points[0].desired, 0);
    memory.saw_desired(NOW - 60, 9);
    assert_eq!(memory.points[0].desired, 9);
}

#[test]
fn another_process_s_figures_count_only_if_they_are_newer() {
    let learnt = |caution, parked| Learnt { caution: Some(caution), parked, ..Learnt::default() };
    let absorbed = |ago| {
        let mut own = Memory { learnt: learnt(1.0, 30.0), ..ticks([120]) };
        own.absorb(Memory { learnt: learnt(2.0, 0.0), ..ticks([ago]) });
        own.learnt
    };
    assert_eq!((absorbed(120), absorbed(60)), (learnt(1.0, 30.0), learnt(2.0, 30.0)));
}
