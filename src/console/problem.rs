//! A refusal over HTTP: a status, and a sentence for the user as plain text.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::client::Error;
use crate::metadata::relayed_node;

#[derive(Debug)]
pub struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn new(status: StatusCode, text: &str) -> Self {
        Self(status, text.to_owned())
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        // The client's own advice is about sockets and flags, which the console has none of.
        if let Some(Error::Disconnected { address, .. } | Error::TimedOut { address, .. }) =
            error.downcast_ref::<Error>()
            && let Some(node) = relayed_node(address)
        {
            let text = format!("node {node} does not answer; it may be overloaded or stopped");
            return Self(StatusCode::SERVICE_UNAVAILABLE, text);
        }
        let status = match error.downcast_ref::<Error>() {
            Some(Error::UnknownTopic(_)) => StatusCode::NOT_FOUND,
            Some(error) if error.is_denial() => StatusCode::FORBIDDEN,
            Some(error) if error.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let headers = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        (self.0, headers, self.1 + "\n").into_response()
    }
}
