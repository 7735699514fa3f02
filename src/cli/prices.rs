//! Works out headroom's own bill, in dollars at list prices in us-east-1. A test holds the manual to these figures.

use crate::config::ServiceConfig;

pub const HOURS_A_MONTH: f64 = 720.0;

/// The dollars a month that the scaler costs however many services it has: its two metrics, its writes, Lambda, and the
/// queue that triggers the ticks.
pub const SCALER_A_MONTH: f64 = 2.0 * METRIC_A_MONTH + 0.43 + 0.39 + 0.42;

const METRIC_A_MONTH: f64 = 0.30;
/// The cost of reading an SQS queue's metrics and its depth.
const QUEUE_A_MONTH: f64 = 0.58 + 0.07;
/// The cost of logging a service's decision records.
const RECORDS_A_MONTH: f64 = 0.24;

const FULL_METRICS: f64 = 10.0;
const ESSENTIAL_METRICS: f64 = 3.0;
/// The metrics of the messages sent and done, which are stored for a source that keeps no history.
const COUNTER_METRICS: f64 = 2.0;

/// Returns the dollars a month that one more service adds to the bill.
pub fn service_a_month(service: &ServiceConfig) -> f64 {
    let mut metrics = if service.essential_metrics {
        ESSENTIAL_METRICS
    } else {
        FULL_METRICS
    };
    let mut reads = 0.0;
    if service.source().keeps_history() {
        reads = QUEUE_A_MONTH * service.queues.len() as f64;
    } else {
        metrics += COUNTER_METRICS;
    }
    METRIC_A_MONTH * metrics * service.tier_count() as f64 + reads + RECORDS_A_MONTH
}

/// Returns the dollars an hour of a scaler that has only this service.
pub fn headroom_hour(service: &ServiceConfig) -> f64 {
    (SCALER_A_MONTH + service_a_month(service)) / HOURS_A_MONTH
}

#[test]
fn the_manual_states_the_same_bill() {
    let [full, essential] = ["metrics: full", "metrics: essential"]
        .map(|keys| service_a_month(&crate::config::testing::service(keys)));
    let manual = include_str!("../../docs/explanation/figures.md");
    let bill = |services: f64, a_service: f64| SCALER_A_MONTH + services * a_service;
    for row in [
        format!(
            "| **One service** | | **${:.2}** | **${:.2}** |",
            bill(1.0, full),
            bill(1.0, essential)
        ),
        format!(
            "| **100 services** | | **${:.0}** | **${:.0}** |",
            bill(100.0, full),
            bill(100.0, essential)
        ),
    ] {
        assert!(manual.contains(&row), "{row}");
    }
}
