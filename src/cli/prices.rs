//! List prices in us-east-1, in dollars.

use crate::aws::account::TaskSize;
use crate::config::ServiceConfig;

pub const HOURS_A_MONTH: f64 = 720.0;
pub const SMALLEST_TASK: TaskSize = TaskSize { vcpu: 0.25, gigabytes: 0.5, arm: false };

/// On Fargate.
pub fn task_hour(size: &TaskSize) -> f64 {
    let (vcpu, gigabyte) = if size.arm { (0.03238, 0.00356) } else { (0.04048, 0.004445) };
    size.vcpu * vcpu + size.gigabytes * gigabyte
}

/// What scaling one service costs in metrics, reads and logs. The manual's figures say how it was measured.
pub fn headroom_hour(service: &ServiceConfig) -> f64 {
    let a_month = if service.essential_metrics { 1.8 } else { 3.9 };
    const A_QUEUE: f64 = 1.0;
    (a_month + A_QUEUE * service.queues.len() as f64) / HOURS_A_MONTH
}
