//! The statements for five libraries, one for each figure. Each is written so that the library's own indexes serve it.

use crate::control::COHORTS_A_LOG;

/// The count at which a poll stops counting, so that a longer backlog costs no more to read.
pub const QUICK_COUNT_LIMIT: u32 = 100_000;
/// The count at which the full count of a long backlog stops.
pub const FULL_COUNT_LIMIT: u32 = 2_000_000;

/// Where one library keeps its jobs.
pub struct Preset {
    pub schema: &'static str,
    /// The table with a row for every job.
    pub jobs_table: &'static str,
    /// The column of `jobs_table` that names a job's queue.
    pub queue_column: &'static str,
    waiting: Rows,
    busy: Rows,
    done: Rows,
    /// The rows that show that the queue has ever had a job.
    any: Rows,
    pub pauses: Option<Pauses>,
}

/// Where a library notes that a queue is paused.
#[derive(Clone, Copy)]
pub struct Pauses {
    pub table: &'static str,
    /// The condition for the row that pauses the queue.
    row: &'static str,
    /// A condition that shows that the workers ignore the pause, for a library that lets them.
    ignored: Option<&'static str>,
}

const fn pauses(table: &'static str, row: &'static str) -> Option<Pauses> {
    Some(Pauses {
        table,
        row,
        ignored: None,
    })
}

/// The rows of some of the jobs in the queue whose name is `$1`.
#[derive(Clone, Copy)]
struct Rows {
    /// The SQL that follows `FROM`, with its `WHERE` clause.
    from: &'static str,
    /// The column that says when such a job fell due, began or ended.
    time: &'static str,
    needed_index: Option<NeededIndex>,
}

/// An index without which a statement reads the whole table.
#[derive(Clone, Copy)]
pub struct NeededIndex {
    /// The column that sets the wanted rows apart from the rest.
    pub column: &'static str,
    /// The end of a `CREATE INDEX` statement, after the table's name.
    pub definition: &'static str,
}

const fn rows(from: &'static str, time: &'static str) -> Rows {
    Rows {
        from,
        time,
        needed_index: None,
    }
}

impl Rows {
    const fn needing_index(self, column: &'static str, definition: &'static str) -> Self {
        Self {
            needed_index: Some(NeededIndex { column, definition }),
            ..self
        }
    }
}

/// The statement for one figure.
#[derive(Clone)]
pub struct Query {
    /// The figure's name, which completes the sentence "... are unknown".
    pub subject: &'static str,
    pub sql: String,
    pub needed_index: Option<NeededIndex>,
}

const PG_BOSS: Preset = Preset {
    schema: "pgboss",
    jobs_table: "job",
    queue_column: "name",
    waiting: rows(
        "job WHERE name = $1 AND state < 'active' AND start_after <= now()",
        "start_after",
    ),
    busy: rows("job WHERE name = $1 AND state = 'active'", "started_on")
        .needing_index("state", "(name, started_on) WHERE state = 'active'"),
    done: rows("job WHERE name = $1", "completed_on")
        .needing_index("completed_on", "(name, completed_on)"),
    any: rows("job WHERE name = $1", "").needing_index("name", "(name)"),
    // Before version 12.40 there is no such column.
    pauses: pauses(
        "queue",
        "name = $1 AND to_jsonb(pause) ->> 'paused_on' IS NOT NULL",
    ),
};

/// The preset for pg-boss 12.19 and later, whose index leaves blocked jobs out.
const PG_BOSS_WITH_BLOCKING: Preset = Preset {
    waiting: rows(
        "job WHERE name = $1 AND state < 'active' AND NOT blocked AND start_after <= now()",
        "start_after",
    ),
    ..PG_BOSS
};

