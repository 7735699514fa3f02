//! The real workers in `tests/workers`. Each job sleeps, and notes its `begin` and its `end` in the file `$JOBS`.

use std::path::{Path, PathBuf};

use super::servers::{Server, contained};
use super::{NOWHERE, Running, project_file, sealed};

#[derive(Clone, Copy, Debug)]
pub enum Worker {
    Celery,
    SupervisedCelery,
    Sidekiq,
    BullMq,
    Bull,
    PgBoss,
    SqsConsumer,
}

impl Worker {
    pub fn folder(self) -> PathBuf {
        project_file("tests/workers").join(match self {
            Self::Celery | Self::SupervisedCelery => "celery",
            Self::Sidekiq => "sidekiq",
            Self::BullMq => "bullmq",
            Self::Bull => "bull",
            Self::PgBoss => "pg-boss",
            Self::SqsConsumer => "sqs-consumer",
        })
    }

    /// What an application would have in a file of its own.
    pub fn own_flags(self) -> &'static [&'static str] {
        match self {
            Self::Sidekiq => &["-r", "./jobs.rb", "-c", "2", "-q", "jobs"],
            _ => &[],
        }
    }

    pub fn variables(self, server: &Server) -> Vec<(&'static str, String)> {
        let name = match self {
            Self::SqsConsumer => "AWS_ENDPOINT_URL_SQS",
            _ => "BROKER_URL",
        };
        let path = std::env::var("PATH").unwrap();
        vec![
            (name, server.url.clone()),
            ("PATH", path),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ]
    }

    /// It works on two jobs at once.
    pub fn start(self, server: &Server, jobs: &Path) -> Running {
        let words: &[&str] = match self {
            Self::Celery | Self::SupervisedCelery => &["celery", "-A", "shop", "worker"],
            Self::Sidekiq => &["sidekiq"],
            Self::BullMq | Self::Bull | Self::PgBoss | Self::SqsConsumer => &["node", "worker.js"],
        };
        let mut command = contained(&[words, self.own_flags()].concat());
        Running(
            command
                .envs(self.variables(server))
                .env("JOBS", jobs)
                .current_dir(self.folder())
                .spawn()
                .unwrap(),
        )
    }

    /// Puts jobs of so many seconds on the queue `jobs`, and returns their ids.
    pub fn send(self, server: &Server, count: usize, seconds: f64) -> Vec<String> {
        self.send_later(server, count, seconds, 0.0)
    }

    pub fn send_later(
        self,
        server: &Server,
        count: usize,
        seconds: f64,
        delay: f64,
    ) -> Vec<String> {
        let sender = match self {
            Self::Celery | Self::SupervisedCelery => ["python3", "shop.py"],
            Self::Sidekiq => ["ruby", "jobs.rb"],
            Self::BullMq | Self::Bull | Self::PgBoss | Self::SqsConsumer => ["node", "send.js"],
        };
        let mut command = sealed(sender[0], NOWHERE);
        command
            .arg(sender[1])
            .args([count.to_string(), seconds.to_string(), delay.to_string()]);
        let output = command
            .envs(self.variables(server))
            .current_dir(self.folder())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(String::from)
            .collect()
    }
}
