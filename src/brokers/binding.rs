//! Checks that a team's entry sends a secret only to the server that the secret names.
//!
//! The scaler's role can read every team's secrets, and a team's document can name any of them. Only the secret's
//! owner can write the secret itself. So for a team's entry the secret says which server gets it and how that server
//! is recognised, and the entry may only repeat this or ask for more. No message quotes what the secret holds.

use url::Url;

use crate::config::{Protocol, Server};
use crate::failure::{Answer, Failure};

/// The ports of RabbitMQ's management API: its own two, and that of Amazon MQ. An AMQP URL names none of them.
const MANAGEMENT_PORTS: [u16; 3] = [15672, 15671, 443];

/// The server that a secret names.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Url(&'a Url),
    /// The fields of a JSON secret. They do not say whether the server has TLS, so TLS is required.
    Address {
        host: &'a str,
        port: Option<u16>,
    },
}

/// Fails if the entry would send its secret anywhere but to `destination`, or less safely.
pub fn check(server: &Server, destination: Option<Destination>) -> Answer<()> {
    let Some(secret) = &server.secret else {
        return Ok(());
    };
    let refuse = |fault: &str| {
        Err(Failure::other(format!(
            "the secret {} {fault}, or have the deployer list this broker",
            secret.name
        )))
    };
    let Some(destination) = destination else {
        return refuse(
            "names no server, and a team's document cannot choose one for it; store the whole URL in the secret",
        );
    };
    if server.ca.as_ref().is_some_and(|ca| ca.name != secret.name) {
        return refuse(
            "does not hold the ca, and a team's document cannot choose whom to trust with it; \
             store both as fields of one JSON secret",
        );
    }
    match &server.url {
        Some(url) if !destination.is_server_of(url, server.protocol) => {
            refuse("is for another host or port than url; make the two agree")
        }
        Some(url) if destination.is_weakened_by(url, server.protocol) => refuse(
            "does not allow a connection without TLS, which url asks for; make the two agree",
        ),
        _ => Ok(()),
    }
}

impl Destination<'_> {
    /// Returns true if the entry's `url` has this destination's host and port.
    fn is_server_of(self, url: &Url, protocol: Protocol) -> bool {
        let default_port = match protocol {
            Protocol::Redis => 6379,
            Protocol::Postgres => 5432,
            Protocol::Http => 443,
        };
        let port_of = |url: &Url| url.port_or_known_default().unwrap_or(default_port);
        let (host, ports) = match self {
            Self::Url(stored) => {
                let ports = if stored.scheme().contains("amqp") {
                    MANAGEMENT_PORTS.to_vec()
                } else {
                    vec![port_of(stored)]
                };
                (stored.host_str().unwrap_or_default(), ports)
            }
            Self::Address { host, port } => (host, vec![port.unwrap_or(default_port)]),
        };
        let is_same_host = url.host_str().is_some_and(|other| {
            let brackets = ['[', ']'];
            other
                .trim_matches(brackets)
                .eq_ignore_ascii_case(host.trim_matches(brackets))
        });
        is_same_host && ports.contains(&port_of(url))
    }

    /// Returns true if the entry's `url` does without TLS where the secret does not allow that.
    fn is_weakened_by(self, url: &Url, protocol: Protocol) -> bool {
        let stored_url = match self {
            Self::Url(stored) => Some(stored),
            Self::Address { .. } => None,
        };
        match protocol {
            // Without an sslmode of its own, the entry gets that of the secret.
            Protocol::Postgres => parameter(url, "sslmode").is_some_and(|mode| {
                ["disable", "allow", "prefer"].contains(&mode.as_str())
                    && stored_url.and_then(|stored| parameter(stored, "sslmode")) != Some(mode)
            }),
            Protocol::Redis | Protocol::Http => !has_tls(url) && stored_url.is_none_or(has_tls),
        }
    }
}

/// Returns false only for a scheme that is known to be plain, so that `amqp+ssl` and its like count as TLS.
fn has_tls(url: &Url) -> bool {
    !["redis", "valkey", "http", "amqp", "pyamqp"].contains(&url.scheme())
}

/// Returns the first value of that name in the URL's query.
pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}
