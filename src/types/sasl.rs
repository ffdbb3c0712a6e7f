//! The ways to log in.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
}

/// Numbered as Kafka's APIs for users number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ScramHash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

impl FromStr for Mechanism {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut all = ScramHash::ALL
            .map(Self::Scram)
            .into_iter()
            .chain([Self::Plain]);
        (all.find(|it| it.name().eq_ignore_ascii_case(name)))
            .ok_or("expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ScramHash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_wire(raw: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|hash| *hash as i8 == raw)
    }
}
