//! Fargate's list prices in us-east-1, in dollars.

use crate::aws::account::TaskSize;

pub const SMALLEST_TASK: TaskSize = TaskSize {
    vcpu: 0.25,
    gigabytes: 0.5,
    arm: false,
};

pub fn task_hour(size: &TaskSize) -> f64 {
    let (vcpu, gigabyte) = if size.arm {
        (0.03238, 0.00356)
    } else {
        (0.04048, 0.004445)
    };
    size.vcpu * vcpu + size.gigabytes * gigabyte
}
