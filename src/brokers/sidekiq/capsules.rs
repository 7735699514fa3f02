//! A Sidekiq process's capsules. Each has threads of its own, which take only from its own queues.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The number of running jobs from each queue.
pub type Mix = BTreeMap<String, f64>;

pub struct Capsules {
    capsules: Vec<Capsule>,
    /// The threads of all capsules together.
    threads: Option<u32>,
}

struct Capsule {
    /// The weight of each queue. All are 0 where the queues are taken in order.
    weights: BTreeMap<String, f64>,
    /// The capsule's threads, which only late releases of version 8 state.
    threads: Option<u32>,
}

impl Capsules {
    /// Reads a process's `info`.
    pub fn from_info(info: &Value) -> Self {
        let without_threads = |weights| Capsule::new(weights, &Value::Null);
        let capsules: Vec<Capsule> = match (&info["capsules"], &info["weights"]) {
            (Value::Object(capsules), _) => capsules
                .values()
                .map(|capsule| Capsule::new(&capsule["weights"], &capsule["concurrency"]))
                .collect(),
            (_, Value::Array(weights)) => weights.iter().map(without_threads).collect(),
            // The first releases of version 7 give one table for all capsules.
            (_, Value::Object(_)) => vec![without_threads(&info["weights"])],
            // Version 6 does not say whether it has weights, so the queues are taken to be equal.
            _ => {
                let queues = info["queues"].as_array().into_iter().flatten();
                let weights = queues.filter_map(|queue| Some((queue.as_str()?.into(), 1.0)));
                vec![Capsule {
                    weights: weights.collect(),
                    threads: None,
                }]
            }
        };
        let sum = capsules
            .iter()
            .try_fold(0, |sum: u32, capsule| sum.checked_add(capsule.threads?));
        Self {
            threads: sum
                .filter(|&sum| sum > 0)
                .or(parse_threads(&info["concurrency"])),
            capsules,
        }
    }

    /// Returns the queues of all capsules, each once.
    pub fn queues(&self) -> Vec<String> {
        let queues = self
            .capsules
            .iter()
            .flat_map(|capsule| capsule.weights.keys());
        Vec::from_iter(BTreeSet::from_iter(queues.cloned()))
    }

    /// Returns the process's threads, if any of them can take any of its jobs.
    pub fn interchangeable_threads(&self) -> Option<u32> {
        if self.capsules.len() == 1 {
            self.threads
        } else {
            None
        }
    }

    /// Returns true if a job from `other` can occupy a thread that also takes from one of `queues`.
    pub fn shares_threads(&self, queues: &[&str], other: &str) -> bool {
        self.serving(queues)
            .any(|capsule| capsule.weights.contains_key(other))
    }

    /// Returns the jobs that the process can run at once in the capsules that take from `queues`.
    ///
    /// It is full as soon as one capsule is, so that depends on the `mix` of jobs. With 10 threads for `default` and
    /// 1 for `serial`, it runs 1 job if all are `serial`, and 5 if there are four `default` jobs for each of those.
    pub fn concurrency(&self, queues: &[&str], mix: &Mix, has_backlog: bool) -> Option<u32> {
        let serving = Vec::from_iter(self.serving(queues));
        let all_serve = serving.len() == self.capsules.len();
        if all_serve && serving.len() == 1 {
            return self.threads;
        }
        let stated_threads: Option<Vec<u32>> =
            serving.iter().map(|capsule| capsule.threads).collect();
        let Some(stated_threads) = stated_threads else {
            // A backlog may be that of one small capsule. The scaler then finds the count from the running jobs.
            let is_in_doubt = has_backlog && mix.values().any(|&jobs| jobs > 0.0);
            return if all_serve && !is_in_doubt {
                self.threads
            } else {
                None
            };
        };

        let threads_of = |queue: &str| -> f64 {
            let capsules = serving
                .iter()
                .filter(|capsule| capsule.weights.contains_key(queue));
            capsules
                .filter_map(|capsule| capsule.threads)
                .map(f64::from)
                .sum()
        };
        let jobs_per_thread = |capsule: &&Capsule| -> f64 {
            let queues = capsule.weights.keys();
            queues
                .filter_map(|queue| Some(mix.get(queue)? / threads_of(queue)))
                .sum()
        };
        let busiest = serving.iter().map(jobs_per_thread).fold(0.0, f64::max);
        if busiest == 0.0 {
            return stated_threads.into_iter().reduce(u32::saturating_add);
        }
        Some((mix.values().sum::<f64>() / busiest).round().max(1.0) as u32)
    }

