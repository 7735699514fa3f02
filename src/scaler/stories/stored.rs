//! What a release stored must open in every later one. A sample is never edited; a new format adds one.

use std::collections::{BTreeMap, BTreeSet};

use super::{START, Story};
use crate::config::testing::service;
use crate::control::{
    Backlog, Bottleneck, Cohort, Concurrency, Memory, Phase, Point, Tasks, UsualLoad,
};
use crate::formats::state::Present;
use crate::formats::{Record, packed, state};
use crate::series::Series;
use crate::units::{Rate, Seconds};

const NOW: i64 = 1_772_625_727;

fn recall(text: &str) -> Memory {
    let (sample, config) = (
        serde_json::from_str::<BTreeMap<String, Series>>(text).unwrap(),
        service(""),
    );
    let stored = |name: &str| sample.get(name).cloned().unwrap_or_default();
    let queries = state::queries("Headroom", &config.last_tier(), NOW);
    assert_eq!(
        queries[0].metric.dimensions,
        [
            ("Cluster".into(), "prod".into()),
            ("Service".into(), "worker".into())
        ]
    );
    let series: Vec<Series> = queries
        .iter()
        .map(|query| stored(&query.metric.name))
        .collect();
    state::recall(
        &config,
        &series,
        &Present {
            tasks: Tasks::default(),
            sample: None,
            minutes: &[],
        },
        NOW,
    )
}

#[test]
fn state_metrics_of_format_1_are_recalled_whole() {
    let memory = recall(include_str!("../../../docs/samples/state-1.json"));
    let service_time = Some(Seconds(6.1));
    let newest = Point {
        at: NOW - 60,
        waiting: 42.0,
        in_flight: 12.0,
        saturated: 1.0,
        busy: 12.0,
        concurrency: Concurrency(1.0),
        running: 12,
        desired: 15,
        needed: 16,
        service_time,
        late: 0.0,
    };
    assert_eq!(
        (memory.points.len(), memory.points[1], memory.scaled_out_at),
        (2, newest, Some(NOW - 60))
    );
    assert_eq!(
        (memory.launch_time, memory.margin),
        (Some(Seconds(48.0)), Some(1.3))
    );
}

#[test]
fn state_with_what_was_learnt_is_recalled_whole_and_is_still_written_so() {
    let sample = include_str!("../../../docs/samples/state-1-learnt.json");
    let memory = recall(sample);
    let newest = Point {
        at: NOW - 60,
        waiting: 5200.0,
        in_flight: 61.5,
        saturated: 1.0,
        busy: 57.0,
        concurrency: Concurrency(9.5),
        running: 6,
        desired: 6,
        needed: 6,
        service_time: Some(Seconds(7.6)),
        late: 440.0,
    };
    assert_eq!(memory.points[1], newest);
    let usual_load = UsualLoad {
        workers: 38.2,
        span: Seconds(86_400.0),
    };
    assert_eq!(
        (memory.margin, memory.usual_load, memory.boot_time),
        (Some(2.4), usual_load, Seconds(420.0))
    );
    assert_eq!(
        (
            memory.stated_concurrency,
            memory.excess.parked,
            memory.bottleneck_until
        ),
        (Some(10), 4.5, Some(1_772_625_667))
    );
    let bottleneck = Bottleneck {
        phase: Phase::Settled,
        tasks: 5.2,
        throughput: Rate(7.5),
        cost: Seconds(0.63),
        set_at: 1_772_625_307,
        trial_at: 1_772_626_815,
        pause: Seconds(1200.0),
    };
    let cohort = Cohort {
        messages: 900.0,
        oldest: Seconds(4100.0),
        youngest: Seconds(3500.0),
    };
    assert_eq!(
        (memory.bottleneck, &memory.old_backlog),
        (Some(bottleneck), &Backlog(vec![cohort]))
    );

    let stored = &serde_json::from_str::<BTreeMap<String, Series>>(sample).unwrap()[packed::NAME];
    let mut written = Vec::from_iter(
        packed::values(&newest, &memory)
            .into_iter()
            .map(|(second, value)| (packed::slot(newest.at, second), value)),
    );
    written.sort_by_key(|&(at, _)| at);
    assert!(
        written.len() == 20 && stored.ends_with(&written),
        "{written:?}"
    );
}

