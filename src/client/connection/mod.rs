//! A pipelined connection to one broker.

mod access;
mod login;
mod throttle;
mod tunnel;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::StrBytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep, timeout};

pub use access::Access;
pub use tunnel::Carrier;

use super::{Error, Request, Result};
use crate::protocol::{self, LENGTH_BYTES, ThrottleTime};
use access::Socket;
use login::Renewal;

pub const CLIENT_ID: &str = "klamm";
/// Where a request frame holds its correlation id: after the length, the API key and the version.
const CORRELATION_ID: std::ops::Range<usize> = 8..12;
/// Above any fetch that we ask for, and below what "HTTP" or a TLS alert reads as.
const REPLY_BYTES_MAX: usize = 256 << 20;
const READ_BYTES_MIN: usize = 8 << 10;

/// The newest version that this client sends. Later ones move the fields that it fills.
fn newest_version<R: Request>() -> i16 {
    match ApiKey::try_from(R::KEY) {
        Ok(ApiKey::LeaveGroup) => 2,
        Ok(ApiKey::FindCoordinator | ApiKey::AddPartitionsToTxn) => 3,
        Ok(ApiKey::EndTxn) => 4,
        Ok(ApiKey::DeleteTopics) => 5,
        Ok(ApiKey::OffsetFetch) => 7,
        Ok(ApiKey::OffsetCommit) => 9,
        _ => R::VERSIONS.max,
    }
}

/// An encoded request, its length included. It can be sent any number of times.
pub struct RequestFrame {
    pub bytes: Vec<u8>,
    pub version: i16,
}

impl RequestFrame {
    pub fn new<R: Request>(request: &R, version: i16, client_id: &StrBytes) -> Result<Self> {
        let frame =
            protocol::encode_request(0, version, client_id, request).map_err(Error::unencodable)?;
        let mut bytes = Vec::with_capacity(frame.remaining());
        bytes.put(frame);
        Ok(Self { bytes, version })
    }
}

/// A request whose reply is still to come.
struct Awaited {
    correlation_id: i32,
    version: i16,
    deadline: Instant,
}

/// Requests may be sent ahead of replies, which come in the same order. After an error the
/// connection is of no further use.
pub struct Connection {
    pub client_id: StrBytes,
    address: String,
    stream: Socket,
    access: Arc<Access>,
    renewal: Renewal,
    timeout: Duration,
    versions: Vec<ApiVersion>,
    next_correlation_id: i32,
    awaited: VecDeque<Awaited>,
    /// The replies to the first of those, if a login had to get past them.
    early: VecDeque<Bytes>,
    inbox: BytesMut,
    /// Set anew only when it fires, so that a request costs no timer of its own.
    timer: Pin<Box<Sleep>>,
    /// A send was dropped part-way, so the broker would misread whatever followed.
    torn: bool,
    /// Runs while the broker does not read this connection.
    throttle: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    /// Connects to `HOST:PORT`, learns which versions the broker speaks, and logs in. `limit`
    /// bounds the connecting, and the wait for each reply.
    pub async fn open(address: &str, access: Arc<Access>, limit: Duration) -> Result<Self> {
        let dialled = timeout(limit, Box::pin(access.dial(address))).await;
        let stream = dialled.map_err(|elapsed| Error::unreachable(address, elapsed.into()))??;
        let mut connection = Self {
            client_id: CLIENT_ID.into(),
            address: address.to_owned(),
            stream,
            access,
            renewal: Renewal::Never,
            timeout: limit,
            versions: Vec::new(),
            next_correlation_id: 0,
            awaited: VecDeque::new(),
            early: VecDeque::new(),
            inbox: BytesMut::new(),
            timer: Box::pin(sleep(limit)),
            torn: false,
            throttle: None,
        };
        // Every broker answers version 0, and the later ones add nothing that we use.
        let mut frame =
            RequestFrame::new(&ApiVersionsRequest::default(), 0, &connection.client_id)?;
        connection.send_frame(&mut frame, Duration::ZERO).await?;
        let reply = connection.receive::<ApiVersionsRequest>().await?;
        Error::check(reply.error_code, None, || format!("greet {address}"))?;
        connection.versions = reply.api_keys;
        Box::pin(connection.log_in()).await?;
        Ok(connection)
    }

    /// The version in which `R` is sent on this connection.
    pub fn version<R: Request>(&self) -> Result<i16> {
        self.versions
            .iter()
            .find(|theirs| theirs.api_key == R::KEY)
            .and_then(|theirs| {
                let version = theirs.max_version.min(newest_version::<R>());
                (version >= theirs.min_version.max(R::VERSIONS.min)).then_some(version)
            })
            .ok_or_else(|| Error::Unsupported {
                address: self.address.clone(),
                api: ApiKey::try_from(R::KEY)
                    .map_or_else(|_| R::KEY.to_string(), |key| format!("{key:?}")),
            })
    }

