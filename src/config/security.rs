//! The settings about logins and ACLs.

use std::path::PathBuf;
use std::time::Duration;

use super::given::{Given, Notice};
use super::jaas::{self, Logins};
use super::setting::items;
use super::tls::{self, ClientAuth, Tls};
use super::{Hidden, Listener, Supplied};
use crate::types::Mechanism;

/// What `listener.name.` settings call the HTTP port.
pub const HTTP_LISTENER: &str = "HTTP";

const ADMIN_PASSWORD: [&str; 2] = ["klamm.admin.password", "klamm.admin.password.file"];
const HTTP_TOKEN: [&str; 2] = ["klamm.http.token", "klamm.http.token.file"];
const CONSOLE_TOKEN: [&str; 2] = ["klamm.console.token", "klamm.console.token.file"];
const HTTP_TLS: &str = "klamm.http.tls";
const LOCKS: [&str; 5] = [
    "klamm.sasl.jaas.file",
    "klamm.sasl.users",
    "sasl.jaas.config",
    "ssl.client.auth",
    "super.users",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Security {
    /// Whether ACLs are enforced.
    pub authorizes: bool,
    /// Principals. The administrator is one.
    pub super_users: Vec<String>,
    /// Whether anybody may use a resource that has no ACL.
    pub allows_unlisted: bool,
    /// Those that are known without the metadata, with their passwords.
    pub users: Vec<(String, Supplied)>,
    pub jaas_file: Option<PathBuf>,
    pub failure_delay: Duration,
    pub http_token: Option<Supplied>,
    pub console_token: Option<Supplied>,
    pub http_tls: Option<Tls>,
}

/// How one listener's clients log in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sasl {
    /// Never empty. Each has how long a login by it lasts, if not for ever.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    /// From `sasl.jaas.config`.
    pub plain_users: Logins,
}

impl Security {
    pub(super) fn read(given: &Given, listeners: &[Listener]) -> Result<Self, Notice> {
        let asks_for_certificates = |tls: &Tls| tls.client_auth != ClientAuth::None;
        let authenticates =
            |it: &Listener| it.sasl.is_some() || it.tls.as_ref().is_some_and(asks_for_certificates);
        let authorizes =
            listeners.iter().any(authenticates) || !given.text("authorizer.class.name").is_empty();
        if !authorizes {
            check_no_stray_lock(given, listeners)?;
        }
        let (mut super_users, mut users) = (super_users(given)?, listed_users(given)?);
        if let Some((key, password)) = supplied(given, ADMIN_PASSWORD)? {
            if !authorizes {
                let reason = "no listener asks for a login, so anybody could do anything: expected \
                              one with SASL_SSL or SASL_PLAINTEXT in listeners";
                return Err(given.refuse(key, reason));
            }
            let name = given.text("klamm.admin.user");
            super_users.push(format!("User:{name}"));
            users.push((name.to_owned(), password));
        }
        let console_token = supplied(given, CONSOLE_TOKEN)?;
        if let Some((key, _)) = console_token.as_ref().filter(|_| authorizes) {
            let reason = "ACLs are enforced, so the console asks for a user and a password: \
                          expected no token";
            return Err(given.refuse(key, reason));
        }
        let http_tls = || tls::read(given, HTTP_LISTENER, HTTP_TLS, true);
        Ok(Self {
            authorizes,
            super_users,
            allows_unlisted: given.get("allow.everyone.if.no.acl.found"),
            users,
            jaas_file: given.optional("klamm.sasl.jaas.file"),
            failure_delay: given.millis("connection.failed.authentication.delay.ms"),
            http_token: supplied(given, HTTP_TOKEN)?.map(|(_, token)| token),
            console_token: console_token.map(|(_, token)| token),
            http_tls: given.get::<bool>(HTTP_TLS).then(http_tls).transpose()?,
        })
    }

