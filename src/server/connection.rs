//! One connection: which request may start when, and when it ends.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::outbox::Outbox;
use super::{Handler, Lane, Limits, Peer, Reply};

/// The most requests of one connection that overlap.
const OVERLAP_MAX: usize = 128;

/// A connection that is quiet this long gives back its buffer.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// How long a node that is stopping waits to send the replies that it owes.
const FAREWELL_TIME: Duration = Duration::from_secs(2);

struct Connection<'a, H, S> {
    handler: &'a H,
    stream: S,
    inbox: Inbox,
    outbox: Outbox,
    /// That of the last request.
    lane: Option<Lane>,
    idle: Idle,
}

/// Notices a quiet connection with one timer that is rarely touched.
struct Idle {
    timer: Pin<Box<Sleep>>,
    limit: Option<Duration>,
    active: bool,
    quiet_for: Duration,
}

/// Serves `stream` until it ends or `stop` is cancelled.
pub async fn serve_connection<H: Handler>(
    handler: &H,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    limits: Limits,
    stop: CancellationToken,
) {
    let remote = peer.remote;
    let mut session = handler.open(peer);
    let mut connection = Connection {
        handler,
        stream,
        inbox: Inbox::new(limits.request_bytes),
        outbox: Outbox::default(),
        lane: None,
        idle: Idle::new(limits.idle),
    };
    match stop.run_until_cancelled(connection.run(&mut session)).await {
        Some(Err(error)) if error.kind() == ErrorKind::InvalidData => {
            tracing::info!(%remote, "closing a connection: {error}");
        }
        Some(Err(error)) => return tracing::debug!(%remote, "a connection ended: {error}"),
        Some(Ok(())) | None => {}
    }
    let flushed = poll_fn(|cx| connection.poll_flush(cx));
    let _ = tokio::time::timeout(FAREWELL_TIME, flushed).await;
}

impl<H: Handler, S: AsyncRead + AsyncWrite + Unpin> Connection<'_, H, S> {
    async fn run(&mut self, session: &mut H::Session) -> io::Result<()> {
        while let Some(request) = poll_fn(|cx| self.poll_request(cx)).await? {
            let mut handling = pin!(self.handler.handle(session, request));
            let reply = poll_fn(|cx| match handling.as_mut().poll(cx) {
                Poll::Ready(reply) => Poll::Ready(Ok(reply)),
                Poll::Pending => self.poll_hang_up(cx).map(Err),
            });
            let reply = reply.await?;
            let closes = matches!(reply, Reply::Close);
            self.outbox.push(reply);
            self.idle.active = true;
            if closes {
                break;
            }
        }
        Ok(())
    }

    /// The next request, once it may start; `None` when there will be no more.
    fn poll_request(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        loop {
            // Requests that are here go first, so that their replies can share a write.
            if let Some(request) = self.take_request()? {
                return Poll::Ready(Ok(Some(request)));
            }
            let owed = self.outbox.len();
            let _ = self.poll_flush(cx)?;
            if self.outbox.len() < owed {
                continue;
            }
            let waits_its_turn = matches!(self.inbox.peek(), Ok(Some(_)));
            if self.inbox.ended && !waits_its_turn {
                return Poll::Ready(Ok(None));
            }
            if waits_its_turn || self.poll_fill(cx)?.is_pending() {
                ready!(self.idle.poll_quiet(cx))?;
                self.inbox.shrink();
            }
        }
    }

    fn take_request(&mut self) -> io::Result<Option<Bytes>> {
        let peeked = self.inbox.peek();
        let Some(request) = peeked.map_err(|e| io::Error::new(ErrorKind::InvalidData, e))? else {
            return Ok(None);
        };
        let lane = self.handler.lane(request);
        let overlaps = lane.is_some() && lane == self.lane;
        if self.outbox.len() >= if overlaps { OVERLAP_MAX } else { 1 } {
            return Ok(None);
        }
        self.lane = lane;
        let length = request.len();
        Ok(Some(self.inbox.take(length)))
    }

    /// While a request is handled: sends earlier replies, and is ready if the client has gone.
    fn poll_hang_up(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        if let Poll::Ready(Err(error)) = self.poll_flush(cx) {
            return Poll::Ready(error);
        }
        // A write counts even if its sender has left, as one with `acks=0` may.
        if self.lane.is_none() && self.inbox.is_empty() {
            if !self.inbox.ended
                && let Err(error) = ready!(self.poll_fill(cx))
            {
                return Poll::Ready(error);
            }
            if self.inbox.ended {
                return Poll::Ready(ErrorKind::UnexpectedEof.into());
            }
        }
        Poll::Pending
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let filled = ready!(self.inbox.poll_fill(cx, Pin::new(&mut self.stream)));
        self.idle.active = true;
        Poll::Ready(filled)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outbox.poll_flush(cx, Pin::new(&mut self.stream))
    }
}

impl Idle {
    fn new(limit: Option<Duration>) -> Self {
        Self {
            timer: Box::pin(tokio::time::sleep(Self::period(limit))),
            limit,
            active: false,
            quiet_for: Duration::ZERO,
        }
    }

    fn period(limit: Option<Duration>) -> Duration {
        limit.map_or(QUIET_TIME, |limit| QUIET_TIME.min(limit / 4))
    }

    /// Ready after each quiet period, and with an error once they add up to the limit.
    fn poll_quiet(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let period = Self::period(self.limit);
            let next = Instant::from_std(crate::env::monotonic()) + period;
            self.timer.as_mut().reset(next);
            if std::mem::take(&mut self.active) {
                self.quiet_for = Duration::ZERO;
                continue;
            }
            self.quiet_for += period;
            return Poll::Ready(match self.limit {
                Some(limit) if self.quiet_for >= limit => Err(ErrorKind::TimedOut.into()),
                _ => Ok(()),
            });
        }
    }
}
