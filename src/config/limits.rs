//! The ranges that keys and flags share. Durations are in seconds.

use std::ops::RangeInclusive;

use super::values::DAY;
use crate::control::MAX_TASKS;

pub const TASKS: RangeInclusive<u32> = 0..=MAX_TASKS;
/// The most queues of one service that can each have a promise.
pub const PROMISES: usize = 8;
/// The most schedules of one service.
pub const SCHEDULES: usize = 100;
pub const CONCURRENCY: RangeInclusive<u32> = 1..=crate::control::MAX_CONCURRENCY;
/// SQS keeps a message for at most 14 days.
pub const MAX_WAIT: RangeInclusive<f64> = 0.0..=14.0 * DAY;
/// The range stops short of 100, because no count of workers makes a wait impossible.
pub const PERCENTILE: RangeInclusive<f64> = 1.0..=99.999;
/// The dollars that a task-hour may cost.
pub const PRICE: RangeInclusive<f64> = 0.0..=10_000.0;
/// SQS keeps a message in flight for at most 12 hours.
pub const SERVICE_TIME: RangeInclusive<f64> = 0.001..=DAY / 2.0;
pub const STOP_TIMEOUT: RangeInclusive<f64> = 0.0..=DAY;
pub const STARTUP_TIME: RangeInclusive<f64> = 0.0..=3600.0;
