//! The tables of five queue libraries, with the columns that headroom reads and the indexes that each library creates.

/// Each preset's tables are filled from the view `given (id, queue, stage, at)`, where a stage is `waiting`, `running`,
/// `done` or `later`.
const TIMED: &str = "
    CREATE VIEW timed AS SELECT *, CASE WHEN stage IN ('running', 'done') THEN at END AS began,
        CASE WHEN stage = 'done' THEN at END AS ended, repeat('x', 100) AS args,
        CASE stage WHEN 'waiting' THEN 'available' WHEN 'later' THEN 'scheduled' WHEN 'done' THEN 'completed' ELSE stage END AS state
    FROM given";

pub const PRESETS: [(&str, &str); 5] = [
    (
        "pg-boss",
        "CREATE SCHEMA pgboss; CREATE TYPE pgboss.job_state AS ENUM ('created', 'retry', 'active', 'completed', 'cancelled', 'failed');
        CREATE TABLE pgboss.job (name text, id int, state pgboss.job_state, start_after timestamptz, started_on timestamptz,
            completed_on timestamptz, data text) PARTITION BY LIST (name);
        CREATE TABLE pgboss.job_common PARTITION OF pgboss.job DEFAULT;
        INSERT INTO pgboss.job SELECT queue, id,
            CASE stage WHEN 'running' THEN 'active' WHEN 'done' THEN 'completed' ELSE 'created' END::pgboss.job_state, at, began, ended, args FROM timed;
        ALTER TABLE pgboss.job ADD PRIMARY KEY (name, id);
        CREATE INDEX ON pgboss.job (name, start_after) INCLUDE (id) WHERE state < 'active';
        GRANT USAGE ON SCHEMA pgboss TO headroom; GRANT SELECT ON pgboss.job TO headroom",
    ),
    (
        "oban",
        "CREATE TABLE oban_jobs AS SELECT id, queue, replace(state, 'running', 'executing') AS state, 0 AS priority,
            at AS scheduled_at, began AS attempted_at, ended AS completed_at, args FROM timed;
        CREATE INDEX ON oban_jobs (state, queue, priority, scheduled_at, id)",
    ),
    (
        "river",
        "CREATE TABLE river_job AS SELECT id, queue, state, 1 AS priority, at::timestamptz AS scheduled_at,
            began::timestamptz AS attempted_at, ended::timestamptz AS finalized_at, args FROM timed;
        CREATE INDEX ON river_job (state, queue, priority, scheduled_at, id);
        CREATE INDEX ON river_job (state, finalized_at) WHERE finalized_at IS NOT NULL",
    ),
    (
        "good_job",
        "CREATE TABLE good_jobs AS SELECT queue AS queue_name, at AS scheduled_at, at AS created_at, began AS performed_at,
            ended AS finished_at, args FROM timed;
        CREATE INDEX ON good_jobs (queue_name, scheduled_at) WHERE finished_at IS NULL;
        CREATE INDEX ON good_jobs (finished_at) WHERE finished_at IS NOT NULL",
    ),
    (
        "solid_queue",
        "CREATE TABLE solid_queue_jobs AS SELECT id, queue AS queue_name, at AS created_at, ended AS finished_at, args FROM timed;
        ALTER TABLE solid_queue_jobs ADD PRIMARY KEY (id); CREATE INDEX ON solid_queue_jobs (queue_name, finished_at);
        CREATE TABLE solid_queue_ready_executions AS SELECT queue AS queue_name, at AS created_at FROM timed WHERE stage = 'waiting';
        CREATE TABLE solid_queue_scheduled_executions AS SELECT queue AS queue_name, at AS scheduled_at FROM timed WHERE stage = 'later';
        CREATE TABLE solid_queue_claimed_executions AS SELECT id AS job_id, at AS created_at FROM timed WHERE stage = 'running';
        CREATE TABLE solid_queue_pauses (queue_name text)",
    ),
];

/// The queue `jobs` has one that has waited for 90 s, one that runs, one just done and one for later, and so many that
/// were done long ago. Another queue has one too.
pub fn given(finished: u32) -> String {
    format!(
        "SET TIME ZONE 'UTC'; CREATE VIEW given AS SELECT id, queue, stage, (now() AT TIME ZONE 'UTC') + make_interval(secs => due) AS at FROM (
            SELECT id + 5, 'jobs', 'done', -86400 + id / 100 FROM generate_series(1, {finished}) id UNION ALL VALUES
            (1, 'jobs', 'waiting', -90), (2, 'jobs', 'running', -20), (3, 'jobs', 'done', -1), (4, 'jobs', 'later', 900), (5, 'other', 'waiting', -500)
        ) jobs (id, queue, stage, due); {TIMED}"
    )
}

pub const GRANT: &str = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO headroom; ANALYZE";

/// The pages of tables and indexes that have been read, once every other session has ended.
pub const PAGES: &str = "
    DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'headroom') LOOP
        PERFORM pg_sleep(0.02), pg_stat_clear_snapshot(); END LOOP; END $$;
    SELECT sum(heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0)) FROM pg_statio_user_tables";
