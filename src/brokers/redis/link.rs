//! Connections to Redis or Valkey, alone or in a cluster.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, RedisConnectionInfo, RedisError, cmd,
    pipe,
};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use crate::brokers::login::Login;
use crate::brokers::reader::{Poll, with_causes};
use crate::brokers::tls::{self, Roots};
use crate::config::Server;
use crate::failure::{Answer, Failure};

/// A TCP stream, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

const DEFAULT_PORT: u16 = 6379;

/// The address of a server, which may be one of a cluster.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Node {
    host: String,
    port: u16,
}

/// One poll's connections to a Redis server or cluster. Commands that are awaited together go out together, like a
/// pipeline that may cross a cluster's slots.
pub struct Link {
    /// The node that the entry names, to which every command goes first.
    first_node: Node,
    settings: RedisConnectionInfo,
    tls: Option<TlsConnector>,
    connections: RefCell<HashMap<Node, Rc<OnceCell<MultiplexedConnection>>>>,
}

impl Link {
    /// Connects and logs in to the server of an entry.
    pub async fn open(server: &Server, poll: &Poll<'_>) -> Answer<Self> {
        let login = Login::to(server, poll.secrets).await?;
        let database = if login.path.is_empty() {
            login.parameter("db").unwrap_or("0".into())
        } else {
            login.path.clone()
        };
        let database = database.trim_end_matches('/').parse();
        let database = database
            .map_err(|_| Failure::other("end its URL with the database's number, such as /0"))?;
        let mut settings = RedisConnectionInfo::default()
            .set_skip_set_lib_name()
            .set_db(database);
        if !login.user.is_empty() {
            settings = settings.set_username(&login.user);
        }
        if let Some(password) = login.password() {
            settings = settings.set_password(password);
        }
        let has_tls = login.has_scheme(&["rediss", "valkeys"]);
        if login.ca.is_some() && !has_tls {
            return Err(Failure::other(
                "it has a ca, but redis:// would send the password in the clear; write rediss://",
            ));
        }
        let tls = if has_tls {
            let config = tls::config(login.ca.as_deref(), Roots::Public)?;
            Some(TlsConnector::from(Arc::new(config)))
        } else {
            None
        };
        let link = Self {
            first_node: Node {
                host: login.host(),
                port: login.port().unwrap_or(DEFAULT_PORT),
            },
            settings,
            tls,
            connections: RefCell::default(),
        };
        link.connection(&link.first_node).await?;
        Ok(link)
    }

    /// Runs a command. In a cluster, it follows the first node's redirection to the node that has the key.
    pub async fn get<T: FromRedisValue>(&self, command: &Cmd) -> Answer<T> {
        let mut connection = self.connection(&self.first_node).await?;
        let error = match command.query_async(&mut connection).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let Some(node) = self.redirect_target(&error) else {
            return Err(self.explain(&error));
        };
        let mut connection = self.connection(&node).await?;
        let mut commands = pipe();
        if error.code() == Some("ASK") {
            commands.add_command(cmd("ASKING")).ignore();
        }
        let answer = commands
            .add_command(command.clone())
            .query_async(&mut connection)
            .await;
        answer
            .map(|(answer,)| answer)
            .map_err(|error| self.explain(&error))
    }

    /// Runs a command that takes only a key and counts something, such as `LLEN`.
    pub async fn count(&self, command: &str, key: &str) -> Answer<u64> {
        self.get(cmd(command).arg(key)).await
    }

    /// Returns a phrase for each other database that holds keys. It returns none if the user may not run `INFO`.
    pub async fn other_databases(&self) -> Vec<String> {
        let info: String = self
            .get(cmd("INFO").arg("keyspace"))
            .await
            .unwrap_or_default();
        let numbers = info.lines().filter_map(|line| {
            let (number, _) = line.strip_prefix("db")?.split_once(':')?;
            number.parse::<i64>().ok()
        });
        numbers
            .filter(|&number| number != self.database())
            .map(|number| format!("other keys in database {number}"))
            .collect()
    }

