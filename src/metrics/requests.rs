//! Requests, errors and latency by API. An API has no series until it is first used.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use metrics::{Counter, Label};
use parking_lot::Mutex;

use super::Exposition;
use super::histogram::Histogram;
use super::registry::Registry;
use crate::types::ErrorCode;

/// Indexed by API key.
pub(super) struct Requests(Box<[OnceLock<Box<ApiMetrics>>]>);

pub(super) struct ApiMetrics {
    api: Label,
    duration: Histogram,
    errors: Mutex<BTreeMap<i16, Counter>>,
}

impl Default for Requests {
    fn default() -> Self {
        let last_key = ApiKey::iter().map(|api| api as usize).max().unwrap_or(0);
        Self((0..=last_key).map(|_| OnceLock::new()).collect())
    }
}

impl Requests {
    pub fn of(&self, api: ApiKey) -> &ApiMetrics {
        self.0[api as usize].get_or_init(|| Box::new(ApiMetrics::new(api)))
    }

    /// `None` for an API that has not been used.
    pub fn times(&self, api: ApiKey) -> Option<&Histogram> {
        self.0[api as usize].get().map(|it| &it.duration)
    }

    pub fn write_times(&self, text: &mut Exposition) {
        let help = "Time to answer a request, with any wait that it asked for.";
        let mut family = text.histogram("klamm_request_duration_seconds", help);
        for used in self.0.iter().filter_map(OnceLock::get) {
            (used.duration).write(&mut family, &[("api", &used.api.value())]);
        }
    }
}

impl ApiMetrics {
    fn new(api: ApiKey) -> Self {
        Self {
            api: Label::new("api", format!("{api:?}")),
            duration: Histogram::default(),
            errors: Mutex::default(),
        }
    }

    pub fn record(&self, elapsed: Duration) {
        self.duration.record(elapsed);
    }

    pub fn record_error(&self, error: ErrorCode, registry: &Registry) {
        let register = || {
            let labels = vec![self.api.clone(), Label::new("error", kafka_name(error))];
            registry.counter(
                "klamm_request_errors_total",
                "Error codes sent in responses.",
                labels,
            )
        };
        self.errors
            .lock()
            .entry(error.code())
            .or_insert_with(register)
            .increment(1);
    }
}

/// As Kafka's documentation and metrics spell it: `OFFSET_OUT_OF_RANGE`.
fn kafka_name(error: ErrorCode) -> String {
    let mut name = String::new();
    for letter in format!("{error:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
