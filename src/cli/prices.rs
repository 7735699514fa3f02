//! headroom's own bill, in dollars at list prices in us-east-1.

use crate::config::ServiceConfig;

pub const HOURS_A_MONTH: f64 = 720.0;

/// What scaling one service costs in metrics, reads and logs. The manual's figures say how it was measured.
pub fn headroom_hour(service: &ServiceConfig) -> f64 {
    let a_month = if service.essential_metrics {
        2.98
    } else {
        5.08
    };
    const A_QUEUE: f64 = 0.65;
    (a_month + A_QUEUE * service.queues.len() as f64) / HOURS_A_MONTH
}
