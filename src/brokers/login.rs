//! Works out where to connect and as whom, from a broker's entry and its secret.
//!
//! Teams store a bare password, JSON with a user and a password, or the application's whole URL. A user and a password
//! belong together, so a secret with a URL gives both. The entry's `url`, if it has one, says where to
//! connect, but a team's entry must agree with the secret: see `binding.rs`.

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use url::{Host, Url};

use super::access::Secrets;
use super::binding::{self, Destination, parameter};
use crate::config::{Author, Protocol, Secret, Server};
use crate::failure::{Answer, Failure};

/// How the schemes of applications' URLs begin, as in `postgresql+psycopg2` and `rediss`.
const SCHEMES: [(&str, Protocol); 7] = [
    ("redis", Protocol::Redis),
    ("valkey", Protocol::Redis),
    ("postg", Protocol::Postgres),
    ("ecto", Protocol::Postgres),
    ("amqp", Protocol::Http),
    ("pyamqp", Protocol::Http),
    ("http", Protocol::Http),
];

/// Everything that is needed to connect to a broker's server.
pub struct Login {
    /// The URL to connect to. It may hold the password, so it is never shown.
    url: Url,
    /// The application's URL, if the secret holds one.
    stored_url: Option<Url>,
    pub user: String,
    password: Option<SecretString>,
    /// The database or the virtual host.
    pub path: String,
    /// The certificates to trust, as PEM.
    pub ca: Option<String>,
}

impl Login {
    /// Reads a server's secrets, and combines them with its entry.
    pub async fn to(server: &Server, secrets: &dyn Secrets) -> Answer<Self> {
        let stored = match &server.secret {
            Some(secret) => Credentials::parse(
                secrets.secret(&secret.name).await?.expose_secret(),
                secret,
                server.protocol,
            )?,
            None => Credentials::default(),
        };
        if server.paired_by == Author::Team {
            binding::check(server, stored.destination())?;
        }
        let ca = match &server.ca {
            Some(ca) => Some(secret_value(
                secrets.secret(&ca.name).await?.expose_secret(),
                ca,
            )?),
            None => None,
        };
        let Some(url) = server.url.clone().or(stored.url.clone()) else {
            let example = server.protocol.example();
            return Err(Failure::other(format!(
                "its secret is no URL; add url with the server, such as {example}"
            )));
        };
        // To Redis, a URL without a user means the user `default`.
        let secret_names_user =
            stored.url.is_some() && (!stored.user.is_empty() || server.protocol == Protocol::Redis);
        let user = match user_in(&url) {
            Some(user) if !secret_names_user => user,
            _ => stored.user,
        };
        let path = path_in(&url)
            .or(stored.url.as_ref().and_then(path_in))
            .unwrap_or_default();
        Ok(Self {
            url,
            stored_url: stored.url,
            user,
            password: stored.password.map(SecretString::from),
            path,
            ca,
        })
    }

    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    pub fn scheme(&self) -> &str {
        self.url.scheme()
    }

    /// Returns true if the entry's URL or the secret's has one of these schemes. Both count, so that a password
    /// that the application sends only over TLS is never sent without.
    pub fn has_scheme(&self, schemes: &[&str]) -> bool {
        [&self.url]
            .into_iter()
            .chain(&self.stored_url)
            .any(|url| schemes.contains(&url.scheme()))
    }

    /// Returns the host, without the brackets of an IPv6 address.
    pub fn host(&self) -> String {
        match self.url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            host => host.map(|host| host.to_string()).unwrap_or_default(),
        }
    }

    pub fn port(&self) -> Option<u16> {
        self.url.port()
    }

    /// Returns a parameter of the entry's URL, or else of the secret's.
    pub fn parameter(&self, name: &str) -> Option<String> {
        parameter(&self.url, name).or_else(|| parameter(self.stored_url.as_ref()?, name))
    }

    /// Returns the URL with only its scheme, host and port.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

/// What a secret holds.
#[derive(Default)]
struct Credentials {
    url: Option<Url>,
    user: String,
    password: Option<String>,
    /// The fields `host` and `port` that stand beside the field `password` in JSON.
    address: Option<Address>,
}

struct Address {
    host: String,
    port: Option<u16>,
}

impl Credentials {
    /// Returns the server that the secret names, if it names one.
    fn destination(&self) -> Option<Destination<'_>> {
        match (&self.url, &self.address) {
            (Some(url), _) => Some(Destination::Url(url)),
            (_, Some(Address { host, port })) => Some(Destination::Address { host, port: *port }),
            _ => None,
        }
    }

    /// Parses the whole text of a secret, which is a password, a URL, or JSON with either in a field.
    fn parse(whole: &str, secret: &Secret, protocol: Protocol) -> Answer<Self> {
        let fields = json_fields(whole);
        // Secrets Manager's own secrets for RDS and ElastiCache are JSON with `username` and `password`.
        let key = secret
            .key
            .clone()
            .or(fields.as_ref().map(|_| "password".into()));
        let text = secret_value(
            whole,
            &Secret {
                key,
                ..secret.clone()
            },
        )?;
        let fault = |what: &str| Failure::other(format!("the secret {} holds {what}", secret.name));

        let scheme = bare_url(&text)
            .split_once("://")
            .map_or("", |(scheme, _)| scheme);
        if scheme.contains("sentinel") {
            return Err(fault("a URL for Sentinel, which is not supported"));
        }
        match SCHEMES.iter().find(|(start, _)| scheme.starts_with(start)) {
            None => {
                // The host is that of the password, and says nothing of the secret's other fields.
                let is_password = secret.key.as_deref().is_none_or(|key| key == "password");
                let address = fields.as_ref().filter(|_| is_password).and_then(address_in);
                let user = fields.and_then(|fields| text_field(&fields, "username"));
                Ok(Self {
                    url: None,
                    user: user.unwrap_or_default(),
                    password: Some(text),
                    address,
                })
            }
            Some(&(_, url_protocol)) if url_protocol != protocol => {
                Err(fault("the URL of another kind of server"))
            }
            Some(_) => Self::from_url(&text)
                .ok_or_else(|| fault("a URL that cannot be read; percent-encode its password")),
        }
    }

    /// Takes the user and the password from a URL. Returns `None` if the URL is malformed.
    fn from_url(text: &str) -> Option<Self> {
        let url = Url::parse(bare_url(text)).ok().filter(Url::has_host)?;
        let has_unescaped_password =
            url.path().contains('@') || url.fragment().is_some_and(|rest| rest.contains('@'));
        if has_unescaped_password {
            return None;
        }
        let mut user = user_in(&url).or(parameter(&url, "user"));
        let mut password = url
            .password()
            .map(percent_decoded)
            .or(parameter(&url, "password"));
        // Some clients for Redis take a lone word before the @ as the password.
        if password.is_none() && url.scheme().starts_with("redis") {
            password = user.take();
        }
        Some(Self {
            url: Some(url),
            user: user.unwrap_or_default(),
            password,
            address: None,
        })
    }
}

