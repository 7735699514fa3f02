//! The statements for five libraries, one for each figure. Each is written so that the library's own indexes serve it.

use crate::control::COHORTS_A_LOG;

/// No count of a tick goes beyond the first, so a longer backlog costs no more to read. Once a minute, it goes to the second.
pub const MOST_ROWS: u32 = 100_000;
pub const MOST_WAITING: u32 = 2_000_000;

pub struct Preset {
    pub schema: &'static str,
    /// The table with a row for every job, and its column with the queue's name.
    pub jobs: (&'static str, &'static str),
    waiting: Rows,
    busy: Rows,
    done: Rows,
    /// Any job of the queue.
    any: Rows,
    pub pauses: Option<Pauses>,
}

/// Where a library notes that a queue is paused.
#[derive(Clone, Copy)]
pub struct Pauses {
    pub table: &'static str,
    /// The condition for the row that pauses the queue.
    row: &'static str,
    /// For a library whose workers may be set to ignore pauses: a condition that shows that they ignore this row.
    ignored: Option<&'static str>,
}

const fn pauses(table: &'static str, row: &'static str) -> Option<Pauses> {
    Some(Pauses {
        table,
        row,
        ignored: None,
    })
}

/// Some of a queue's jobs, whose name is `$1`.
#[derive(Clone, Copy)]
struct Rows {
    from: &'static str,
    /// The column of the time that matters for them.
    time: &'static str,
    /// The column that sets them apart from the finished rows, and an index that would serve it.
    needs: Option<(&'static str, &'static str)>,
}

const fn rows(from: &'static str, time: &'static str) -> Rows {
    Rows {
        from,
        time,
        needs: None,
    }
}

impl Rows {
    const fn needing(self, column: &'static str, index: &'static str) -> Self {
        Self {
            needs: Some((column, index)),
            ..self
        }
    }
}

/// The statement for one figure.
#[derive(Clone)]
pub struct Query {
    /// In words, as in "... are unknown".
    pub what: &'static str,
    pub sql: String,
    /// Unless an index narrows the rows down by this column, the statement reads the whole table. With that index.
    pub needs: Option<(&'static str, &'static str)>,
}

const PG_BOSS: Preset = Preset {
    schema: "pgboss",
    jobs: ("job", "name"),
    waiting: rows(
        "job WHERE name = $1 AND state < 'active' AND start_after <= now()",
        "start_after",
    ),
    busy: rows("job WHERE name = $1 AND state = 'active'", "started_on")
        .needing("state", "(name, started_on) WHERE state = 'active'"),
    done: rows("job WHERE name = $1", "completed_on")
        .needing("completed_on", "(name, completed_on)"),
    any: rows("job WHERE name = $1", "").needing("name", "(name)"),
    // Before version 12.40 there is no such column.
    pauses: pauses(
        "queue",
        "name = $1 AND to_jsonb(pause) ->> 'paused_on' IS NOT NULL",
    ),
};

/// From pg-boss 12.19, whose index leaves blocked jobs out.
const PG_BOSS_WITH_BLOCKING: Preset = Preset {
    waiting: rows(
        "job WHERE name = $1 AND state < 'active' AND NOT blocked AND start_after <= now()",
        "start_after",
    ),
    ..PG_BOSS
};

const SOLID_QUEUE: Preset = Preset {
    schema: "public",
    jobs: ("solid_queue_jobs", "queue_name"),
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
        .needing("finished_at", "(queue_name, finished_at)"),
    any: rows("solid_queue_jobs WHERE queue_name = $1", "").needing("queue_name", "(queue_name)"),
    pauses: pauses("solid_queue_pauses", "queue_name = $1"),
};

// In the next three, `|| ''` keeps the planner from an index that leads to all of a queue's finished jobs.
const GOOD_JOB: Preset = Preset {
    schema: "public",
    jobs: ("good_jobs", "queue_name"),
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
        .needing("finished_at", "(finished_at)"),
    any: rows("good_jobs WHERE queue_name = $1", "").needing("queue_name", "(queue_name)"),
    pauses: Some(Pauses {
        table: "good_job_settings",
        row: "key = 'pauses' AND jsonb_exists(value -> 'queues', $1)",
        // Workers obey only with `enable_pauses`, which the database does not show. A job that began since the pause does.
        ignored: Some(
            "EXISTS (SELECT FROM good_jobs WHERE queue_name = $1 AND finished_at IS NULL AND performed_at > pause.updated_at) \
             OR EXISTS (SELECT FROM (SELECT queue_name, performed_at FROM good_jobs WHERE finished_at > now() - interval '10 minutes' \
             ORDER BY finished_at DESC LIMIT 1000) newest WHERE queue_name = $1 AND performed_at > pause.updated_at)",
        ),
    }),
};

