//! SCRAM's arithmetic (RFC 5802). As in Kafka, a password is taken as it is, without SASLprep.

use std::num::NonZero;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2, rand};

use crate::metadata::Credential;
use crate::types::ScramHash;

/// For the credentials that Klamm makes. Kafka's tools use as many.
pub(super) const ITERATIONS: u32 = 4096;
pub(super) const SALT_BYTES: usize = 16;

/// A password, salted and stretched. Whoever has this can log in.
pub struct Salted {
    pub hash: ScramHash,
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub bytes: Vec<u8>,
}

impl Salted {
    /// Under a new salt.
    pub fn new(hash: ScramHash, password: &str) -> Self {
        let mut salt = [0; SALT_BYTES];
        rand::fill(&mut salt).expect("the system has randomness");
        Self::with(hash, password, &salt, ITERATIONS)
    }

    /// Takes milliseconds.
    pub fn with(hash: ScramHash, password: &str, salt: &[u8], iterations: u32) -> Self {
        let (algorithm, length) = match hash {
            ScramHash::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, digest::SHA256_OUTPUT_LEN),
            ScramHash::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, digest::SHA512_OUTPUT_LEN),
        };
        let (mut bytes, rounds) = (vec![0; length], NonZero::new(iterations));
        let rounds = rounds.unwrap_or(NonZero::<u32>::MIN);
        pbkdf2::derive(algorithm, rounds, salt, password.as_bytes(), &mut bytes);
        Self {
            hash,
            salt: salt.to_vec(),
            iterations,
            bytes,
        }
    }

    pub fn credential(&self) -> Credential {
        Credential {
            salt: self.salt.clone(),
            iterations: self.iterations,
            stored_key: digest(self.hash, &self.client_key()),
            server_key: sign(self.hash, &self.bytes, b"Server Key"),
        }
    }

    pub(super) fn client_key(&self) -> Vec<u8> {
        sign(self.hash, &self.bytes, b"Client Key")
    }
}

pub(super) fn sign(hash: ScramHash, key: &[u8], message: &[u8]) -> Vec<u8> {
    let key = hmac::Key::new(hmac_of(hash), key);
    hmac::sign(&key, message).as_ref().to_vec()
}

pub(super) fn digest(hash: ScramHash, bytes: &[u8]) -> Vec<u8> {
    let algorithm = hmac_of(hash).digest_algorithm();
    digest::digest(algorithm, bytes).as_ref().to_vec()
}

/// Takes a time that tells nothing of either, not even whether their lengths agree.
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    let [a, b] = [a, b].map(|bytes| digest(ScramHash::Sha256, bytes));
    constant_time::verify_slices_are_equal(&a, &b).is_ok()
}

fn hmac_of(hash: ScramHash) -> hmac::Algorithm {
    match hash {
        ScramHash::Sha256 => hmac::HMAC_SHA256,
        ScramHash::Sha512 => hmac::HMAC_SHA512,
    }
}
