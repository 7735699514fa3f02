//! The values that trade one good against another. None can be configured.
//!
//! `cargo bench --bench tuning` halves and doubles each. What follows from AWS's behaviour or from a stored format is no
//! trade, and stands in the file that uses it.

use crate::units::Seconds;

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

macro_rules! tuning {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Tuning {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Tuning {
            pub const DEFAULT: Self = Self { $($name: $value,)* };

            /// For each value: its name, and the tuning in which it alone is so many times as large.
            pub fn each_scaled(factor: f64) -> Vec<(&'static str, Self)> {
                vec![$((stringify!($name), Self { $name: Self::DEFAULT.$name.scaled(factor), ..Self::DEFAULT }),)*]
            }
        }
    };
}

tuning! {
    // The `wait` policy. These were chosen as a set, so a change to one shifts what the others are worth.

    /// Times (reaction time + job + `max_wait`) over which the load is smoothed. Less follows every clump, and more is
    /// slow in a rush.
    smoothing: f64 = 1.2,
    /// Standard deviations within which a rise of the load is no trend. Fewer launch tasks for chance.
    trend_noise: f64 = 2.0,
    /// Spare workers for each unit of margin and of the load's square root. More cost more, and are late less.
    spare: f64 = 1.5,
    /// The share of `max_wait` that the backlog may fill at no margin, and within which a batch is to begin. More is
    /// cheaper, and closer to late.
    aim: f64 = 0.9,
    /// How fast the margin shrinks that share, for each of its units.
    caution: f64 = 0.25,
    /// The share of `max_wait` in which an excess of backlog is worked off. Less costs launches.
    catch_up: f64 = 0.6,
    /// A backlog below the aim spares launches, at this share of the rate at which one above it adds workers. More is
    /// cheaper, and closer to late.
    ease: f64 = 0.4,
    /// The most tasks that it stops, of those that the steady load takes. More launches them again a few minutes later,
    /// and fewer leave a small service a task too many.
    eased_tasks: f64 = 1.0,
    /// Reaction times that messages must have left for tasks to be launched for their deadline. Fewer save more of them,
    /// with ever more tasks for ever less time.
    least_notice: f64 = 2.0,
    /// The time whose highest need is kept. More pays for idle tasks. Less launches them anew for a sender that runs
    /// once a minute.
    patience: Seconds = Seconds(60.0),
    /// The share of a tick that counts as reaction time. More runs more spare workers at one tick a minute.
    tick_in_reaction: f64 = 0.25,
    /// Margin for each factor of e by which the promise allows fewer late messages than 5%.
    strictness: f64 = 0.35,
    /// The margin of a new service. More keeps the first rush on time, at a cost for some hours.
    first_margin: f64 = 1.0,
    /// The margin of a queue that is never late. Less saves tasks, and leaves less for a surprise.
    lowest_margin: f64 = -1.0,
    /// It bounds what a hopeless promise costs.
    highest_margin: f64 = 5.0,
    /// The share of the allowed lateness at which the margin rests. The remainder is for the rush to come.
    lateness_used: f64 = 0.4,
    /// The time in which the margin rises by 1, if just the allowed share is late. Less follows chance.
    margin_rise: Seconds = Seconds(14_400.0),
    /// The share of `max_wait` from which a wait is taken for late, since readings miss its peak. The late count does so
    /// only for a wait that is worked out.
    nearly_late: f64 = 0.95,
    /// Messages by whose time a wait that is worked out from counts is doubted. More is safer on a slow queue, and costs more.
    doubted_messages: f64 = 2.0,
    /// The most that this doubt may be, as a share of `max_wait`. More takes a lone message's wait for late.
    most_doubt: f64 = 0.25,
    /// A late moment weighs as its load against the usual load, up to this. More lets one freak rush cost a day.
    heaviest_moment: f64 = 3.0,
    /// Idle workers for each message that may come in a reaction time. More buys tasks that a batch of long jobs cannot
    /// use.
    idle_allowance: f64 = 2.0,
    /// The factor by which lateness raises the count. More recovers sooner from a wrong figure, and overshoots.
    overdue_step: f64 = 1.5,
    /// Times (`max_wait` + reaction time + job) in which a late backlog must be due to clear. Less overrules the model
    /// sooner.
    clears_within: f64 = 2.0,
    /// Turns that a weighted queue gets for each of its jobs. More covers bad luck in the workers' draws.
    spare_turns: f64 = 1.25,
    /// How long a need counts while the service time is unknown. Less saves tasks, and flaps.
    search_patience: Seconds = Seconds(600.0),
    /// The share of `max_wait` from which a backlog makes that search double. More leaves time for fewer doublings.
    search_from: f64 = 0.25,
    /// The share of the time left in which the search wants a backlog gone. More trusts an age that may be too low.
    search_deadline: f64 = 0.5,
    /// Standard deviations above the busy workers that the search keeps. Fewer let backlogs build.
    search_spare: f64 = 2.0,
    /// The share of the tasks that go at a time where no job can be seen. More overshoots further.
    search_step_in: f64 = 0.25,
    /// Under `backlog`, a task goes once the others would be at this share of the target. More flaps.
    clearly_below: f64 = 0.9,
    /// How long an empty queue keeps its last task under a tight promise. Less makes more messages wait for a start.
    longest_idle: Seconds = Seconds(1800.0),
    /// The share of the allowed lateness that messages which find no task may use. Less keeps more last tasks for good.
    lateness_for_waking: f64 = 0.5,
    /// Minutes in a row with traffic, from which empty readings do not end it. Fewer keep the last task for a trickle.
    flowing_minutes: usize = 3,
    /// Start-up times by which a scheduled minimum begins early. More lets slow starters make it.
    schedule_lead: f64 = 1.5,

    // The forecast.

    /// Start-up times by which tasks for a forecast rise are asked for ahead. More lets slow starters make it.
    forecast_lead: f64 = 1.1,
    /// The share of the changes' variance that a cycle must explain. With less, the luckiest of a hundred passes on noise.
    least_skill: f64 = 0.15,
    /// Earlier repeats that a cycle of up to two hours consults. Fewer follow a new one sooner, and an odd one too.
    short_repeats: usize = 5,
    /// Minutes on which such a cycle is tried. Fewer believe it sooner, and by chance.
    short_trial: usize = 180,
    /// Standard deviations by which a monthly rise must stand out, beside doubling the traffic. Fewer expect chance.
    monthly_rise: f64 = 5.0,
    /// Messages a day after a long silence, from which they are a habit. Fewer keep a last task for a stray one.
    least_wakings: usize = 3,

    // The service time, the start-up time and the stall.

    /// The share of inferred jobs that counts as load. At 1, a service time that is too high would keep itself for
    /// ever.
    inferred_share: f64 = 0.5,
    /// Jobs on which the service time rests. Fewer follow a change sooner, and chance too.
    measured_jobs: f64 = 200.0,
    /// The same in minutes.
    measured_minutes: f64 = 10.0,
    /// Jobs that the figure from before the last hour counts for. More steadies a sparse queue.
    earlier_jobs: f64 = 10.0,
    /// The newest tasks whose start-up times are averaged. Fewer follow a change sooner, and chance too.
    measured_launches: usize = 20,
    /// The factor by which jobs must grow for earlier ones to be forgotten. Less forgets them by chance.
    other_kind_of_job: f64 = 5.0,
    /// Jobs that should have been done meanwhile, for that to be believed. Fewer follow sooner, and chance too.
    missing_jobs: f64 = 50.0,
    /// Minutes over which the jobs done bound their length, where jobs cannot be counted. Fewer bound it more loosely.
    busiest_minutes: usize = 5,
    /// Standard deviations that are taken off those jobs. Fewer may make the service time too short.
    luck: f64 = 2.0,
    /// Minutes of ages before the guard trusts them. Fewer scale in sooner, and may miss a long job.
    watched_minutes: f64 = 5.0,
    /// The least time before a missing task is given up on. Less takes a slow start for a stall.
    slowest_start: Seconds = Seconds(300.0),
    /// The same in start-up times.
    overdue_start: f64 = 3.0,
    /// Of so many tasks, one may be missing because it is being replaced. More notices a shortage sooner, and by chance.
    one_replaced_in: usize = 10,
    /// For so many tasks, one more is asked for where tasks have not been starting. Fewer recover sooner, and fail more.
    one_tried_in: usize = 10,
    /// Minutes that are compared at a time. Fewer find a stall sooner, and by chance.
    compared_minutes: usize = 3,
    /// The factor between two counts of workers that are worth comparing. Less finds a stall sooner, and by chance.
    telling_growth: f64 = 1.4,
    /// Added workers are futile below this share of the work that they should bring. More stops growth that still
    /// helps.
    least_return: f64 = 0.2,
    /// Standard deviations by which a stall must stand out. A false one makes messages late.
    beyond_doubt: f64 = 3.0,
    /// The time between trials of whether a stall has passed. Less recovers sooner, and costs launches.
    trial_every: Seconds = Seconds(600.0),

    // Readings.

    /// Waiting messages for each job that are believed at once beside idle workers. Less delays true rushes.
    flood: f64 = 2.0,
    /// The share of the workers from which none counts as idle for that. More doubts floods beside workers that rest.
    nearly_full: f64 = 0.9,
    /// Workers for each job, beside a backlog, from which they count as idle. Less takes rests for a limit.
    idle_factor: f64 = 1.4,
    /// How long they must be idle before the count at most doubles, or a FIFO queue's groups are taken for the limit.
    /// Less holds back tasks that boot slowly.
    idle_for: Seconds = Seconds(55.0),
    /// The same, before any other queue is taken to have a limit.
    limited_for: Seconds = Seconds(115.0),
    /// The share by which more workers may hold more jobs, and still be no busier. More takes rests for a limit.
    no_busier: f64 = 0.15,
    /// The least age of an orphan. A younger job may be on a task that is still stopping.
    youngest_orphan: Seconds = Seconds(600.0),
    /// The share of parked messages from which jobs are inferred and not counted. Less gives up a good count sooner.
    noticeably_parked: f64 = 0.2,
    /// Service times. While a message is this old, parked ones stay suspected. Less suspects long jobs.
    still_parked: f64 = 10.0,
    /// Service times from which a message's age alone raises that suspicion.
    surely_parked: f64 = 25.0,
    /// The same, as the least age.
    youngest_parked: Seconds = Seconds(300.0),
    /// Minutes in a row that must show such a message. Fewer suspect one long job.
    parked_minutes: usize = 3,
    /// Minutes of SQS's own metrics that are searched for parked messages, or for a queue that empties between ticks. More
    /// remembers what has passed.
    recent_minutes: usize = 10,
    /// Service times for which a stopped task may still hold a job. Fewer take its job for parked.
    finishing: f64 = 2.0,
    /// The factor by which a stated service time exceeds the messages' ages, if they are deleted on receipt. Less holds
    /// tasks for jobs that have ended.
    deleted_early: f64 = 2.0,
    /// The expected number of such jobs, below which none is taken to be running. More frees tasks sooner, and risks a cut.
    negligible_jobs: f64 = 0.05,
    /// Service times for which a hidden job may run on. Less frees tasks sooner, and risks a cut.
    longest_hidden_job: f64 = 10.0,
    /// The same, where no service time is known.
    longest_unknown_job: Seconds = Seconds(1800.0),
    /// Jobs that the traffic must explain before a low count is doubted. Fewer hold tasks on a sparse queue.
    surely_some_jobs: f64 = 2.0,
    /// The factor by which that count must fall short. Less holds tasks after every rush.
    far_too_low: f64 = 4.0,
    /// The factor over what the jobs explain from which a counter has jumped. Less refuses true bursts of short jobs.
    jump_factor: f64 = 8.0,
    /// The same in jobs, on top, so that chance is no jump.
    jump_jobs: f64 = 30.0,
    /// The factor over what the jobs' ages explain from which a counter of duplicates is set aside.
    inflated_factor: f64 = 2.0,
    /// How long a change of the count blurs which tasks are at work. Less finds a concurrency sooner, and a wrong one.
    settling: Seconds = Seconds(180.0),
    /// The share by which a task's jobs may fall short of its concurrency under a backlog. More believes a wrong one.
    nearly_whole: f64 = 0.03,

    // Guards and pairs.

    /// The share of the budget of cuts that is spent. The remainder covers their scatter.
    budget_used: f64 = 0.9,
    /// Workers beyond the load, for each unit of it, that stay while the budget is scarce. Fewer waste it on small surpluses.
    scarce_reserve: f64 = 0.7,
    /// Jobs. A budget that is not far above this is scarce even while it is unspent. More leaves large budgets unused.
    small_budget: f64 = 10.0,
    /// The chance of outlasting a stop at which the default budget has faded to none. It begins to fade at half of
    /// that. At 1/e, the mean job is as long as the stop timeout. More cuts some of those, and less holds more tasks.
    mostly_outlast: f64 = 0.367,
    /// Start-up times after which a pair's second service stands in. Less pays twice for slow starters.
    stand_in_after: f64 = 1.5,
}

impl Tuning {
    pub fn are_too_many_missing(&self, missing: u32, asked: u32) -> bool {
        missing > asked / self.one_replaced_in as u32
    }

    pub fn trial_tasks(&self, tasks: u32) -> u32 {
        tasks.div_ceil(self.one_tried_in as u32)
    }
}

impl Default for &Tuning {
    fn default() -> Self {
        &Tuning::DEFAULT
    }
}
