//! What can go wrong in a call, in words that say what to do about it.

use std::io;
use std::time::Duration;

use humantime::format_duration;
use kafka_protocol::protocol::StrBytes;

use crate::record::Corrupt;
use crate::types::{ErrorCode, OFFSETS_TOPIC, Offset, Refusal};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot connect to {address}: {cause}; check that a broker runs there, and that --brokers \
         and the broker's advertised address are right"
    )]
    Unreachable { address: String, cause: io::Error },

    #[error("TLS with {address} failed: {cause}; {}", tls_advice(cause))]
    Untrusted { address: String, cause: io::Error },

    #[error(
        "lost the connection to {address}: {cause}; the broker's log may say why, or the port may need --tls or --username"
    )]
    Disconnected { address: String, cause: io::Error },

    #[error(
        "{address} did not answer within {}; it may be overloaded or stopped",
        format_duration(*timeout)
    )]
    TimedOut { address: String, timeout: Duration },

    #[error(
        "cannot make sense of the reply from {address} ({reason}); check that this port speaks \
         the Kafka protocol, and whether it needs --tls"
    )]
    Malformed { address: String, reason: String },

    #[error("{address} shares no version of {api} with this client; use a broker that serves it")]
    Unsupported { address: String, api: String },

    #[error("partition {partition} is damaged at or after offset {from}: {cause}")]
    Corrupt {
        partition: i32,
        from: Offset,
        cause: Corrupt,
    },

    #[error("it was given up after another had failed, and may or may not have been done")]
    GivenUp,

    #[error("cannot encode the request: {0}")]
    Unencodable(String),

    #[error("topic {0:?} does not exist; check the name, or create it")]
    UnknownTopic(String),

    #[error(
        "the commits of group {group:?} are in {OFFSETS_TOPIC}/{partition}, which is offline; \
         see its broker's log"
    )]
    GroupOffline { group: String, partition: usize },

    #[error("cannot {action}: {refusal}{}", advice(refusal.code))]
    Refused { action: String, refusal: Refusal },
}

impl Error {
    pub fn refused(action: impl Into<String>, code: ErrorCode) -> Self {
        Self::Refused {
            action: action.into(),
            refusal: code.into(),
        }
    }

    pub(super) fn unreachable(address: &str, cause: io::Error) -> Self {
        let address = address.to_owned();
        Self::Unreachable { address, cause }
    }

    pub fn malformed(address: &str, reason: impl ToString) -> Self {
        Self::Malformed {
            address: address.to_owned(),
            reason: reason.to_string(),
        }
    }

    pub(super) fn unencodable(reason: impl ToString) -> Self {
        Self::Unencodable(reason.to_string())
    }

    /// Turns a reply's error code and message into a result. `action` completes "cannot ...".
    pub fn check(
        code: i16,
        message: Option<&StrBytes>,
        action: impl FnOnce() -> String,
    ) -> Result<()> {
        let Some(code) = ErrorCode::try_from_code(code) else {
            return Ok(());
        };
        let message = message.filter(|text| !text.is_empty());
        Err(Self::Refused {
            action: action(),
            refusal: Refusal {
                code,
                message: message.map(|text| text.to_string().into()),
            },
        })
    }

    /// The broker's error code, if it sent one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal.code),
            _ => None,
        }
    }

    /// Whether a partition is damaged or has no leader. Clients retry those errors, but they seldom
    /// pass without an operator.
    pub fn is_offline(&self) -> bool {
        use ErrorCode::{KafkaStorageError, LeaderNotAvailable};
        matches!(self.code(), Some(KafkaStorageError | LeaderNotAvailable))
    }

    /// Sets such an error apart, so that it is not retried.
    pub(super) fn unless_offline<T>(outcome: Result<T>) -> Result<Result<T>> {
        match outcome.as_ref().is_err_and(Self::is_offline) {
            true => Ok(outcome),
            false => outcome.map(Ok),
        }
    }

    /// Whether an ACL is lacking.
    pub fn is_denial(&self) -> bool {
        self.code().is_some_and(is_denial)
    }

    /// Whether the same call may succeed later, perhaps on another broker.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Disconnected { .. } | Self::TimedOut { .. } => true,
            Self::Refused { refusal, .. } => refusal.code.is_retriable(),
            _ => false,
        }
    }

    /// One word to count this error under.
    pub fn kind(&self) -> String {
        match self {
            Self::Unreachable { .. } => "Unreachable".into(),
            Self::Untrusted { .. } => "Untrusted".into(),
            Self::Disconnected { .. } => "Disconnected".into(),
            Self::TimedOut { .. } => "TimedOut".into(),
            Self::Malformed { .. } => "MalformedReply".into(),
            Self::Unsupported { .. } => "UnsupportedApi".into(),
            Self::Corrupt { .. } => "CorruptBatch".into(),
            Self::GivenUp => "GivenUp".into(),
            Self::Unencodable(_) => "Unencodable".into(),
            Self::UnknownTopic(_) => "UnknownTopic".into(),
            Self::GroupOffline { .. } => "GroupOffline".into(),
            Self::Refused { refusal, .. } => refusal.code.to_string(),
        }
    }
}

fn tls_advice(cause: &io::Error) -> &'static str {
    // rustls has no variant of its own for either.
    let cause = cause.to_string();
    if cause.contains("CaUsedAsEndEntity") {
        return "its certificate is an authority's, so give that very certificate as --tls-ca, or \
                make one with `-addext basicConstraints=CA:FALSE`";
    }
    if cause.contains("not valid for any names") {
        return "make its certificate with this host's name or address, as in `-addext \
                subjectAltName=DNS:localhost,IP:127.0.0.1`";
    }
    "check that --tls-ca holds the authority that signed its certificate, and that the \
     certificate names this host"
}

fn is_denial(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::TopicAuthorizationFailed
            | ErrorCode::GroupAuthorizationFailed
            | ErrorCode::TransactionalIdAuthorizationFailed
            | ErrorCode::ClusterAuthorizationFailed
    )
}

fn advice(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::MessageTooLarge | ErrorCode::RecordListTooLarge => {
            "; send smaller batches, or raise the topic's max.message.bytes"
        }
        ErrorCode::NotEnoughReplicas | ErrorCode::NotEnoughReplicasAfterAppend => {
            "; bring the missing replicas back, or lower the topic's min.insync.replicas"
        }
        ErrorCode::LeaderNotAvailable | ErrorCode::CoordinatorNotAvailable => {
            "; check that every broker is running"
        }
        ErrorCode::KafkaStorageError => "; check the broker's disk",
        ErrorCode::InconsistentGroupProtocol => {
            "; its members do not offer the range assignor, so use another group"
        }
        code if is_denial(code) => "; ask for an ACL that allows it",
        _ => "",
    }
}
