//! Everybody who can log in at this node, and the server's side of each mechanism.
//!
//! A name that nobody has is given a decoy, so that a login fails in the same way and time as with
//! a wrong password.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::sync::{Semaphore, watch};
use uuid::Uuid;

use super::keys::{ITERATIONS, SALT_BYTES, Salted, is_same, sign};
use super::scram::{Challenge, Greeting};
use super::{Fault, WRONG_PASSWORD, plain};
use crate::config::{Hidden, Settings, jaas, text_file};
use crate::metadata::{Credential, Image, UserChange, Users};
use crate::security::Audit;
use crate::types::{Mechanism, ScramHash};

/// Strangers can ask for passwords to be hashed, so they get few of the reader threads.
const HASHING_MAX: usize = 2;

const NO_SUCH_USER: Fault = "there is no such user for this mechanism";

/// The users that the node's settings name.
pub struct Passwords {
    /// Each counts until one of its name is stored.
    fixed: Users,
    /// By listener and name. They log in there alone, and by PLAIN.
    of_jaas: HashMap<String, HashMap<String, Hidden>>,
    failure_delay: Duration,
}

pub struct Accounts {
    passwords: Passwords,
    images: watch::Receiver<Arc<Image>>,
    decoy_key: Uuid,
    hashing: Arc<Semaphore>,
    pub audit: Audit,
}

/// A login that awaits its client's next token.
pub enum Exchange {
    Begun(Mechanism),
    Challenged {
        user: String,
        is_decoy: bool,
        challenge: Box<Challenge>,
    },
}

/// What a token has come to. Each has the token to answer with.
pub enum Step {
    Continue(Exchange, Vec<u8>),
    /// This user has been verified.
    Verified(String, Vec<u8>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    /// Who the client claimed to be.
    pub user: Option<String>,
    pub fault: Fault,
}

impl Passwords {
    /// Reads the files that `settings` names.
    pub fn read(settings: &Settings) -> Result<Self> {
        let (mut fixed, mut of_jaas) = (Users::default(), HashMap::new());
        for (name, password) in &settings.security.users {
            let password = password.read()?;
            for hash in ScramHash::ALL {
                fixed.apply(&UserChange {
                    name: name.as_str().into(),
                    hash,
                    credential: Some(Salted::new(hash, password.reveal()).credential()),
                });
            }
        }
        for listener in &settings.listeners {
            let Some(sasl) = &listener.sasl else { continue };
            let users = match &settings.security.jaas_file {
                Some(path) if sasl.plain_users.is_empty() => {
                    let parse = |text: String| jaas::users_in_file(&text, &listener.name);
                    let read = || parse(text_file::read(path)?).map_err(|why| anyhow!(why));
                    read()
                        .with_context(|| format!("cannot use the JAAS file {}", path.display()))?
                }
                _ => sasl.plain_users.clone(),
            };
            of_jaas.insert(listener.name.clone(), users.into_iter().collect());
        }
        Ok(Self {
            fixed,
            of_jaas,
            failure_delay: settings.security.failure_delay,
        })
    }
}

impl Accounts {
    pub fn new(passwords: Passwords, images: watch::Receiver<Arc<Image>>) -> Self {
        Self {
            passwords,
            images,
            decoy_key: Uuid::new_v4(),
            hashing: Arc::new(Semaphore::new(HASHING_MAX)),
            audit: Audit::default(),
        }
    }

    pub async fn step(
        &self,
        listener: &str,
        exchange: Exchange,
        token: &[u8],
    ) -> Result<Step, Failure> {
        let nameless = |fault| Failure { user: None, fault };
        let (user, outcome) = match exchange {
            Exchange::Begun(Mechanism::Plain) => {
                let (user, password) = plain::parse(token).map_err(nameless)?;
                let checked = self.check_password(listener, user, password).await;
                (user.to_owned(), checked.map(|()| Vec::new()))
            }
            Exchange::Begun(Mechanism::Scram(hash)) => {
                let greeting = Greeting::parse(token).map_err(nameless)?;
                let (credential, is_decoy) = self.credential(&greeting.user, hash);
                let nonce = Uuid::new_v4().simple().to_string();
                let (challenge, token) = greeting.challenge(hash, credential, &nonce);
                let challenged = Exchange::Challenged {
                    user: greeting.user,
                    is_decoy,
                    challenge: Box::new(challenge),
                };
                return Ok(Step::Continue(challenged, token));
            }
            Exchange::Challenged {
                user,
                is_decoy,
                challenge,
            } => {
                let verified = challenge.verify(token);
                (
                    user,
                    if is_decoy {
                        Err(NO_SUCH_USER)
                    } else {
                        verified
                    },
                )
            }
        };
        match outcome {
            Ok(token) => Ok(Step::Verified(user, token)),
            Err(fault) => Err(Failure {
                user: Some(user),
                fault,
            }),
        }
    }

    /// Any of the user's SCRAM credentials will do to check it against.
    pub async fn check_password(
        &self,
        listener: &str,
        user: &str,
        password: &str,
    ) -> Result<(), Fault> {
        let of_listener = self.passwords.of_jaas.get(listener);
        if let Some(known) = of_listener.and_then(|users| users.get(user)) {
            let is_right = is_same(known.reveal().as_bytes(), password.as_bytes());
            return is_right.then_some(()).ok_or(WRONG_PASSWORD);
        }
        let turn = self.hashing.clone().acquire_owned().await;
        let credentials = ScramHash::ALL.map(|hash| (hash, self.credential(user, hash)));
        let password = password.to_owned();
        let hashing = tokio::task::spawn_blocking(move || {
            let (_turn, mut fault) = (turn, NO_SUCH_USER);
            for (hash, (known, is_decoy)) in credentials {
                let salted = Salted::with(hash, &password, &known.salt, known.iterations);
                match is_same(&salted.credential().stored_key, &known.stored_key) {
                    _ if is_decoy => {}
                    true => return Ok(()),
                    false => fault = WRONG_PASSWORD,
                }
            }
            Err(fault)
        });
        hashing.await.unwrap_or(Err("the node is stopping"))
    }

    /// Waits until a failure may be answered. That slows guessing, and hides how long it took.
    pub async fn delay_failure(&self, started: Instant) {
        tokio::time::sleep_until((started + self.passwords.failure_delay).into()).await;
    }

    /// Changes when the user is deleted or given a password.
    pub fn fingerprint(&self, user: &str) -> Vec<u8> {
        (ScramHash::ALL.map(|hash| self.credential(user, hash).0.stored_key)).concat()
    }

    /// With whether it is a decoy.
    fn credential(&self, user: &str, hash: ScramHash) -> (Credential, bool) {
        let image = self.images.borrow().clone();
        let users = match image.users() {
            stored if stored.contains(user) => stored,
            _ => &self.passwords.fixed,
        };
        if let Some(credential) = users.credential(user, hash) {
            return (credential.clone(), false);
        }
        let key = sign(hash, self.decoy_key.as_bytes(), user.as_bytes());
        let decoy = Credential {
            salt: key[..SALT_BYTES].to_vec(),
            iterations: ITERATIONS,
            stored_key: key.clone(),
            server_key: key,
        };
        (decoy, true)
    }
}
