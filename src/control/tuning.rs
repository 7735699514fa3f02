//! The values that trade one good against another, and the mechanisms that can be switched off. None can be configured.
//!
//! `cargo bench --bench tuning` switches each mechanism off, and halves and doubles each value. What follows from AWS's
//! behaviour or from a stored format is no trade, and stands in the file that uses it.

use crate::units::Seconds;

/// A value that the benchmark can halve and double.
trait Scaled {
    fn scaled(self, factor: f64) -> Self;
}

impl Scaled for f64 {
    fn scaled(self, factor: f64) -> Self {
        self * factor
    }
}

impl Scaled for Seconds {
    fn scaled(self, factor: f64) -> Self {
        self * factor
    }
}

impl Scaled for usize {
    fn scaled(self, factor: f64) -> Self {
        (self as f64 * factor).ceil() as Self
    }
}

/// Declares `Tuning` from a list of values, so that the benchmark can go through them by name.
macro_rules! tuning {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Tuning {
            $($(#[$doc])* pub $name: $type,)*
            /// The mechanism that is switched off. Only the benchmark and tests set one.
            pub without: Option<Mechanism>,
        }

        impl Tuning {
            pub const DEFAULT: Self = Self { $($name: $value,)* without: None };

            /// Returns each value's name, with the tuning in which that value alone is so many times as large.
            pub fn each_scaled(self, factor: f64) -> Vec<(&'static str, Self)> {
                vec![$((stringify!($name), Self { $name: self.$name.scaled(factor), ..self }),)*]
            }
        }
    };
}

tuning! {
    // The `wait` policy. These were chosen as a set, so a change to one shifts what the others are worth.
    /// The load is smoothed over this many times (reaction time + job + `max_wait`). Less follows every clump, and more is
    /// slow in a rush.
    smoothing: f64 = 1.2,
    /// A rise of the load within this many standard deviations is no trend. Fewer launch tasks for chance.
    trend_noise: f64 = 2.0,
    /// The spare workers for each unit of margin and of the load's square root. More cost more, and are late less.
    spare: f64 = 1.5,
    /// The share of `max_wait` that the backlog may fill at no margin, and within which a batch is to begin. More is
    /// cheaper, and closer to late.
    aim: f64 = 0.9,
    /// The exponential rate at which each unit of margin shrinks the aim. More makes a late queue keep a shorter backlog.
    aim_shrinkage: f64 = 0.25,
    /// The share of `max_wait` in which an excess of backlog is worked off. Less costs launches.
    catch_up: f64 = 0.6,
    /// A backlog below the aim spares launches, at this share of the rate at which one above it adds workers. More is
    /// cheaper, and closer to late.
    sparing: f64 = 0.4,
    /// The reaction times that messages must have left for tasks to be launched for their deadline. Fewer save more of
    /// them, with ever more tasks for ever less time.
    least_notice: f64 = 2.0,
    /// The reaction times within which overdue messages are to begin. Fewer pay more for the tasks' start-up.
    overdue_notice: f64 = 10.0,
    /// The count falls only to the highest need of this time. More pays for idle tasks, and less for launches.
    stabilisation: Seconds = Seconds(60.0),
    /// The share of a tick that counts as reaction time. More runs more spare workers at one tick a minute.
    tick_in_reaction: f64 = 0.25,
    /// The idle workers for each message that may come in a reaction time. More buys tasks that long jobs cannot use.
    idle_allowance: f64 = 2.0,
    /// The time for which an empty queue keeps its last task under a tight promise, and for which jobs of unknown length
    /// are taken to run. Less makes more messages wait for a start, and risks a cut.
    longest_idle: Seconds = Seconds(1800.0),
    /// The start-up times that a task is given: ahead of a schedule, and before a fallback stands in. More
    /// lets slow starters make it.
    startup_allowance: f64 = 1.5,

    // The margin.
    /// The margin that is added for each factor of e by which the promise allows fewer late messages than 5%.
    strictness: f64 = 0.35,
    /// The margin of a new service. More keeps the first rush on time, at a cost for some hours.
    first_margin: f64 = 1.0,
    /// The margin of a queue that is never late. Less saves tasks, and leaves less for a surprise.
    lowest_margin: f64 = -1.0,
    /// The highest margin bounds what a hopeless promise costs.
    highest_margin: f64 = 5.0,
    /// The share of the allowed lateness that is spent on purpose. The remainder is for the rush to come.
    lateness_used: f64 = 0.4,
    /// The time in which the margin rises by 1, if just the allowed share is late. Less follows chance.
    margin_rise: Seconds = Seconds(14_400.0),
    /// The share of `max_wait` from which a wait is taken for late, since readings miss its peak.
    nearly_late: f64 = 0.95,
    /// The most that a late moment weighs, as its load over the usual load. More lets one freak rush cost a day.
    heaviest_moment: f64 = 3.0,

    // The forecast.
    /// The start-up times by which tasks for a forecast rise are asked for ahead. More lets slow starters make it.
    forecast_lead: f64 = 1.1,
    /// The share of the changes' variance that a cycle must explain. With less, the luckiest of a hundred passes on noise.
    least_skill: f64 = 0.15,
    /// The earlier repeats that a cycle of up to two hours consults. Fewer follow a new one sooner, and an odd one too.
    short_repeats: usize = 5,
    /// The minutes against which a cycle of up to two hours is checked. Fewer believe it sooner, and by chance.
    short_validation: usize = 180,

    // What counts as evidence.
    /// The standard deviations by which a difference must stand out. Jobs and launches scatter by about their mean, so
    /// they are also taken to be over after so many means. Fewer act sooner, and on chance.
    sigmas: f64 = 3.0,
    /// The share by which a figure may be off without meaning anything. Less acts on smaller differences.
    tolerance: f64 = 0.1,
    /// The factor from which two counts or costs differ clearly. Less finds a bottleneck sooner, and by chance.
    clear_factor: f64 = 1.4,
    /// The factor by which one figure must contradict the others to be set aside. It also bounds how far the pause between
    /// trials grows, and how far below one job a task may be found to hold. Less refuses true changes.
    outlier_factor: f64 = 4.0,
    /// The fewest minutes, messages or tasks of a kind that are no accident. Fewer keep a last task for a stray message, and take
    /// a task that never starts its workers for a bottleneck.
    least_cases: usize = 3,

    // What a task gets done.
    /// The jobs on which the cost of a message rests, and after which the guard trusts exact ages. Fewer follow a
    /// change sooner, and chance too.
    measured_jobs: f64 = 200.0,
    /// The fewest minutes on which the cost of a message rests, and the minutes that count as recent.
    measured_minutes: usize = 10,
    /// The fewest jobs that say anything, and what an earlier cost counts for. More steadies a sparse queue.
    least_jobs: f64 = 10.0,
    /// A message that is this many job lengths old may be parked, and a hidden job has surely ended. Less distrusts the
    /// messages in flight sooner, and risks a cut.
    longest_job_factor: f64 = 25.0,
    /// The share of the last cost that is believed where only a backlog can confirm it. Less finds a lower cost sooner,
    /// and makes backlogs to do so.
    unconfirmed_share: f64 = 0.95,
    /// The longest that a running task may take to load or to stop. Less gives up on slow loaders, and more pays longer
    /// for tasks that a bottleneck keeps idle.
    longest_boot: Seconds = Seconds(600.0),

    // The ceiling.
    /// The factor by which a trial raises the count. More recovers sooner, and wastes more on a bottleneck.
    trial_step: f64 = 2.0,
    /// Added tasks are futile below this share of the work that they should bring. More stops growth that still helps.
    least_return: f64 = 0.3,
    /// The time until the first trial, which doubles after each that fails. Less recovers sooner, and costs tasks.
    trial_pause: Seconds = Seconds(600.0),

    // The guard.
    /// The minutes of ages before the guard trusts them. Fewer scale in sooner, and may miss a long job.
    watched_minutes: usize = 5,
    /// The workers beyond the load, for each unit of it, that stay while the budget of cuts is scarce. Fewer waste it on
    /// small surpluses.
    scarce_reserve: f64 = 0.7,
    /// A budget that is not far above this many jobs is scarce even while it is unspent. More leaves large budgets unused.
    small_budget: f64 = 10.0,
    /// The chance of outlasting a stop at which the default budget has faded to none. It begins to fade at half of
    /// that. At 1/e, the mean job is as long as the stop timeout. More cuts some of those, and less holds more tasks.
    mostly_outlast: f64 = 0.367,
}

/// Declares `Mechanism` together with the list of its variants.
macro_rules! mechanisms {
    ($($name:ident,)*) => {
        /// The parts of the controller that can be left out whole. The manual's page on the model has a sentence for each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Mechanism {
            $($name,)*
        }

        impl Mechanism {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

mechanisms! {
    Trend,
    Margin,
    Standby,
    Deadlines,
    Forecast,
    LearntConcurrency,
    ChangeOfCost,
    Parked,
    Batches,
    Loading,
    Ceiling,
    Overdue,
}

impl Tuning {
    pub fn has(&self, mechanism: Mechanism) -> bool {
        self.without != Some(mechanism)
    }

    /// Returns how far chance may move a count whose mean is `expected`.
    pub fn noise(&self, expected: f64) -> f64 {
        self.sigmas * expected.sqrt()
    }

    /// Returns how far chance may set two counts apart that both have the mean `expected`.
    pub fn noise_in_difference(&self, expected: f64) -> f64 {
        self.noise(expected + expected)
    }

    /// Returns true if either figure is clearly higher than the other.
    pub fn differ_clearly(&self, a: f64, b: f64) -> bool {
        (a / b).max(b / a) >= self.clear_factor
    }

    /// Returns true if more tasks are missing than are usually being replaced.
    pub fn are_too_many_missing(&self, missing: u32, asked: u32) -> bool {
        missing > (f64::from(asked) * self.tolerance) as u32
    }

    /// Returns the count to which a trial raises so many tasks.
    pub fn trial_count(&self, tasks: f64) -> u32 {
        (tasks * self.trial_step).ceil() as u32
    }

    /// Returns the lowest count that is clearly more than so many tasks.
    pub fn clearly_more(&self, tasks: u32) -> u32 {
        (f64::from(tasks) * self.clear_factor).ceil() as u32
    }

    /// Returns how many more tasks to ask of a target that has failed to start some, to see whether it can again.
    pub fn retried_launches(&self, tasks: u32) -> u32 {
        (f64::from(tasks) / self.tolerance.recip().round()).ceil() as u32
    }
}

impl Default for &Tuning {
    fn default() -> Self {
        &Tuning::DEFAULT
    }
}
