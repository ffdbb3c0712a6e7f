//! From a handler's response to a frame and the metrics.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::Context;
use crate::env::monotonic;
use crate::metrics::Metrics;
use crate::protocol::{self, Api, ErrorCodes, Frame, ThrottleTime};
use crate::server::Reply;
use crate::types::ErrorCode;

pub trait Response: Encodable + HeaderVersion + ErrorCodes + ThrottleTime {}

impl<T: Encodable + HeaderVersion + ErrorCodes + ThrottleTime> Response for T {}

/// A response, and apart from it each of its partitions' records, so that they are not copied.
#[derive(Default)]
pub struct WithRecords<T> {
    pub response: T,
    pub records: Vec<Vec<Bytes>>,
}

/// A request that is owed an answer.
pub struct Call {
    pub api: Api,
    pub version: i16,
    pub correlation_id: i32,
    pub started: Instant,
    pub metrics: Arc<Metrics>,
}

impl Call {
    pub fn reply(&self, cx: &Context, response: impl Response) -> Reply {
        self.reply_throttled(response, cx.account.throttle_millis())
    }

    pub fn reply_throttled(&self, response: impl Response, throttle_millis: i32) -> Reply {
        self.send(response, throttle_millis, protocol::encode_response)
    }

    pub fn reply_with_records<T: Response>(
        &self,
        cx: &Context,
        WithRecords { response, records }: WithRecords<T>,
        encode: impl FnOnce(i32, i16, &T, &[Vec<Bytes>]) -> Result<Frame, protocol::Error>,
    ) -> Reply {
        let millis = cx.account.throttle_millis();
        self.send(response, millis, |id, version, response| {
            encode(id, version, response, &records)
        })
    }

    pub fn reply_later<T: Response>(
        self,
        cx: &Context,
        response: impl Future<Output = T> + Send + 'static,
    ) -> Reply {
        let millis = cx.account.throttle_millis();
        Reply::Later(Box::pin(async move {
            self.reply_throttled(response.await, millis)
        }))
    }

    pub fn count(&self, response: &impl ErrorCodes) {
        let api = self.api.api_key();
        self.metrics.record_request(api, monotonic() - self.started);
        response.error_codes(|code| {
            if let Some(error) = ErrorCode::try_from_code(code) {
                self.metrics.record_error(api, error);
            }
        });
    }

    fn send<T: Response>(
        &self,
        mut response: T,
        throttle_millis: i32,
        encode: impl FnOnce(i32, i16, &T) -> Result<Frame, protocol::Error>,
    ) -> Reply {
        if let Some(field) = response.throttle_time() {
            *field = throttle_millis;
        }
        self.count(&response);
        let frame = encode(self.correlation_id, self.version, &response);
        frame.map(Reply::Send).unwrap_or_else(|error| {
            let (api, version) = (self.api, self.version);
            tracing::error!(%api, version, "cannot answer: {error}");
            Reply::Close
        })
    }
}
