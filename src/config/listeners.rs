//! Kafka's four settings about listeners, read together into the ones that serve clients.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::given::{Given, Notice, Origin};
use super::security::Sasl;
use super::setting::items;
use super::tls::{self, Tls};

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

const EVERY_INTERFACE: &str = "0.0.0.0";

/// A host, by name or address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    /// Never empty, and without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

/// A listener for Kafka clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// Port 0 is any free port.
    pub bind: Address,
    /// `None` is the address that the client reached.
    pub advertised_host: Option<String>,
    /// `None` is the port that was bound.
    pub advertised_port: Option<u16>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

/// One of Kafka's four security protocols.
#[derive(Clone, Copy)]
pub(super) struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

/// One `NAME://host:port`.
struct Endpoint {
    name: String,
    address: Address,
    /// Whether the host was written out, as opposed to left empty.
    has_host: bool,
}

/// The listeners for clients, of which there is at least one.
pub(super) fn read(given: &Given) -> Result<Vec<Listener>, Notice> {
    let advertised = endpoints(given, ADVERTISED)?;
    let mut bound = endpoints(given, LISTENERS)?;
    let mut bound_key = LISTENERS;
    if follows_advertised(given, &bound) {
        bound_key = ADVERTISED;
        bound = endpoints(given, ADVERTISED)?;
        for endpoint in &mut bound {
            endpoint.address.host = EVERY_INTERFACE.into();
        }
    }
    if bound.is_empty() {
        return Err(given.refuse(
            bound_key,
            "expected a listener that is not the controller's",
        ));
    }
    for Endpoint {
        name,
        address,
        has_host,
    } in &advertised
    {
        if !bound.iter().any(|endpoint| endpoint.name == *name) {
            let reason = format!("{name} is not in {LISTENERS} ({})", given.origin(LISTENERS));
            return Err(given.refuse(ADVERTISED, reason));
        }
        if *has_host && address.is_wildcard() {
            let reason =
                format!("clients cannot connect to {address}: expected a host they can reach");
            return Err(given.refuse(ADVERTISED, reason));
        }
    }
    let listener = |Endpoint {
                        name,
                        address: bind,
                        ..
                    }| {
        let (protocol, key) = protocol_of(given, bound_key, &name)?;
        let named = advertised.iter().find(|endpoint| endpoint.name == name);
        let public = named.map(|endpoint| &endpoint.address);
        let host = public
            .into_iter()
            .chain([&bind])
            .find(|address| !address.is_wildcard());
        Ok(Listener {
            tls: (protocol
                .has_tls
                .then(|| tls::read(given, &name, key, protocol.has_sasl)))
            .transpose()?,
            sasl: (protocol.has_sasl.then(|| Sasl::read(given, &name))).transpose()?,
            advertised_host: host.map(|address| address.host.clone()),
            advertised_port: public.map(|address| address.port).filter(|&port| port != 0),
            name,
            bind,
        })
    };
    bound.into_iter().map(listener).collect()
}

/// Apache's and Confluent's images open each advertised port on every interface when
/// `KAFKA_LISTENERS` is unset. That replaces a file's listeners only if it exposes no new interface.
fn follows_advertised(given: &Given, bound: &[Endpoint]) -> bool {
    let replaceable = match given.origin(LISTENERS) {
        Origin::Default => true,
        Origin::File { .. } => bound.iter().all(|endpoint| endpoint.address.is_wildcard()),
        _ => false,
    };
    replaceable
        && *given.origin(ADVERTISED) == Origin::Variable("KAFKA_ADVERTISED_LISTENERS".into())
}

/// Where the listener meant for Kafka's controller is bound, and what it advertises.
pub(super) fn of_controller(given: &Given) -> Result<(Option<Address>, Option<Address>), Notice> {
    let first = |key| {
        Ok(entries(given, key, true)?
            .into_iter()
            .next()
            .map(|it| it.address))
    };
    Ok((first(LISTENERS)?, first(ADVERTISED)?))
}

/// The entries of `key`, without the controller's.
fn endpoints(given: &Given, key: &str) -> Result<Vec<Endpoint>, Notice> {
    entries(given, key, false)
}

fn entries(given: &Given, key: &str, of_controller: bool) -> Result<Vec<Endpoint>, Notice> {
    let controllers = given.text("controller.listener.names");
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for item in items(given.text(key)) {
        let endpoint = Endpoint::parse(item).ok_or_else(|| {
            given.refuse(
                key,
                format!("{item:?} is not allowed: expected NAME://host:port"),
            )
        })?;
        if endpoints.iter().any(|other| other.name == endpoint.name) {
            return Err(given.refuse(key, format!("{} is named twice", endpoint.name)));
        }
        if items(controllers).any(|name| name.eq_ignore_ascii_case(&endpoint.name)) == of_controller
        {
            endpoints.push(endpoint);
        }
    }
    Ok(endpoints)
}

/// The protocol of the listener `name`, and the key that gives it.
fn protocol_of<'a>(
    given: &Given,
    listed_in: &'a str,
    name: &str,
) -> Result<(Protocol, &'a str), Notice> {
    let mapped = items(given.text(PROTOCOL_MAP))
        .filter_map(|item| item.split_once(':'))
        .find(|(listener, _)| listener.trim().eq_ignore_ascii_case(name));
    let (key, protocol) = mapped.map_or((listed_in, name), |(_, it)| (PROTOCOL_MAP, it.trim()));
    let protocol = Protocol::named(protocol).ok_or_else(|| {
        let reason = format!(
            "listener {name} has no protocol: expected {name}:PLAINTEXT in {PROTOCOL_MAP}, or \
             else SSL, SASL_PLAINTEXT or SASL_SSL"
        );
        given.refuse(key, reason)
    })?;
    Ok((protocol, key))
}

impl Protocol {
    pub fn named(name: &str) -> Option<Self> {
        let (has_tls, has_sasl) = match name.to_ascii_uppercase().as_str() {
            "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => return None,
        };
        Some(Self { has_tls, has_sasl })
    }
}

impl Endpoint {
    fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://").filter(|(name, _)| is_name(name))?;
        Some(Self {
            name: name.to_ascii_uppercase(),
            address: address.parse().ok()?,
            has_host: !address.starts_with(':'),
        })
    }
}

/// Whether `text` can name a host or a listener. Compose allows underscores in host names.
fn is_name(text: &str) -> bool {
    (1..=255).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl Address {
    /// Whether this stands for every interface.
    pub fn is_wildcard(&self) -> bool {
        self.host
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

/// Reads `host:port`, `[::1]:port`, or `:port` for every interface.
impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected host:port, with a port up to 65535";
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let host = match host
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(ip) if ip.parse::<Ipv6Addr>().is_ok() => ip,
            None if host.is_empty() => EVERY_INTERFACE,
            None if is_name(host) => host,
            _ => return Err(EXPECTED),
        };
        let port = port.parse().map_err(|_| EXPECTED)?;
        Ok(Self {
            host: host.to_owned(),
            port,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
