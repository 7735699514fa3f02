//! A connection to Redis or Valkey, alone or in a cluster.

use std::cell::RefCell;
use std::collections::HashMap;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue, IntoConnectionInfo, RedisError,
};
use redis::{TlsCertificates, cmd};

use super::{Login, TIME_LIMIT};
use crate::failure::{Answer, Failure, FailureKind};

/// Redis cannot send a part of a list's item. So once a key has given this many bytes, its payloads are left alone
/// for so many seconds.
const HEAVY: usize = 1 << 20;
const HEAVY_FOR: i64 = 600;
/// A search for keys asks for this many at a time, at most so many times.
const SCAN_STEP: usize = 1000;
const SCAN_STEPS: usize = 100;

#[derive(Default)]
pub struct Notes {
    is_cluster: bool,
    /// When each key was found heavy.
    heavy: RefCell<HashMap<String, i64>>,
}

#[derive(Clone)]
enum Link {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// Commands that are awaited together go out together, like a pipeline that may cross a cluster's slots.
pub struct Redis<'a> {
    link: Link,
    client: Client,
    notes: &'a Notes,
    now: i64,
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        match error.kind() {
            // These errors quote the answer, which may be a payload.
            ErrorKind::UnexpectedReturnType | ErrorKind::Parse => {
                Self::other("its answer is not what this kind of broker keeps there")
            }
            _ if error.is_cluster_error() => Self::new(FailureKind::Superseded, error.to_string()),
            _ => Self::other(error.to_string()),
        }
    }
}

/// Does the work, and does it again as a cluster's client if the server turns out to be one of several.
pub async fn with<T>(
    login: &Login<'_>,
    notes: &mut Notes,
    now: i64,
    work: impl AsyncFn(&Redis) -> Answer<Vec<Answer<T>>>,
) -> Answer<Vec<Answer<T>>> {
    notes.heavy.get_mut().retain(|_, at| (0..HEAVY_FOR).contains(&(now - *at)));
    loop {
        let answer = work(&Redis::connect(login, notes, now).await?).await;
        let moved = |failure: &Failure| failure.kind == FailureKind::Superseded;
        let is_cluster =
            answer.as_ref().map_or_else(moved, |each| each.iter().any(|one| one.as_ref().is_err_and(moved)));
        if notes.is_cluster || !is_cluster {
            return answer;
        }
        notes.is_cluster = true;
    }
}

impl<'a> Redis<'a> {
    async fn connect(login: &Login<'_>, notes: &'a Notes, now: i64) -> Answer<Self> {
        let info: ConnectionInfo = login.server.url.as_str().into_connection_info()?;
        let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(password) = login.password() {
            settings = settings.set_password(password);
        }
        let info = info.set_redis_settings(settings);
        let certificates = login.ca().map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem.into()) });
        let client = match certificates.clone() {
            Some(certificates) => Client::build_with_tls(info.clone(), certificates)?,
            None => Client::open(info.clone())?,
        };
        let link = if notes.is_cluster {
            let builder = ClusterClient::builder([info]).retries(1).response_timeout(TIME_LIMIT);
            let builder = certificates.into_iter().fold(builder, |builder, certificates| builder.certs(certificates));
            Link::Cluster(builder.build()?.get_async_connection().await?)
        } else {
            let patient = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            Link::Single(client.get_multiplexed_async_connection_with_config(&patient).await?)
        };
        Ok(Self { link, client, notes, now })
    }

    pub async fn get<T: FromRedisValue>(&self, command: &Cmd) -> Answer<T> {
        Ok(match self.link.clone() {
            Link::Single(mut link) => command.query_async(&mut link).await?,
            Link::Cluster(mut link) => command.query_async(&mut link).await?,
        })
    }

    /// For a command that takes only a key and counts something.
    pub async fn count(&self, command: &str, key: &str) -> Answer<u64> {
        self.get(cmd(command).arg(key)).await
    }

    pub fn is_heavy(&self, key: &str) -> bool {
        self.notes.heavy.borrow().contains_key(key)
    }

    /// Jobs as JSON. What cannot be read as JSON is left out.
    pub async fn payloads(&self, key: &str, command: &Cmd) -> Answer<Vec<serde_json::Value>> {
        let payloads: Vec<Vec<u8>> = self.get(command).await?;
        if payloads.iter().map(Vec::len).sum::<usize>() > HEAVY {
            self.notes.heavy.borrow_mut().insert(key.into(), self.now);
        }
        Ok(payloads.iter().filter_map(|bytes| serde_json::from_slice(bytes).ok()).collect())
    }

    /// The keys that match, and whether the search got through all. In a cluster it is not tried.
    pub async fn scan(&self, pattern: &str) -> Answer<(Vec<String>, bool)> {
        let (mut cursor, mut found) = (0_u64, Vec::new());
        for _ in (0..SCAN_STEPS).filter(|_| !self.notes.is_cluster) {
            let (next, keys): (u64, Vec<Vec<u8>>) =
                self.get(cmd("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(SCAN_STEP)).await?;
            found.extend(keys.iter().map(|key| String::from_utf8_lossy(key).into_owned()));
            if next == 0 {
                return Ok((found, true));
            }
            cursor = next;
        }
        Ok((found, false))
    }

    pub async fn subscribe(&self, channel: &str) -> Answer<PubSub> {
        let mut subscription = self.client.get_async_pubsub().await?;
        subscription.subscribe(channel).await?;
        Ok(subscription)
    }

    pub fn database(&self) -> i64 {
        self.client.get_connection_info().redis_settings().db()
    }

    /// The other databases that hold keys, in words. A user who may not ask learns nothing.
    pub async fn other_databases(&self) -> Vec<String> {
        let info: String = self.get(cmd("INFO").arg("keyspace")).await.unwrap_or_default();
        let numbers = info.lines().filter_map(|line| line.strip_prefix("db")?.split_once(':')?.0.parse::<i64>().ok());
        numbers
            .filter(|&number| number != self.database())
            .map(|number| format!("other keys in database {number}"))
            .collect()
    }
}

/// A queue's name, with its prefix where that is not the one in use.
pub fn described(queue: &str, prefix: &str, in_use: &str) -> String {
    match prefix {
        _ if prefix == in_use => queue.into(),
        "" => format!("{queue} (with no prefix)"),
        _ => format!("{queue} (with prefix {prefix})"),
    }
}
