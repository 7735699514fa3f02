//! Erlang C: waiting in a steady queue.
//!
//! Assumes Poisson arrivals, exponential service times, one first-come-first-served queue and nobody
//! giving up. `load` is arrival rate x mean service time: the workers that are busy on average.

/// The standard deviations below the load from which the recurrence for Erlang B has forgotten its first value.
const RUN_UP: f64 = 12.0;

/// A steady stream of messages.
#[derive(Clone, Copy, Debug)]
pub struct Steady {
    pub load: f64,
    pub service_time: f64,
}

impl Steady {
    /// Returns the chance that a message finds every worker busy.
    pub fn wait_chance(self, workers: u32) -> f64 {
        if self.load <= 0.0 {
            return if workers == 0 { 1.0 } else { 0.0 };
        }
        if f64::from(workers) <= self.load {
            return 1.0;
        }
        // Far above the load the chance rounds to zero, and stays there.
        let blocking = self
            .blocking()
            .take_while(|&(_, chance)| chance > 0.0)
            .find(|&(count, _)| count == workers);
        self.erlang_c(workers, blocking.map_or(0.0, |(_, chance)| chance))
    }

    /// Returns the chance that a message waits longer than `max_wait`.
    pub fn late_chance(self, workers: u32, max_wait: f64) -> f64 {
        self.wait_chance(workers) * self.still_waits_after(workers, max_wait)
    }

    /// Returns the fewest workers with which at most the share `late` of messages waits longer than `max_wait`.
    pub fn workers(self, max_wait: f64, late: f64) -> u32 {
        if self.load.is_nan() || self.load <= 0.0 {
            return 0;
        }
        if self.load >= f64::from(u32::MAX) {
            return u32::MAX;
        }
        self.blocking()
            .filter(|&(workers, _)| f64::from(workers) > self.load)
            .find(|&(workers, blocking)| {
                self.erlang_c(workers, blocking) * self.still_waits_after(workers, max_wait) <= late
            })
            .map_or(u32::MAX, |(workers, _)| workers)
    }

    /// Returns [`Self::workers`] as a fraction, between the last count that is too few and the first that is enough. So it
    /// grows smoothly with the load, and is rounded only once, to whole tasks.
    pub fn fractional_workers(self, max_wait: f64, late: f64) -> f64 {
        if self.load.is_nan() || self.load <= 0.0 || self.load >= f64::from(u32::MAX) {
            return self.load.max(0.0);
        }
        // With as many workers as the load, every message is late. From there the chance falls about exponentially.
        let mut too_few = self.load;
        let mut log_chance_with_too_few = 0.0;
        for (count, blocking) in self.blocking() {
            let workers = f64::from(count);
            if workers <= self.load {
                continue;
            }
            let spare = workers - self.load;
            let log_chance =
                self.erlang_c(count, blocking).ln() - spare * max_wait / self.service_time;
            if log_chance <= late.ln() {
                let needed_fall = late.ln() - log_chance_with_too_few;
                return too_few
                    + (workers - too_few) * needed_fall / (log_chance - log_chance_with_too_few);
            }
            too_few = workers;
            log_chance_with_too_few = log_chance;
        }
        self.load
    }

    /// Returns each count of workers in turn with Erlang B: the chance that a queue with no room to wait refuses a message.
    ///
    /// The recurrence stays within 0 to 1, where the textbook's powers and factorials overflow at 171 workers. It begins
    /// a little below the load, and so takes time in the load's square root.
    fn blocking(self) -> impl Iterator<Item = (u32, f64)> {
        let first = (self.load - RUN_UP * self.load.sqrt()).max(0.0) as u32;
        (first.saturating_add(1)..u32::MAX).scan(1.0, move |chance: &mut f64, workers| {
            *chance = self.load * *chance / (f64::from(workers) + self.load * *chance);
            Some((workers, *chance))
        })
    }

    /// Returns Erlang C, the chance of waiting, from Erlang B.
    fn erlang_c(self, workers: u32, blocking: f64) -> f64 {
        let workers = f64::from(workers);
        workers * blocking / (workers - self.load * (1.0 - blocking))
    }