const SOLID_QUEUE: Preset = Preset {
    schema: "public",
    jobs_table: "solid_queue_jobs",
    queue_column: "queue_name",
    waiting: rows(
        "(SELECT created_at AS due FROM solid_queue_ready_executions WHERE queue_name = $1 UNION ALL \
         SELECT scheduled_at FROM solid_queue_scheduled_executions WHERE queue_name = $1 AND scheduled_at <= now()) jobs",
        "due",
    ),
    // A join might begin with the queue's finished jobs.
    busy: rows(
        "solid_queue_claimed_executions claim WHERE (SELECT queue_name FROM solid_queue_jobs WHERE id = claim.job_id) = $1",
        "created_at",
    ),
    done: rows("solid_queue_jobs WHERE queue_name = $1", "finished_at")
        .needing_index("finished_at", "(queue_name, finished_at)"),
    any: rows("solid_queue_jobs WHERE queue_name = $1", "")
        .needing_index("queue_name", "(queue_name)"),
    pauses: pauses("solid_queue_pauses", "queue_name = $1"),
};

// In the next three presets, `|| ''` keeps the planner from an index that leads to all of a queue's finished jobs.
const GOOD_JOB: Preset = Preset {
    schema: "public",
    jobs_table: "good_jobs",
    queue_column: "queue_name",
    waiting: rows(
        "good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at IS NULL \
         AND coalesce(scheduled_at, created_at) <= now()",
        "coalesce(scheduled_at, created_at)",
    ),
    busy: rows(
        "good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at IS NOT NULL",
        "performed_at",
    ),
    done: rows("good_jobs WHERE queue_name || '' = $1", "finished_at")
        .needing_index("finished_at", "(finished_at)"),
    any: rows("good_jobs WHERE queue_name = $1", "").needing_index("queue_name", "(queue_name)"),
    pauses: Some(Pauses {
        table: "good_job_settings",
        row: "key = 'pauses' AND jsonb_exists(value -> 'queues', $1)",
        // Workers obey only with `enable_pauses`, which the database does not show.
        // A job that began since the pause shows that they do not obey.
        ignored: Some(
            "EXISTS (SELECT FROM good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at > pause.updated_at) \
             OR EXISTS (SELECT FROM (SELECT queue_name, performed_at FROM good_jobs WHERE finished_at > now() - interval '10 minutes' \
             ORDER BY finished_at DESC LIMIT 1000) newest WHERE queue_name = $1 AND performed_at > pause.updated_at)",
        ),
    }),
};

const OBAN: Preset = Preset {
    schema: "public",
    jobs_table: "oban_jobs",
    queue_column: "queue",
    waiting: rows(
        "oban_jobs WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
        "scheduled_at",
    ),
    busy: rows("oban_jobs WHERE queue = $1 AND state = 'executing'", "attempted_at"),
    done: rows("oban_jobs WHERE queue || '' = $1", "completed_at").needing_index("completed_at", "(completed_at)"),
    any: rows("oban_jobs WHERE queue = $1 AND state IN ('scheduled', 'retryable', 'completed', 'discarded')", "")
        .needing_index("queue", "(state, queue)"),
    pauses: None,
};

const RIVER: Preset = Preset {
    schema: "public",
    jobs_table: "river_job",
    queue_column: "queue",
    waiting: rows(
        "river_job WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
        "scheduled_at",
    ),
    busy: rows("river_job WHERE queue = $1 AND state = 'running'", "attempted_at"),
    done: rows("river_job WHERE queue || '' = $1 AND state IN ('completed', 'cancelled', 'discarded')", "finalized_at")
        .needing_index("finalized_at", "(state, finalized_at)"),
    any: rows("river_job WHERE queue = $1 AND state IN ('scheduled', 'retryable', 'completed', 'discarded')", "")
        .needing_index("queue", "(state, queue)"),
    pauses: pauses("river_queue", "name = $1 AND paused_at IS NOT NULL"),
};

