//! A service as one tick finds it.

use super::problems::Problems;
use super::seams::{Samples, TargetState};
use crate::config::{ServiceConfig, Tier};
use crate::control::Sample;
use crate::failure::Failure;
use crate::formats::tags::Overrides;

/// A service whose targets were described.
pub struct Service<'a> {
    /// The service's index in the configuration.
    pub place: usize,
    pub config: &'a ServiceConfig,
    pub tiers: Vec<Tier<'a>>,
    pub targets: Vec<TargetState>,
    /// The overrides on each target.
    pub overrides: Vec<Overrides>,
    /// `None` if a queue could not be read.
    pub samples: Option<Samples>,
}

impl Service<'_> {
    /// Returns the sample of a tier's queues together.
    pub fn sample(&self, tier: usize) -> Option<Sample> {
        self.samples.as_ref()?.first(self.tiers[tier].queues.len())
    }

    pub fn account(&self) -> Option<&str> {
        self.targets[0].account.as_deref()
    }

    /// Returns each target's desired count.
    pub fn counts(&self) -> Vec<u32> {
        self.targets
            .iter()
            .map(|target| target.tasks.desired)
            .collect()
    }
}

/// A service of which a target could not be described. It gets no plan.
pub struct Undescribed<'a> {
    /// The service's index in the configuration.
    pub place: usize,
    pub config: &'a ServiceConfig,
    pub failure: Failure,
}

/// The problems of each service, by its place.
pub type FleetProblems = Vec<Problems>;