    /// Sends `request` and waits for its reply. No other reply may be outstanding.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request, Duration::ZERO).await?;
        self.receive::<R>().await
    }

    /// Sends `request` without waiting. The broker may hold it for `held` on top of the time-out.
    pub async fn send<R: Request>(&mut self, request: &R, held: Duration) -> Result<()> {
        let mut frame = RequestFrame::new(request, self.version::<R>()?, &self.client_id)?;
        self.send_frame(&mut frame, held).await
    }

    /// As [`send`](Self::send), for a request that is already encoded.
    pub async fn send_frame(&mut self, frame: &mut RequestFrame, held: Duration) -> Result<()> {
        self.renew_login().await?;
        let correlation_id = self.next_correlation_id;
        self.write(frame).await?;
        self.awaited.push_back(Awaited {
            correlation_id,
            version: frame.version,
            deadline: Instant::now() + self.timeout + held,
        });
        Ok(())
    }

    /// Sends a request that gets no reply: a Produce with `acks=0`.
    pub async fn send_unanswered(&mut self, frame: &mut RequestFrame) -> Result<()> {
        self.renew_login().await?;
        self.write(frame).await
    }

    async fn write(&mut self, frame: &mut RequestFrame) -> Result<()> {
        if self.torn {
            return Err(self.disconnected(io::ErrorKind::ConnectionAborted.into()));
        }
        poll_fn(|cx| self.poll_unthrottled(cx)).await;
        frame.bytes[CORRELATION_ID].copy_from_slice(&self.next_correlation_id.to_be_bytes());
        self.next_correlation_id = self.next_correlation_id.wrapping_add(1) & i32::MAX;
        self.torn = true;
        // The timer is set only if the write has to wait.
        match timeout(self.timeout, self.stream.write_all(&frame.bytes)).await {
            Ok(written) => written.map_err(|cause| self.disconnected(cause))?,
            Err(_) => return Err(self.timed_out()),
        }
        self.torn = false;
        Ok(())
    }

    /// How many replies are still to come.
    pub fn in_flight(&self) -> usize {
        self.awaited.len()
    }

    /// The reply to the oldest outstanding request, which was an `R`. Safe to cancel.
    pub async fn receive<R: Request>(&mut self) -> Result<R::Response> {
        poll_fn(|cx| self.poll_receive::<R>(cx)).await
    }

    pub fn poll_receive<R: Request>(&mut self, cx: &mut Context<'_>) -> Poll<Result<R::Response>> {
        let early = self.early.pop_front().map(|frame| Poll::Ready(Ok(frame)));
        let frame = match early.unwrap_or_else(|| self.poll_frame(cx))? {
            Poll::Ready(frame) => frame,
            Poll::Pending => return self.poll_deadline(cx).map(|()| Err(self.timed_out())),
        };
        let Some(awaited) = self.awaited.pop_front() else {
            return Poll::Ready(Err(self.malformed("nothing was asked")));
        };
        let decoded = protocol::decode_response::<R::Response>(frame, awaited.version);
        Poll::Ready(match decoded {
            Ok((id, mut reply)) if id == awaited.correlation_id => {
                self.throttle_for(super::throttle(reply.throttle_time().map_or(0, |it| *it)));
                Ok(reply)
            }
            Ok(_) => Err(self.malformed("it answers another request")),
            Err(error) => Err(self.malformed(error)),
        })
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes>> {
        loop {
            let prefix = self.inbox.first_chunk().copied().unwrap_or_default();
            let length = protocol::frame_length(prefix, REPLY_BYTES_MAX)
                .map_err(|error| self.malformed(error))?;
            let missing = (LENGTH_BYTES + length).saturating_sub(self.inbox.len());
            if missing == 0 {
                self.inbox.advance(LENGTH_BYTES);
                return Poll::Ready(Ok(self.inbox.split_to(length).freeze()));
            }
            // This takes the same memory again once the replies cut from it are dropped.
            let room = if length == 0 { READ_BYTES_MIN } else { missing };
            self.inbox.reserve(room);
            match ready!(pin!(self.stream.read_buf(&mut self.inbox)).poll(cx)) {
                Ok(0) => {
                    let cause = io::Error::other("the broker closed it");
                    return Poll::Ready(Err(self.disconnected(cause)));
                }
                Ok(_) => {}
                Err(cause) => return Poll::Ready(Err(self.disconnected(cause))),
            }
        }
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(&Awaited { deadline, .. }) = self.awaited.front() else {
            return Poll::Pending;
        };
        if self.timer.deadline() > deadline {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(cx));
            if self.timer.deadline() >= deadline {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(deadline);
        }
    }

    fn disconnected(&self, cause: io::Error) -> Error {
        let address = self.address.clone();
        Error::Disconnected { address, cause }
    }

    fn timed_out(&self) -> Error {
        Error::TimedOut {
            address: self.address.clone(),
            timeout: self.timeout,
        }
    }

    /// The error for a reply on this connection that breaks the protocol.
    pub fn malformed(&self, reason: impl ToString) -> Error {
        Error::malformed(&self.address, reason)
    }
}

#[cfg(test)]
mod tests;