    pub async fn subscribe(&self, channel: &str) -> Answer<PubSub> {
        let stream = self.open_stream(&self.first_node).await?;
        let mut subscription = PubSub::new(&self.settings, stream)
            .await
            .map_err(|error| self.explain(&error))?;
        subscription
            .subscribe(channel)
            .await
            .map_err(|error| self.explain(&error))?;
        Ok(subscription)
    }

    pub fn database(&self) -> i64 {
        self.settings.db()
    }

    /// Returns the node to which a `MOVED` or `ASK` error points.
    fn redirect_target(&self, error: &RedisError) -> Option<Node> {
        let (address, _slot) = error.redirect_node()?;
        let (host, port) = address.rsplit_once(':')?;
        let host = if host.is_empty() {
            &self.first_node.host
        } else {
            host
        };
        Some(Node {
            host: host.into(),
            port: port.parse().ok()?,
        })
    }

    /// Returns the connection to a node, which is opened on first use.
    async fn connection(&self, node: &Node) -> Answer<MultiplexedConnection> {
        let cell = self
            .connections
            .borrow_mut()
            .entry(node.clone())
            .or_default()
            .clone();
        let connect = async || {
            let no_timeouts = AsyncConnectionConfig::new()
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let opened = MultiplexedConnection::new_with_config(
                &self.settings,
                self.open_stream(node).await?,
                no_timeouts,
            )
            .await;
            let (connection, driver) = opened.map_err(|error| self.explain(&error))?;
            // The driver ends when the last handle is dropped.
            tokio::spawn(driver);
            Ok::<_, Failure>(connection)
        };
        cell.get_or_try_init(connect).await.cloned()
    }

    async fn open_stream(&self, Node { host, port }: &Node) -> Answer<Box<dyn Stream>> {
        let unreachable = |error| Failure::other(format!("{error}; check the host and the port"));
        let stream = TcpStream::connect((host.as_str(), *port))
            .await
            .map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let Some(connector) = &self.tls else {
            return Ok(Box::new(stream));
        };
        let name = ServerName::try_from(host.clone()).map_err(|error| with_causes(&error))?;
        let no_tls = || {
            Failure::other(
                "it ends the connection before TLS begins; write redis:// if the server has no TLS",
            )
        };
        let stream = connector
            .connect(name, stream)
            .await
            .map_err(|error| tls::explain(&error).unwrap_or_else(no_tls))?;
        Ok(Box::new(stream))
    }

    /// Turns an error into a failure with a remedy. The server's words are left out, since they may quote a command or a payload.
    fn explain(&self, error: &RedisError) -> Failure {
        let text = error.to_string();
        let is_dropped = error.is_connection_dropped() || error.is_io_error();
        Failure::other(match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) if text.contains("without any password") => {
                "it has no password; remove secret".into()
            }
            (ErrorKind::AuthenticationFailed, _) => {
                "it refuses the user or the password; check secret and the user in url (IAM authentication is not supported)".into()
            }
            _ if text.contains("NOAUTH") || text.contains("Authentication required") => "it wants a password; name one with secret".into(),
            (_, Some("NOPERM")) => "its user may not run a command or read a key; grant what the manual's page on brokers lists".into(),
            _ if text.contains("switch database") => "it has no such database, or the user may not SELECT; a cluster has only /0".into(),
            _ if text.contains("unknown command") => {
                "it lacks one of Redis's commands; Sentinel is not supported, so name the primary itself".into()
            }
            _ if is_dropped && self.tls.is_none() => "it closes the connection; write rediss:// if the server has TLS".into(),
            _ if is_dropped => {
                "it closes the connection; headroom has no client certificate, so the server needs tls-auth-clients no".into()
            }
            (ErrorKind::Parse, _) if self.tls.is_none() => {
                "its answer is not Redis's; check the port, and write rediss:// if the server has TLS".into()
            }
            (_, Some(code)) if code != "WRONGTYPE" && code.bytes().all(|byte| byte.is_ascii_uppercase()) => {
                format!("it answers with the error {code}")
            }
            _ => "its answer is not what this kind of broker keeps there".to_owned(),
        })
    }
}