    /// Returns the chance that a message which has to wait is still waiting after `max_wait`.
    fn still_waits_after(self, workers: u32, max_wait: f64) -> f64 {
        let spare = (f64::from(workers) - self.load).max(0.0);
        (-spare * max_wait / self.service_time).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn steady(load: f64, service_time: f64) -> Steady {
        Steady { load, service_time }
    }

    #[track_caller]
    fn assert_close(actual: f64, expected: f64) {
        assert!(
            (actual / expected - 1.0).abs() < 1e-9,
            "{actual} is not {expected}"
        );
    }

    #[test]
    fn the_chance_of_waiting_matches_reference_values_from_tiny_to_huge() {
        for (workers, load, expected) in [
            (14, 10.0, 0.174_131_933_595_049_84),
            (15, 10.0, 0.102_042_367_007_988),
            (1, 0.9, 0.9),
            (2, 1.8, 0.852_631_578_947_368_4),
            (5, 4.5, 0.762_493_220_732_935_6),
            (10, 9.0, 0.668_731_524_107_697),
            (20, 18.0, 0.550_769_004_816_117_6),
            (1, 1e-6, 1e-6),
            (50, 1.0, 1.234_254_075_500_996e-65),
            (110, 100.0, 0.237_007_500_285_052_7),
            (171, 160.0, 0.291_002_640_138_750_7),
            (200, 199.999, 0.999_913_010_348_351),
            (1000, 950.0, 0.068_253_415_377_141_42),
            (10_100, 10_000.0, 0.224_762_906_466_532_2),
            (100_316, 100_000.0, 0.224_091_450_876_108_1),
        ] {
            assert_close(steady(load, 1.0).wait_chance(workers), expected);
        }
    }

    #[test]
    fn mean_waits_match_reference_values() {
        for (workers, load, service_time, expected) in [
            (2, 1.8, 0.2, 0.852_631_578_947_368_4),
            (4, 1.8, 0.2, 0.011_684_876_980_204_63),
            (3, 2.4, 2.0, 2.157_303_370_786_517),
            (1, 5.0 / 9.0, 10.0 / 9.0, 1.388_888_888_888_889),
            (5, 4.5, 1.0, 1.524_986_441_465_871),
            (2, 1.9, 1.0, 9.256_410_256_410_256),
            (5, 4.9, 1.0, 9.503_169_105_191_67),
            (10, 9.9, 1.0, 9.637_384_203_876_213),
            (20, 19.9, 1.0, 9.737_326_836_440_864),
            (32, 20.0, 100.0, 0.074_697_151_801_240_69),
            (5, 2.0, 10.0, 0.199_004_975_124_378_1),
        ] {
            let chance = steady(load, service_time).wait_chance(workers);
            assert_close(
                chance * service_time / (f64::from(workers) - load),
                expected,
            );
        }
    }

    #[test]
    fn shares_on_time_match_reference_values() {
        for (workers, load, service_time, max_wait, expected) in [
            (14, 10.0, 180.0, 20.0, 0.888_350_019_179_466_9),
            (13, 10.0, 3.0, 0.33, 0.794_912_300_865),
            (14, 10.0, 3.0, 0.33, 0.887_852_692_691_156_9),
            (15, 10.0, 3.0, 0.33, 0.941_126_675_703_965_3),
            (22, 20.0, 180.0, 60.0, 0.708_422_633_59),
            (23, 20.0, 180.0, 60.0, 0.847_058_693_351),
        ] {
            assert_close(
                1.0 - steady(load, service_time).late_chance(workers, max_wait),
                expected,
            );
        }
    }

    #[test]
    fn required_workers_match_reference_values() {
        assert_eq!(steady(10.0, 3.0).workers(0.33, 0.2), 14);
        assert_eq!(steady(10.0, 3.0).workers(0.33, 0.1), 15);
        assert_eq!(steady(20.0, 180.0).workers(60.0, 0.2), 23);
    }

    #[test]
    fn no_load_needs_nobody_and_overload_is_always_late() {
        assert_eq!(steady(0.0, 1.0).workers(0.0, 0.05), 0);
        assert_eq!(steady(f64::NAN, 1.0).workers(0.0, 0.05), 0);
        assert_eq!(steady(f64::INFINITY, 1.0).workers(0.0, 0.05), u32::MAX);
        assert_eq!(steady(10.0, 1.0).late_chance(10, 1000.0), 1.0);
        assert_eq!(steady(10.0, 1.0).late_chance(u32::MAX, 0.0), 0.0);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn more_load_never_means_fewer_workers(
            load in 0.0..100_000.0, more in 0.0..50.0, max_wait in 0.0..600.0, late in 0.0001..0.5
        ) {
            let workers = |load| steady(load, 10.0).workers(max_wait, late);
            prop_assert!(workers(load + more) >= workers(load));
        }
    }
}