#[test]
fn a_scaler_that_is_upgraded_carries_on_from_an_hour_of_format_1_and_never_falls_below_the_load() {
    let mut story = Story::new("max_wait: 20s, scale_in_guard: in_flight", 24);
    story.steady(200.0, 20);
    let stored = [
        ("WaitingMessages", 0.0),
        ("BusyWorkers", 20.0),
        ("DesiredTasks", 24.0),
        ("NeededTasks", 24.0),
        ("ArrivalRate", 3.33),
        ("ServiceTime", 6.0),
        ("StartupTime", 60.0),
        ("Caution", 1.6),
    ];
    for _ in 0..60 {
        story.cloud.advance(60);
        for (name, value) in stored {
            story.store(name, value);
        }
    }
    let first = story.tick().situation.unwrap();
    assert!(
        first.recent.watched_for >= Seconds(3000.0),
        "{:?}",
        first.recent.watched_for
    );
    assert_eq!(story.desired(), 24);
    // Erlang C asks for 21 tasks. The queue stays empty, and room to wait stops one of them, which leaves the load.
    assert_eq!(story.run(29), [20; 29]);
}

#[test]
fn the_packed_state_is_recalled_as_the_full_one_is() {
    // Version 0.2 packed no arrival rate.
    let full = Memory {
        load: None,
        lagging_load: None,
        ..recall(include_str!("../../../docs/samples/state-1.json"))
    };
    assert_eq!(
        recall(include_str!("../../../docs/samples/state-1-essential.json")),
        full
    );
}

#[test]
fn essential_metrics_are_three_and_can_be_switched_either_way_between_new_processes() {
    let mut story = Story {
        cold: true,
        ..Story::new("scale_in_guard: in_flight", 12)
    };
    story.steady(100.0, 10);
    story.run(20);
    for essential in [true, false] {
        story.services[0].essential_metrics = essential;
        story.cloud.written.take();
        story.run(20);
        let names: BTreeSet<_> = story
            .cloud
            .written
            .take()
            .iter()
            .map(|datum| datum.metric.name.clone())
            .collect();
        let situation = story.tick().situation.unwrap();
        assert!(
            (names.len() == 3) == essential && situation.recent.watched_for >= Seconds(2400.0),
            "{names:?}"
        );
    }
}

#[test]
fn the_manuals_bill_counts_the_metrics_that_are_written_and_read() {
    let mut story = Story::new("concurrency: 1, scale_in_guard: in_flight", 12);
    story.service().startup_times = vec![45.0];
    story.steady(100.0, 10);
    story.run(20);
    story.cloud.reads.take();
    story.cloud.written.take();
    for _ in 0..80 {
        story.tick_after(15);
    }
    let written = story.cloud.written.take();
    let names = BTreeSet::from_iter(written.iter().map(|datum| &datum.metric.name));
    assert_eq!(names.len(), 10, "{names:?}");
    assert_eq!(story.cloud.reads.take().len() as f64 / 20.0, 1.35);

    let margin = story.tick().situation.unwrap().estimate.margin;
    story.cold = true;
    let recalled = story.tick().situation.unwrap().estimate.margin;
    assert!((recalled - margin).abs() < 0.01, "{recalled} {margin}");
}

#[test]
fn a_new_process_for_a_large_fleet_reads_only_the_end_of_state_and_still_has_what_was_learnt() {
    let entry = |number: usize| {
        let metrics = if number == 1 { "essential" } else { "full" };
        service(&format!("service: s{number}, metrics: {metrics}"))
    };
    let mut story = Story::of(vec![entry(0), entry(1)], 12, START);
    story.steady(100.0, 10);
    story.run(40);
    let learnt = |record: Record| {
        let memory = record.situation.unwrap().readings.unwrap().memory(0);
        (
            memory.points.len(),
            memory.usual_load.span,
            memory.margin.unwrap(),
        )
    };
    let (minutes, span, margin) = learnt(story.tick());

    story.services.extend((2..300).map(entry));
    story.cold = true;
    story.cloud.reads.take();
    let recalled = learnt(story.tick());
    assert_eq!(
        (recalled.0, recalled.1),
        (minutes + 1, span + Seconds(60.0))
    );
    assert!((recalled.2 - margin).abs() < 0.01, "{recalled:?} {margin}");
    let reads = story.cloud.reads.take();
    let of_state = reads
        .iter()
        .filter(|query| query.metric.name == packed::NAME);
    let mut seconds = Vec::from_iter(of_state.map(|query| query.range.end - query.range.start));
    seconds.sort();
    assert_eq!(seconds[298..], [360, 3660]);
}
