//! What the earlier way of scaling would have run for today's traffic.
//!
//! The hours before the takeover give a line: so many tasks in any case, and so many more for each message. A fixed
//! count has no slope, and a scaler that followed the traffic has one.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Baseline {
    fixed: f64,
    a_message: f64,
}

impl Baseline {
    /// By least squares, from (messages, mean tasks) of each hour. Neither part can be below zero.
    pub fn fit(hours: &[(f64, f64)]) -> Option<Self> {
        let mean = |of: &dyn Fn(&(f64, f64)) -> f64| {
            hours.iter().map(of).sum::<f64>() / hours.len() as f64
        };
        let (messages, tasks) = (mean(&|hour| hour.0), mean(&|hour| hour.1));
        let slope = mean(&|hour| (hour.0 - messages) * (hour.1 - tasks))
            / mean(&|hour| (hour.0 - messages).powi(2));
        // Traffic that hardly moved shows no slope, whatever the tasks did.
        let moved = mean(&|hour| (hour.0 - messages).abs()) > 0.05 * messages;
        let a_message = if moved {
            slope.clamp(0.0, tasks / messages)
        } else {
            0.0
        };
        (!hours.is_empty()).then_some(Self {
            fixed: tasks - a_message * messages,
            a_message,
        })
    }

    pub fn task_hours(self, hours: f64, messages: f64) -> f64 {
        self.fixed * hours + self.a_message * messages
    }
}

#[test]
fn a_fixed_count_stays_whatever_the_traffic_and_a_scaler_follows_it() {
    let on_a_monday =
        |weekend: [(f64, f64); 2]| Baseline::fit(&weekend).unwrap().task_hours(1.0, 1000.0);
    assert_eq!(on_a_monday([(100.0, 20.0), (200.0, 20.0)]), 20.0);
    assert!((on_a_monday([(100.0, 3.0), (200.0, 5.0)]) - 21.0).abs() < 1e-9);
}