    /// Returns the chance that a free thread takes from one of `queues` while all of its queues have a backlog.
    /// It is `None` where the queues are taken in order.
    pub fn share_of(&self, queues: &[&str]) -> Option<f64> {
        self.serving(queues)
            .filter_map(|capsule| capsule.share_of(queues))
            .reduce(f64::min)
    }

    /// Returns the capsules that take from any of `queues`.
    fn serving(&self, queues: &[&str]) -> impl Iterator<Item = &Capsule> {
        self.capsules.iter().filter(move |capsule| {
            queues
                .iter()
                .any(|&queue| capsule.weights.contains_key(queue))
        })
    }
}

impl Capsule {
    fn new(weights: &Value, concurrency: &Value) -> Self {
        let weights = weights.as_object().into_iter().flatten();
        Self {
            weights: weights
                .map(|(queue, weight)| (queue.clone(), weight.as_f64().unwrap_or(0.0)))
                .collect(),
            threads: parse_threads(concurrency),
        }
    }

    fn share_of(&self, queues: &[&str]) -> Option<f64> {
        let is_weighted = self.weights.values().any(|&weight| weight > 0.0);
        let total: f64 = self.weights.values().map(|weight| weight.max(1.0)).sum();
        let listed = queues.iter().filter_map(|&queue| self.weights.get(queue));
        is_weighted.then(|| listed.map(|weight| weight.max(1.0)).sum::<f64>() / total)
    }
}

/// Returns the value of a field `concurrency`, if that is a positive whole number.
fn parse_threads(concurrency: &Value) -> Option<u32> {
    u32::try_from(concurrency.as_u64()?)
        .ok()
        .filter(|&threads| threads > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_7: &str = r#"{"concurrency": 11, "weights": [{"default": 0}, {"serial": 0}]}"#;
    const VERSION_8: &str = r#"{"capsules": {
        "default": {"concurrency": 10, "weights": {"default": 0}},
        "single": {"concurrency": 1, "weights": {"serial": 0}}}}"#;

    fn capsules(info: &str) -> Capsules {
        Capsules::from_info(&serde_json::from_str(info).unwrap())
    }

    fn mix(default: f64, serial: f64) -> Mix {
        Mix::from([("default".into(), default), ("serial".into(), serial)])
    }

    #[test]
    fn each_version_states_its_weights_in_its_own_way() {
        for (info, share) in [
            (r#"{"queues": ["a", "b"]}"#, Some(0.5)),
            (r#"{"weights": {"a": 3, "b": 1}}"#, Some(0.75)),
            (r#"{"weights": [{"a": 3, "b": 1}, {"c": 4}]}"#, Some(0.75)),
            (
                r#"{"capsules": {"default": {"weights": {"a": 1, "b": 3}}}}"#,
                Some(0.25),
            ),
            (r#"{"weights": [{"a": 0, "b": 0}, {"c": 4}]}"#, None),
        ] {
            assert_eq!(capsules(info).share_of(&["a"]), share, "{info}");
        }
    }

    #[test]
    fn a_queue_has_only_its_capsules_threads() {
        let concurrency = |info, queue| capsules(info).concurrency(&[queue], &Mix::new(), false);
        assert_eq!(concurrency(VERSION_8, "serial"), Some(1));
        assert_eq!(concurrency(VERSION_8, "default"), Some(10));
        assert_eq!(concurrency(VERSION_7, "serial"), None);
    }

    #[test]
    fn a_process_is_full_when_its_busiest_capsule_is() {
        let concurrency = |info, mix, has_backlog| {
            capsules(info).concurrency(&["default", "serial"], &mix, has_backlog)
        };
        assert_eq!(concurrency(VERSION_8, mix(0.0, 0.0), false), Some(11));
        assert_eq!(concurrency(VERSION_8, mix(0.0, 3.0), true), Some(1));
        assert_eq!(concurrency(VERSION_8, mix(12.0, 3.0), true), Some(5));
        assert_eq!(concurrency(VERSION_8, mix(30.0, 3.0), true), Some(11));
        assert_eq!(concurrency(VERSION_7, mix(2.0, 0.0), false), Some(11));
        assert_eq!(concurrency(VERSION_7, mix(0.0, 3.0), true), None);
    }
}
