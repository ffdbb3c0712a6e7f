//! The settings of the throughput limit, and of the limits on connections.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Defaults;
use super::given::{Given, Notice};
use super::setting::items;

const OVERRIDES: &str = "max.connections.per.ip.overrides";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThroughputLimit {
    /// Above zero.
    pub messages_per_second: u64,
    pub split: Split,
}

impl ThroughputLimit {
    pub const KEY: &str = "klamm.throughput.limit";
    pub const SPLIT_KEY: &str = "klamm.throughput.split";
}

/// The tenths of the limit that are for producing, and for consuming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split(pub [u8; 2]);

impl Split {
    pub const TENTHS_MIN: u8 = 2;
    pub(super) const ALL: &[&str] = &["2:8", "3:7", "4:6", "5:5", "6:4", "7:3", "8:2"];
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let place = Self::ALL.iter().position(|it| *it == text);
        let place = place.ok_or_else(|| format!("give one of {}", Self::ALL.join(", ")))?;
        let produce = Self::TENTHS_MIN + place as u8;
        Ok(Self([produce, 10 - produce]))
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0[0], self.0[1])
    }
}

impl Defaults<'_> {
    /// `None` while it is off.
    pub fn throughput_limit(self) -> Option<ThroughputLimit> {
        Some(ThroughputLimit {
            messages_per_second: self
                .broker_value(ThroughputLimit::KEY)
                .filter(|&it| it > 0)?,
            split: self.broker_value(ThroughputLimit::SPLIT_KEY)?,
        })
    }
}

/// `None` is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnectionLimits {
    /// New connections a second, from all addresses.
    pub rate: Option<u32>,
    per_address: Option<usize>,
    overrides: BTreeMap<IpAddr, usize>,
}

impl ConnectionLimits {
    pub(super) fn read(given: &Given) -> Result<Self, Notice> {
        let parse = |item: &str| {
            let (address, count) = item.rsplit_once(':')?;
            let address: IpAddr = address.trim_matches(['[', ']']).parse().ok()?;
            Some((address.to_canonical(), count.parse().ok()?))
        };
        let check = |item| {
            let reason = || format!("{item:?} is not allowed: expected IP-ADDRESS:COUNT");
            parse(item).ok_or_else(|| given.refuse(OVERRIDES, reason()))
        };
        let overrides = items(given.text(OVERRIDES)).map(check);
        let limit = |key| Some(given.get::<u32>(key)).filter(|it| *it != i32::MAX as u32);
        let limits = Self {
            rate: limit("max.connection.creation.rate"),
            per_address: limit("max.connections.per.ip").map(|count| count as usize),
            overrides: overrides.collect::<Result<_, _>>()?,
        };
        if limits.per_address == Some(0) && limits.overrides.is_empty() {
            let reason = format!("0 lets nobody in, unless {OVERRIDES} names someone");
            return Err(given.refuse("max.connections.per.ip", reason));
        }
        Ok(limits)
    }

    /// How many connections this address may have open.
    pub fn of(&self, address: IpAddr) -> Option<usize> {
        self.overrides.get(&address).copied().or(self.per_address)
    }
}