impl Preset {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pg-boss" => PG_BOSS,
            "solid_queue" => SOLID_QUEUE,
            "good_job" => GOOD_JOB,
            "oban" => OBAN,
            "river" => RIVER,
            _ => return None,
        })
    }

    /// Returns the preset for the version of the library that has these columns in its table of jobs.
    pub fn for_columns(self, columns: &[String]) -> Self {
        let can_block = self.jobs_table == PG_BOSS.jobs_table
            && columns.iter().any(|column| column == "blocked");
        if can_block {
            PG_BOSS_WITH_BLOCKING
        } else {
            self
        }
    }

    /// Returns the query for the waiting jobs and the oldest wait. The wait is NULL if the count reached its limit.
    pub fn waiting(&self) -> Query {
        let Rows {
            from,
            time,
            needed_index,
        } = self.waiting;
        let sql = format!(
            "SELECT count(*) AS waiting, CASE WHEN count(*) < {QUICK_COUNT_LIMIT} THEN extract(epoch FROM now() - min(at)) END AS oldest_age \
             FROM (SELECT {time}::timestamptz AS at FROM {from} LIMIT {QUICK_COUNT_LIMIT}) counted"
        );
        Query {
            subject: "the waiting jobs",
            sql,
            needed_index,
        }
    }

    /// Returns the query that counts a backlog beyond `QUICK_COUNT_LIMIT`.
    pub fn full_count(&self) -> Query {
        let sql = format!(
            "SELECT count(*) AS waiting_in_all FROM (SELECT FROM {} LIMIT {FULL_COUNT_LIMIT}) counted",
            self.waiting.from
        );
        Query {
            subject: "the jobs beyond the first count",
            sql,
            needed_index: None,
        }
    }

    /// Returns the query that asks whether a queue is paused, if the library has pauses.
    pub fn pause(&self) -> Option<Query> {
        let Pauses {
            table,
            row,
            ignored,
        } = self.pauses?;
        let sql = format!(
            "SELECT EXISTS (SELECT FROM {table} pause WHERE {row} AND NOT ({})) AS paused, {} AS pause_is_optional",
            ignored.unwrap_or("false"),
            ignored.is_some()
        );
        Some(Query {
            subject: "the pauses",
            sql,
            needed_index: None,
        })
    }

    /// Returns the query for the running jobs and the cohorts of their ages.
    pub fn running(&self) -> Query {
        let Rows {
            from,
            time,
            needed_index,
        } = self.busy;
        let age = format!("greatest(extract(epoch FROM now() - {time}::timestamptz), 0)::float8");
        let cohorts = format!(
            "SELECT count(*) AS jobs, round(max(age)) AS oldest, round(min(age)) AS youngest \
             FROM (SELECT {age} AS age FROM {from} LIMIT {QUICK_COUNT_LIMIT}) counted GROUP BY floor(ln(1 + age) * {COHORTS_A_LOG})"
        );
        let sql = format!(
            "SELECT coalesce(sum(jobs), 0) AS busy, coalesce(json_agg(json_build_array(jobs, oldest, youngest)), '[]') AS ages \
             FROM ({cohorts}) cohorts"
        );
        Query {
            subject: "the running jobs",
            sql,
            needed_index,
        }
    }

    /// Returns the query for the jobs that ended in the last minute.
    pub fn done(&self) -> Query {
        let Rows {
            from,
            time,
            needed_index,
        } = self.done;
        let rows = format!(
            "SELECT FROM {from} AND {time} > now() - interval '1 minute' LIMIT {QUICK_COUNT_LIMIT}"
        );
        let sql = format!("SELECT count(*) AS done_last_minute FROM ({rows}) done");
        Query {
            subject: "the jobs that get done",
            sql,
            needed_index,
        }
    }

    /// Returns the query that asks whether the table has any trace of a queue.
    pub fn existence(&self) -> Query {
        let sql = format!("SELECT EXISTS (SELECT FROM {}) AS found", self.any.from);
        Query {
            subject: "the queue's past jobs",
            sql,
            needed_index: self.any.needed_index,
        }
    }
}
