//! Both ends of a SCRAM exchange (RFC 5802), without channel binding. Nonces are passed in.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::keys::{Salted, digest, is_same, sign};
use super::{Fault, MALFORMED, OTHER_IDENTITY, WRONG_PASSWORD};
use crate::metadata::Credential;
use crate::types::ScramHash;

/// A client's first message, as the server reads it.
pub struct Greeting<'a> {
    pub user: String,
    /// Up to the second comma. The last message must repeat it.
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

/// A server that awaits the proof.
pub struct Challenge {
    hash: ScramHash,
    credential: Credential,
    binding: String,
    client_nonce: String,
    nonce: String,
    /// The two first messages.
    transcript: String,
}

/// A client that awaits the challenge.
pub struct Attempt {
    hash: ScramHash,
    bare: String,
    nonce: String,
}

/// A client that awaits the server's own proof.
pub struct Expected(String);

impl<'a> Greeting<'a> {
    pub fn parse(token: &'a [u8]) -> Result<Self, Fault> {
        let text = str::from_utf8(token).or(Err(MALFORMED))?;
        let ["n" | "y", identity, bare] = Vec::from_iter(text.splitn(3, ','))[..] else {
            return Err(MALFORMED);
        };
        let [name, nonce] = attributes(bare, ["n=", "r="])?;
        if !identity.is_empty() && identity.strip_prefix("a=") != Some(name) {
            return Err(OTHER_IDENTITY);
        }
        Ok(Self {
            user: unescaped(name)?,
            header: &text[..text.len() - bare.len()],
            bare,
            nonce,
        })
    }

    /// With the token to send.
    pub fn challenge(
        &self,
        hash: ScramHash,
        credential: Credential,
        nonce: &str,
    ) -> (Challenge, Vec<u8>) {
        let (nonce, salt) = (
            [self.nonce, nonce].concat(),
            BASE64_STANDARD.encode(&credential.salt),
        );
        let token = format!("r={nonce},s={salt},i={}", credential.iterations);
        let challenge = Challenge {
            hash,
            credential,
            binding: BASE64_STANDARD.encode(self.header),
            client_nonce: self.nonce.to_owned(),
            nonce,
            transcript: format!("{},{token}", self.bare),
        };
        (challenge, token.into())
    }
}

impl Challenge {
    /// The last token, if the client has proved that it knows the password.
    pub fn verify(&self, token: &[u8]) -> Result<Vec<u8>, Fault> {
        let text = str::from_utf8(token).or(Err(MALFORMED))?;
        let (signed, proof) = text.rsplit_once(",p=").ok_or(MALFORMED)?;
        let proof = BASE64_STANDARD.decode(proof).or(Err(MALFORMED))?;
        let [binding, nonce] = attributes(signed, ["c=", "r="])?;
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        let repeated = nonce.strip_suffix(&self.nonce);
        if binding != self.binding
            || !repeated.is_some_and(|it| ["", &self.client_nonce].contains(&it))
        {
            return Err("the proof is for another exchange");
        }
        let (hash, stored_key) = (self.hash, &self.credential.stored_key);
        let transcript = format!("{},{signed}", self.transcript);
        let signature = sign(hash, stored_key, transcript.as_bytes());
        let client_key = xor(&proof, &signature);
        if proof.len() != signature.len() || !is_same(&digest(hash, &client_key), stored_key) {
            return Err(WRONG_PASSWORD);
        }
        Ok(servers_proof(hash, &self.credential, &transcript).into())
    }
}

impl Attempt {
    /// With the token to send.
    pub fn new(hash: ScramHash, user: &str, nonce: String) -> (Self, Vec<u8>) {
        let name = user.replace('=', "=3D").replace(',', "=2C");
        let bare = format!("n={name},r={nonce}");
        let token = format!("n,,{bare}").into();
        (Self { hash, bare, nonce }, token)
    }

    /// With the token to send. Takes milliseconds.
    pub fn prove(&self, password: &str, token: &[u8]) -> Result<(Expected, Vec<u8>), Fault> {
        let challenge = str::from_utf8(token).or(Err(MALFORMED))?;
        let [nonce, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        let salt = BASE64_STANDARD.decode(salt).or(Err(MALFORMED))?;
        // Few would make the proof cheap to guess from, and many would hang the client.
        let iterations = (iterations.parse().ok()).filter(|it| Credential::ITERATIONS.contains(it));
        let iterations = iterations.ok_or("the number of iterations is out of bounds")?;
        if !nonce.starts_with(&self.nonce) {
            return Err("the challenge is for another exchange");
        }
        let salted = Salted::with(self.hash, password, &salt, iterations);
        let (credential, signed) = (salted.credential(), format!("c=biws,r={nonce}"));
        let transcript = format!("{},{challenge},{signed}", self.bare);
        let signature = sign(self.hash, &credential.stored_key, transcript.as_bytes());
        let proof = BASE64_STANDARD.encode(xor(&salted.client_key(), &signature));
        let expected = Expected(servers_proof(self.hash, &credential, &transcript));
        Ok((expected, format!("{signed},p={proof}").into()))
    }
}

impl Expected {
    pub fn check(&self, token: &[u8]) -> Result<(), Fault> {
        let proof = token.split(|&byte| byte == b',').next().unwrap_or_default();
        (is_same(proof, self.0.as_bytes()).then_some(()))
            .ok_or("the broker does not know the password")
    }
}

fn servers_proof(hash: ScramHash, credential: &Credential, transcript: &str) -> String {
    let signature = sign(hash, &credential.server_key, transcript.as_bytes());
    format!("v={}", BASE64_STANDARD.encode(signature))
}

/// The values that a message starts with, none of them empty. Extensions may follow.
fn attributes<'a, const N: usize>(text: &'a str, keys: [&str; N]) -> Result<[&'a str; N], Fault> {
    let mut fields = text.split(',');
    let values = keys.map(|key| {
        fields
            .next()
            .and_then(|it| it.strip_prefix(key))
            .unwrap_or("")
    });
    (!values.contains(&"")).then_some(values).ok_or(MALFORMED)
}

fn unescaped(name: &str) -> Result<String, Fault> {
    let mut pieces = name.split('=');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_at_checked(2) {
            Some(("2C", rest)) => plain.extend([",", rest]),
            Some(("3D", rest)) => plain.extend(["=", rest]),
            _ => return Err(MALFORMED),
        }
    }
    Ok(plain)
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}