    /// The settings that make an open node look locked.
    pub(super) fn unenforced(&self, given: &Given) -> Vec<Notice> {
        if self.authorizes {
            return Vec::new();
        }
        let reason = "no listener asks for a login or a certificate, so anybody may do anything";
        let keys = LOCKS.into_iter().filter(|key| asks(given, key));
        keys.map(|key| given.refuse(key, reason)).collect()
    }
}

impl Sasl {
    pub(super) fn read(given: &Given, listener: &str) -> Result<Self, Notice> {
        let key_for = |mechanism: Mechanism, name: &'static str| match given
            .key_for(&format!("{listener}.{mechanism}"), name)
        {
            key if key == name => given.key_for(listener, name),
            key => key,
        };
        let (mut mechanisms, mut plain_users) = (Vec::new(), Logins::new());
        let listed_in = given.key_for(listener, "sasl.enabled.mechanisms");
        for name in items(given.text(listed_in)) {
            let mechanism = name.parse().map_err(|expected| {
                given.refuse(listed_in, format!("{name:?} is not supported: {expected}"))
            })?;
            let lifetime = given.millis(key_for(mechanism, "connections.max.reauth.ms"));
            mechanisms.push((mechanism, Some(lifetime).filter(|it| !it.is_zero())));

            let key = key_for(mechanism, "sasl.jaas.config");
            let users = jaas::users(given.text(key)).map_err(|reason| given.refuse(key, reason))?;
            if mechanism == Mechanism::Plain {
                plain_users = users;
            }
        }
        Ok(Self {
            mechanisms,
            plain_users,
        })
    }
}

/// A slip in a listener's name must not leave the node open.
fn check_no_stray_lock(given: &Given, listeners: &[Listener]) -> Result<(), Notice> {
    let controllers = items(given.text("controller.listener.names"));
    let names = listeners.iter().map(|it| it.name.as_str());
    let strays = given.for_no_listener(names.chain(controllers).chain([HTTP_LISTENER]));
    let locks = |it: &Notice| it.key.ends_with(".ssl.client.auth") && asks(given, &it.key);
    strays.into_iter().find(locks).map_or(Ok(()), Err)
}

fn asks(given: &Given, key: &str) -> bool {
    (given.explicit(key)).is_some_and(|value| !value.eq_ignore_ascii_case("none"))
}

/// Semicolons part them, since a certificate's name has commas.
fn super_users(given: &Given) -> Result<Vec<String>, Notice> {
    let listed = given.text("super.users").split(';').map(str::trim);
    let is_one = |it: &str| it.starts_with("User:") && !it.replace(' ', "").contains(",User:");
    let check = |principal: &str| match is_one(principal) {
        true => Ok(principal.to_owned()),
        false => Err(given.refuse(
            "super.users",
            format!("{principal:?} is not allowed: expected User:NAME, with ; between several"),
        )),
    };
    listed.filter(|it| !it.is_empty()).map(check).collect()
}

fn listed_users(given: &Given) -> Result<Vec<(String, Supplied)>, Notice> {
    let [names, passwords] = ["klamm.sasl.users", "klamm.sasl.passwords"];
    let list = |key| items(given.text(key));
    if list(names).count() != list(passwords).count() {
        return Err(given.refuse(names, format!("expected as many names as {passwords} has")));
    }
    let passwords = list(passwords).map(|it| Supplied::Text(Hidden::new(it)));
    Ok(list(names).map(str::to_owned).zip(passwords).collect())
}

/// With the one of the two keys that gave it.
fn supplied<'a>(
    given: &Given,
    [text_key, file_key]: [&'a str; 2],
) -> Result<Option<(&'a str, Supplied)>, Notice> {
    match (given.explicit(text_key), given.explicit(file_key)) {
        (None, None) => Ok(None),
        (Some(text), None) => Ok(Some((text_key, Supplied::Text(Hidden::new(text))))),
        (None, Some(path)) => Ok(Some((file_key, Supplied::File(path.into())))),
        (Some(_), Some(_)) => Err(given.refuse(
            file_key,
            format!("{text_key} is set too: expected one of them"),
        )),
    }
}