/// Returns the host and the port of a JSON secret, or `None` if it has no host or a bad port.
fn address_in(fields: &Map<String, Value>) -> Option<Address> {
    let port = match fields.get("port") {
        None => None,
        Some(Value::String(digits)) => Some(digits.parse().ok()?),
        Some(number) => Some(number.as_u64()?.try_into().ok()?),
    };
    let host = text_field(fields, "host")?;
    Some(Address { host, port })
}

/// Returns why a team's document could not use this entry. A secret that cannot be read gives no answer.
pub async fn binding_fault(server: &Server, secrets: &dyn Secrets) -> Option<Failure> {
    let secret = server.secret.as_ref()?;
    let whole = secrets.secret(&secret.name).await.ok()?;
    let stored = Credentials::parse(whole.expose_secret(), secret, server.protocol).ok()?;
    binding::check(server, stored.destination()).err()
}

/// Strips what may surround a URL: a variable's name, quotes, and the prefix `jdbc:`.
fn bare_url(text: &str) -> &str {
    let is_variable = |(name, _): &(&str, &str)| {
        name.bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let value = text
        .trim()
        .split_once('=')
        .filter(is_variable)
        .map_or(text.trim(), |(_, value)| value);
    value.trim_matches(['"', '\'']).trim_start_matches("jdbc:")
}

/// Returns the password that a server is sent, given the whole text of its secret.
pub fn password_in(whole: &str, server: &Server) -> Option<String> {
    Credentials::parse(whole, server.secret.as_ref()?, server.protocol)
        .ok()?
        .password
        .filter(|password| !password.is_empty())
}

fn json_fields(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok()
}

/// Returns the field of a secret that the entry names, or else the whole text. The line break that `echo` and
/// editors leave at the end is removed.
fn secret_value(whole: &str, Secret { name, key }: &Secret) -> Answer<String> {
    let text = match key {
        None => Some(whole.to_owned()),
        Some(key) => json_fields(whole).and_then(|fields| text_field(&fields, key)),
    };
    let key = key.as_deref().unwrap_or_default();
    let fault = || {
        Failure::other(format!(
            "the secret {name} is not JSON with a text field {key}; write #FIELD after its name"
        ))
    };
    Ok(text
        .ok_or_else(fault)?
        .trim_end_matches(['\r', '\n'])
        .into())
}

fn text_field(fields: &Map<String, Value>, name: &str) -> Option<String> {
    Some(fields.get(name)?.as_str()?.to_owned())
}

fn user_in(url: &Url) -> Option<String> {
    Some(percent_decoded(url.username())).filter(|user| !user.is_empty())
}

/// Returns the URL's path without its leading slash, unless that leaves nothing.
fn path_in(url: &Url) -> Option<String> {
    Some(percent_decoded(url.path().strip_prefix('/')?)).filter(|path| !path.is_empty())
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}

#[test]
fn a_secret_is_read_as_teams_store_it() {
    let read = |text: &str, key: Option<&str>| {
        let secret = Secret {
            name: "/db".into(),
            key: key.map(String::from),
        };
        let stored = Credentials::parse(text, &secret, Protocol::Postgres)
            .map_err(|failure| failure.message)?;
        Ok::<_, String>(format!(
            "{}:{}",
            stored.user,
            stored.password.unwrap_or_default()
        ))
    };
    for (text, key) in [
        (r#"{"username": "app", "password": "p@ss"}"#, None),
        ("postgresql+psycopg2://app:p%40ss@db/shop\n", None),
        ("DATABASE_URL='postgres://app:p%40ss@db/shop'", None),
        ("jdbc:postgresql://db/shop?user=app&password=p@ss", None),
        (
            r#"{"DATABASE_URL": "postgres://app:p@ss@db/shop"}"#,
            Some("DATABASE_URL"),
        ),
    ] {
        assert_eq!(read(text, key).as_deref(), Ok("app:p@ss"), "{text}");
    }
    assert_eq!(read("x://y\r\n", None).as_deref(), Ok(":x://y"));
    for (text, remedy) in [
        ("postgres://app:p/ss@db", "percent-encode"),
        ("redis://jobs", "another kind"),
        ("{}", "#FIELD"),
    ] {
        assert!(read(text, None).unwrap_err().contains(remedy), "{text}");
    }
}
