//! The error that reaches a client.

use std::borrow::Cow;
use std::fmt;

pub use kafka_protocol::ResponseError as ErrorCode;
use kafka_protocol::protocol::StrBytes;
use serde::{Deserialize, Serialize};

/// One of Kafka's error codes, with a reason for the APIs that can carry one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Numbered", into = "Numbered")]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: Option<Cow<'static, str>>,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self {
            code,
            message: Some(message.into()),
        }
    }

    /// The `error_code` field for an outcome: zero on success.
    pub fn code_of<T>(outcome: &Result<T, Self>) -> i16 {
        outcome.as_ref().err().map_or(0, |error| error.code.code())
    }

    /// The `error_message` field for an outcome: null on success.
    pub fn message_of<T>(outcome: &Result<T, Self>) -> Option<StrBytes> {
        let message = outcome.as_ref().err()?.message.as_deref()?;
        // A message may quote a client's text, and older versions cannot carry a long string.
        let end = message.floor_char_boundary(i16::MAX as usize);
        Some(StrBytes::from_string(message[..end].to_owned()))
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self {
            code,
            message: None,
        }
    }
}

/// A refusal as it travels between nodes.
type Numbered = (i16, Option<Cow<'static, str>>);

impl From<Refusal> for Numbered {
    fn from(refusal: Refusal) -> Self {
        (refusal.code.code(), refusal.message)
    }
}

impl From<Numbered> for Refusal {
    fn from((code, message): Numbered) -> Self {
        let code = ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError);
        Self { code, message }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => write!(f, "{}: {message}", self.code),
            None => self.code.fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}
