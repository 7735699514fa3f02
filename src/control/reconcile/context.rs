//! What a queue's figures are held against.

use crate::control::memory::Memory;
use crate::control::observation::Tasks;
use crate::control::pace::Pace;
use crate::control::rules::Rules;

pub struct Context<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub tasks: Tasks,
    pub pace: Pace,
    pub memory: &'a Memory,
}
