//! The constants that trade late messages against task-hours. Each has its unit, its range and what it trades.
//!
//! A constant that is a fact, or that only keeps a rule safe, stands beside its use.

use crate::units::Seconds;

#[derive(Clone, Debug)]
pub struct Tuning {
    // Observing the queue
    /// How long parked messages stay believed in once workers outnumber them; 5m to 1h. Longer is cheaper where
    /// messages are parked, and slower to trust the count in flight again.
    pub parked_memory: Seconds,
    /// The share of the messages held, 0 to 1, that must be parked before the count in flight is distrusted.
    pub murky_share: f64,
    /// Service times, 5 to 50, after which a message in flight may be parked. Fewer suspects long jobs too.
    pub linger_age: f64,
    /// The factor, 0.5 to 1, on a service time that only a backlog can confirm. Lower finds an overestimate
    /// sooner, and makes a few messages late in doing so.
    pub optimism: f64,

    // Modelling the workload
    /// The square of the least backlog, over a minute's messages, that is taken to keep every worker busy; 0 to 4.
    /// Lower uses more minutes as exact, some of them wrongly.
    pub standing: f64,
    /// Jobs, 50 to 2,000, that the service time is measured on. More is steadier, and slower to follow a change.
    pub enough_jobs: f64,
    /// Jobs, 0 to `enough_jobs`, that the last hour's figure counts for where too few were seen.
    pub usual_weight: f64,
    /// How much better another start-up time must explain the backlogs, as a log-likelihood; 2 to 50. Less finds
    /// a slow boot sooner, and finds some that are not there.
    pub boot_proof: f64,
    /// The relative error of SQS's counts, 0 to 0.3. More trusts CloudWatch's late counts over the live depth.
    pub depth_error: f64,
    /// The relative error, 0 to 1, of the pace at which running jobs are taken to end. It matters for long jobs.
    pub job_error: f64,
    /// The factor, 1 to 10, on the drift of the arrival rate. More follows a change sooner, and chases more noise.
    pub eagerness: f64,
    /// The factor, 1 to 10, on the noise of a reading that is below the rate. More is slower to believe a fall.
    pub fall_noise: f64,
    /// Standard deviations, 2 to 10, beyond which a reading is a new level and not noise.
    pub jump: f64,
    /// Messages, 0 to 10. A backlog about this small is taken to be older than the arrival rate suggests.
    pub unsure_arrivals: f64,

    // Steering the margin
    /// The share of the promise's allowance, 0.3 to 1, at which the margin rests. More is cheaper and riskier.
    pub allowance_used: f64,
    /// The punctual time, 1h to 1d, that takes one standard deviation off the margin. Shorter also adds it faster.
    pub relaxation: Seconds,
    /// Standard deviations, 0 to 3, by which the margin may fall below its start.
    pub caution_below: f64,
    /// Standard deviations, 0 to 10, by which it may rise. More keeps more promises on spiky traffic, at a cost.
    pub caution_above: f64,

    // Sizing
    /// The share of `max_wait`, 0.5 to 1, within which a backlog is planned to start.
    pub aim: f64,
    /// Start-up times, 0 to 3, that new tasks get to work a late backlog off. Fewer launches more of them.
    pub catch_up: f64,
    /// Of a new worker's second job, the share, 0 to 1, that is not counted on. Jobs of even length need more.
    pub regular: f64,
    /// The share, 0 to 1.5, of the arrival rate's spread that a standard deviation of margin covers.
    pub spread_scale: f64,
    /// How far, 0 to 2, the steered margin moves Erlang C's chance of being late.
    pub erlang_steering: f64,
    /// Standard deviations, 0 to 2, between the count that is kept and the one that is needed: the hysteresis.
    pub band: f64,
    /// Reaction times, 1 to 6, that a task is kept for messages yet to come.
    pub keep_horizon: f64,
    /// Start-up times, 0 to 5, for which a need still counts under a promise of no wait. More flaps less.
    pub patience: f64,

    // Keeping a reserve for rushes
    /// The factor, 0 to 3, on the reserve that past days would have needed.
    pub rush_scale: f64,
    /// The most reserve, in multiples of the last day's mean rate; 0 to 10. More pays for spikes that may not recur.
    pub rush_cap: f64,
    /// The growth of that reserve, 0 to 1, for each standard deviation that the margin has risen.
    pub rush_steering: f64,
    /// The same for traffic with no such past: the share of the lasting rate, 0 to 2, for each.
    pub rush_floor: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            parked_memory: Seconds(1200.0),
            murky_share: 0.2,
            linger_age: 10.0,
            optimism: 0.8,
            standing: 0.7,
            enough_jobs: 350.0,
            usual_weight: 200.0,
            boot_proof: 15.0,
            depth_error: 0.05,
            job_error: 0.2,
            eagerness: 3.0,
            fall_noise: 3.0,
            jump: 4.0,
            unsure_arrivals: 2.0,
            allowance_used: 0.55,
            relaxation: Seconds(21_600.0),
            caution_below: 1.4,
            caution_above: 6.0,
            aim: 0.85,
            catch_up: 0.5,
            regular: 0.6,
            spread_scale: 0.65,
            erlang_steering: 0.7,
            band: 0.2,
            keep_horizon: 2.5,
            patience: 0.7,
            rush_scale: 1.6,
            rush_cap: 3.0,
            rush_steering: 0.3,
            rush_floor: 0.6,
        }
    }
}
