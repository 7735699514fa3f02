//! A real Redis with Sidekiq's queues in it, which are filled without the cost of starting Ruby.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::servers::{self, Server};

pub struct Broker {
    pub server: Server,
    password: Option<&'static str>,
}

impl Broker {
    pub fn start() -> Self {
        Self {
            server: servers::redis(),
            password: None,
        }
    }

    pub fn with_password(password: &'static str) -> Self {
        Self {
            server: servers::redis_with("redis-server", &["--requirepass", password]),
            password: Some(password),
        }
    }

    /// Returns a QueueScaler's `broker`, which has no password.
    pub fn spec(&self) -> Value {
        json!({ "kind": "sidekiq", "url": self.server.url })
    }

    /// Puts so many messages on a queue. Even with none, Redis then knows the queue.
    pub fn send(&self, queue: &str, messages: usize) {
        let mut commands = redis::pipe();
        if let Some(password) = self.password {
            commands.cmd("AUTH").arg(password);
        }
        commands.sadd("queues", queue);
        let now = Timestamp::now().as_duration().as_secs_f64();
        for number in 0..messages {
            let message = json!({
                "class": "Work", "args": [1], "queue": queue, "jid": format!("{now}-{number}"), "enqueued_at": now,
            });
            commands.lpush(format!("queue:{queue}"), message.to_string());
        }
        let client = redis::Client::open(self.server.url.as_str()).unwrap();
        commands
            .exec(&mut client.get_connection().unwrap())
            .unwrap();
    }
}