const OBAN: Preset = Preset {
    schema: "public",
    jobs: ("oban_jobs", "queue"),
    waiting: rows(
        "oban_jobs WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
        "scheduled_at",
    ),
    busy: rows("oban_jobs WHERE queue = $1 AND state = 'executing'", "attempted_at"),
    done: rows("oban_jobs WHERE queue || '' = $1", "completed_at").needing("completed_at", "(completed_at)"),
    any: rows("oban_jobs WHERE queue = $1 AND state IN ('scheduled', 'retryable', 'completed', 'discarded')", "")
        .needing("queue", "(state, queue)"),
    pauses: None,
};

const RIVER: Preset = Preset {
    schema: "public",
    jobs: ("river_job", "queue"),
    waiting: rows(
        "river_job WHERE queue = $1 AND state IN ('available', 'scheduled', 'retryable') AND scheduled_at <= now()",
        "scheduled_at",
    ),
    busy: rows("river_job WHERE queue = $1 AND state = 'running'", "attempted_at"),
    done: rows("river_job WHERE queue || '' = $1 AND state IN ('completed', 'cancelled', 'discarded')", "finalized_at")
        .needing("finalized_at", "(state, finalized_at)"),
    any: rows("river_job WHERE queue = $1 AND state IN ('scheduled', 'retryable', 'completed', 'discarded')", "")
        .needing("queue", "(state, queue)"),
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

    /// For the version of the library that has these columns in its table of jobs.
    pub fn with_columns(self, columns: &[String]) -> Self {
        let can_block =
            self.jobs == PG_BOSS.jobs && columns.iter().any(|column| column == "blocked");
        if can_block {
            PG_BOSS_WITH_BLOCKING
        } else {
            self
        }
    }

    /// Of a count that was cut short, the oldest row is not known.
    pub fn waiting(&self) -> Query {
        let Rows { from, time, needs } = self.waiting;
        let sql = format!(
            "SELECT count(*) AS waiting, CASE WHEN count(*) < {MOST_ROWS} THEN extract(epoch FROM now() - min(at)) END AS oldest_age \
             FROM (SELECT {time}::timestamptz AS at FROM {from} LIMIT {MOST_ROWS}) counted"
        );
        Query {
            what: "the waiting jobs",
            sql,
            needs,
        }
    }

    pub fn all_waiting(&self) -> Query {
        let sql = format!(
            "SELECT count(*) AS waiting_in_all FROM (SELECT FROM {} LIMIT {MOST_WAITING}) counted",
            self.waiting.from
        );
        Query {
            what: "the jobs beyond the first count",
            sql,
            needs: None,
        }
    }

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
            what: "the pauses",
            sql,
            needs: None,
        })
    }

    fn running(&self) -> Query {
        let Rows { from, time, needs } = self.busy;
        let age = format!("greatest(extract(epoch FROM now() - {time}::timestamptz), 0)::float8");
        let cohorts = format!(
            "SELECT count(*) AS jobs, round(max(age)) AS oldest, round(min(age)) AS youngest \
             FROM (SELECT {age} AS age FROM {from} LIMIT {MOST_ROWS}) counted GROUP BY floor(ln(1 + age) * {COHORTS_A_LOG})"
        );
        let sql = format!(
            "SELECT coalesce(sum(jobs), 0) AS busy, coalesce(json_agg(json_build_array(jobs, oldest, youngest)), '[]') AS ages \
             FROM ({cohorts}) cohorts"
        );
        Query {
            what: "the running jobs",
            sql,
            needs,
        }
    }

    pub fn others(&self) -> [Query; 2] {
        let Rows { from, time, needs } = self.done;
        let rows = format!(
            "SELECT FROM {from} AND {time} > now() - interval '1 minute' LIMIT {MOST_ROWS}"
        );
        let sql = format!("SELECT count(*) AS done_last_minute FROM ({rows}) done");
        [
            self.running(),
            Query {
                what: "the jobs that get done",
                sql,
                needs,
            },
        ]
    }

    pub fn existence(&self) -> Query {
        let sql = format!("SELECT EXISTS (SELECT FROM {}) AS found", self.any.from);
        Query {
            what: "the queue's past jobs",
            sql,
            needs: self.any.needs,
        }
    }
}
