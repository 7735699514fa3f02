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
use crate::brokers::reader::with_causes;
use crate::brokers::tls::{self, Roots};
use crate::failure::{Answer, Failure};

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A host and a port.
type Node = (String, u16);

/// Commands that are awaited together go out together, like a pipeline that may cross a cluster's slots.
pub struct Link {
    first: Node,
    settings: RedisConnectionInfo,
    tls: Option<TlsConnector>,
    nodes: RefCell<HashMap<Node, Rc<OnceCell<MultiplexedConnection>>>>,
}

impl Link {
    pub async fn open(login: &Login) -> Answer<Self> {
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
        let tls = has_tls
            .then(|| tls::config(login.ca.as_deref(), Roots::Public))
            .transpose()?;
        let tls = tls.map(|config| TlsConnector::from(Arc::new(config)));
        let link = Self {
            first: (login.host(), login.port().unwrap_or(6379)),
            settings,
            tls,
            nodes: RefCell::default(),
        };
        link.connection(&link.first).await?;
        Ok(link)
    }

    /// In a cluster, the first node names the one that has the key.
    pub async fn get<T: FromRedisValue>(&self, command: &Cmd) -> Answer<T> {
        let error = match command
            .query_async(&mut self.connection(&self.first).await?)
            .await
        {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let Some(node) = self.redirection(&error) else {
            return Err(self.explain(&error));
        };
        let (mut connection, mut commands) = (self.connection(&node).await?, pipe());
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

    pub async fn subscribe(&self, channel: &str) -> Answer<PubSub> {
        let stream = self.stream(&self.first).await?;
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

    fn redirection(&self, error: &RedisError) -> Option<Node> {
        let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
        Some((
            if host.is_empty() {
                self.first.0.clone()
            } else {
                host.into()
            },
            port.parse().ok()?,
        ))
    }

    async fn connection(&self, node: &Node) -> Answer<MultiplexedConnection> {
        let cell = self
            .nodes
            .borrow_mut()
            .entry(node.clone())
            .or_default()
            .clone();
        let connect = async || {
            let patient = AsyncConnectionConfig::new()
                .set_connection_timeout(None)
                .set_response_timeout(None);
            let opened = MultiplexedConnection::new_with_config(
                &self.settings,
                self.stream(node).await?,
                patient,
            )
            .await;
            let (connection, driver) = opened.map_err(|error| self.explain(&error))?;
            // It ends when the last handle is dropped.
            tokio::spawn(driver);
            Ok::<_, Failure>(connection)
        };
        cell.get_or_try_init(connect).await.cloned()
    }

    async fn stream(&self, (host, port): &Node) -> Answer<Box<dyn Stream>> {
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
        Ok(Box::new(connector.connect(name, stream).await.map_err(
            |error| tls::fault(&error).unwrap_or_else(no_tls),
        )?))
    }

    /// The server's own words are left out, since they may quote a command or a payload.
    fn explain(&self, error: &RedisError) -> Failure {
        let (text, is_dropped) = (
            error.to_string(),
            error.is_connection_dropped() || error.is_io_error(),
        );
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
