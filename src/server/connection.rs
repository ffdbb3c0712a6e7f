//! One connection: which request may start when, and when it ends.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::inbox::{Filled, Inbox};
use super::outbox::Outbox;
use super::standby::Standby;
use super::timers::{Idle, PROGRESS_BYTES, Progress};
use super::{Handler, Lane, Limits, Peer, Reply, Standing};
use crate::env::Lease;

/// The most requests of one connection that overlap.
const OVERLAP_MAX: usize = 128;

/// How long a connection that is closing waits to send the replies that it owes.
pub const FAREWELL_TIME: Duration = Duration::from_secs(2);

/// How long a TLS handshake may take, and after it a login.
pub const STRANGER_TIME: Duration = Duration::from_secs(10);

/// A client that is dismissed has this long to hang up first. kafka-python takes an error that
/// arrives together with the end of its connection for a fault of the network, and tries again.
const LINGER_TIME: Duration = Duration::from_millis(500);

/// The largest request before a login. It fits in a window that needs no lease.
const STRANGER_BYTES_MAX: usize = 6 << 10;

/// A large request that is parked counts as stalled after this many ticks.
const PARKED_TICKS: u32 = 8;

/// An unread reply may make other clients' fetches smaller for this many ticks. It is common for a
/// consumer to leave one unread while it works through the last.
const UNREAD_TICKS: u32 = 20;

struct Connection<'a, H, S> {
    handler: &'a H,
    stream: S,
    inbox: Inbox<'a>,
    outbox: Outbox<'a>,
    /// That of the last request.
    lane: Option<Lane>,
    idle: Idle,
    progress: Progress,
    slot: &'a mut Lease,
    /// Cancelled when the node stops, or when others need what this one holds while it is stalled.
    stop: &'a CancellationToken,
}

/// What a connection is waiting for, apart from room to write.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    /// Its client's next request, or its turn.
    Request,
    RestOfRequest,
    Handler,
    Throttle,
}

/// Serves `stream` until it ends or `stop`, which is this connection's alone, is cancelled. Says
/// whether the client left replies unread.
pub async fn serve_connection<H: Handler>(
    handler: &H,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    limits: &Limits,
    slot: &mut Lease,
    stop: &CancellationToken,
) -> bool {
    let remote = peer.remote;
    let mut session = handler.open(peer);
    let mut connection = Connection {
        handler,
        stream,
        inbox: Inbox::new(limits),
        outbox: Outbox::new(&limits.replies),
        lane: None,
        idle: Idle::new(limits.idle),
        progress: Progress::default(),
        slot,
        stop,
    };
    let ended = {
        let mut running = pin!(connection.run(&mut session));
        let mut stopped = pin!(stop.cancelled());
        let mut standby = Standby::default();
        let ended = poll_fn(|cx| match running.as_mut().poll(cx) {
            Poll::Ready(ended) => Poll::Ready(Some(ended)),
            Poll::Pending => standby.poll(stopped.as_mut(), cx).map(|()| None),
        });
        ended.await
    };
    match ended {
        Some(Err(error)) if error.kind() == ErrorKind::InvalidData => {
            tracing::info!(%remote, "closing a connection: {error}");
        }
        Some(Err(error)) => {
            match error.kind() {
                ErrorKind::OutOfMemory => tracing::info!(%remote, "closing a connection: {error}"),
                _ => tracing::debug!(%remote, "a connection ended: {error}"),
            }
            return connection.outbox.is_blocked();
        }
        None if connection.progress.is_stalled() => {
            tracing::info!(%remote, "closing a connection: it has stalled, and its room is needed");
            return connection.outbox.is_blocked();
        }
        Some(Ok(())) | None => {}
    }
    connection.inbox = Inbox::new(limits);
    let flushed = poll_fn(|cx| connection.poll_flush(cx));
    let flushed = tokio::time::timeout(FAREWELL_TIME, flushed).await;
    if matches!(flushed, Ok(Ok(()))) && handler.standing(&session) == Standing::Dismissed {
        let _ = tokio::time::timeout(LINGER_TIME, connection.stream.read_u8()).await;
    }
    connection.outbox.is_blocked()
}

impl<H: Handler, S: AsyncRead + AsyncWrite + Unpin> Connection<'_, H, S> {
    async fn run(&mut self, session: &mut H::Session) -> io::Result<()> {
        if self.handler.standing(session) == Standing::Stranger {
            let usual_bytes = std::mem::replace(&mut self.inbox.request_bytes, STRANGER_BYTES_MAX);
            let login =
                tokio::time::timeout(STRANGER_TIME, self.serve(session, Standing::Stranger));
            Box::pin(login).await??;
            if self.handler.standing(session) != Standing::Known {
                return Ok(());
            }
            self.inbox.request_bytes = usual_bytes;
        }
        self.serve(session, Standing::Known).await
    }

    /// Until the connection ends, or no longer has this standing.
    async fn serve(&mut self, session: &mut H::Session, standing: Standing) -> io::Result<()> {
        while let Some(request) = poll_fn(|cx| self.poll_request(cx)).await? {
            self.advance(PROGRESS_BYTES);
            let reply = {
                let mut handling = pin!(self.handler.handle(session, request));
                let reply = poll_fn(|cx| match handling.as_mut().poll(cx) {
                    Poll::Ready(reply) => Poll::Ready(Ok(reply)),
                    Poll::Pending => self.poll_hang_up(cx).map(Err),
                });
                reply.await?
            };
            let ends = matches!(reply, Reply::Close | Reply::Last(_))
                || self.handler.standing(session) != standing;
            self.outbox.push(reply);
            self.inbox.release_if(Lease::is_wanted_back);
            self.idle.active = true;
            self.advance(PROGRESS_BYTES);
            if ends {
                break;
            }
            if let Some(end) = self.handler.muted_until(session) {
                self.sit_out(end).await?;
            }
        }
        Ok(())
    }

    /// Sends replies, but starts no request before `end`. Meanwhile the connection counts as
    /// stalled, so that a throttled client cannot keep memory or a slot from others.
    async fn sit_out(&mut self, end: Instant) -> io::Result<()> {
        let mut timer = Box::pin(tokio::time::sleep_until(end.into()));
        self.inbox.release_if(Lease::is_crowded);
        poll_fn(|cx| {
            let _ = self.poll_flush(cx)?;
            if self.inbox.is_empty() && !self.inbox.ended {
                let _ = self.poll_fill(cx)?;
            }
            if self.inbox.is_empty() && self.inbox.ended {
                return Poll::Ready(Ok(()));
            }
            self.watch(cx, Awaited::Throttle)?;
            timer.as_mut().poll(cx).map(Ok)
        })
        .await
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
                let awaited = match waits_its_turn || self.inbox.is_empty() {
                    true => Awaited::Request,
                    false => Awaited::RestOfRequest,
                };
                self.watch(cx, awaited)?;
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
        if lane.is_none() {
            // It may be parked, and should then hold no more than it needs.
            self.inbox.release_if(|_| true);
        }
        Ok(Some(self.inbox.take(length)))
    }

    /// While a request is handled: sends earlier replies, and is ready if the client has gone.
    fn poll_hang_up(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        if let Poll::Ready(Err(error)) = self.poll_flush(cx) {
            return Poll::Ready(error);
        }
        if let Err(error) = self.watch(cx, Awaited::Handler) {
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

    /// Offers what the connection holds to others, once its client has kept it waiting.
    fn watch(&mut self, cx: &mut Context<'_>, awaited: Awaited) -> io::Result<()> {
        let holds_room = self.inbox.lease().is_some();
        let patience = match awaited {
            _ if self.outbox.is_blocked() => 1,
            Awaited::RestOfRequest | Awaited::Throttle => 1,
            Awaited::Handler if holds_room && self.lane.is_none() => PARKED_TICKS,
            Awaited::Request if holds_room => {
                while self.progress.is_stalled() || self.progress.poll_stalled(cx).is_ready() {
                    self.inbox.release_if(Lease::is_crowded);
                    self.advance(PROGRESS_BYTES);
                }
                return Ok(());
            }
            Awaited::Request | Awaited::Handler => {
                self.advance(PROGRESS_BYTES);
                return Ok(());
            }
        };
        while let Poll::Ready(ticks) = self.progress.poll_stalled(cx) {
            if ticks == patience {
                self.outbox.unpin();
            }
            if ticks >= patience {
                let stop = self.stop;
                self.leases().for_each(|lease| lease.stall(stop));
            }
            if ticks >= UNREAD_TICKS && self.outbox.lease().is_some_and(|it| it.is_crowded()) {
                let reason = "it has stopped reading, and memory for replies is short";
                return Err(io::Error::new(ErrorKind::OutOfMemory, reason));
            }
        }
        Ok(())
    }

    fn advance(&mut self, bytes: usize) {
        if self.progress.add(bytes) {
            self.leases().for_each(Lease::resume);
        }
    }

    fn leases(&mut self) -> impl Iterator<Item = &mut Lease> {
        let leases = [
            Some(&mut *self.slot),
            self.inbox.lease(),
            self.outbox.lease(),
        ];
        leases.into_iter().flatten()
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let begins = self.inbox.is_empty();
        let filled = ready!(self.inbox.poll_fill(cx, Pin::new(&mut self.stream)))?;
        self.idle.active = true;
        self.advance(match filled {
            Filled::Read(bytes) if !begins => bytes,
            Filled::Read(_) | Filled::Leased => PROGRESS_BYTES,
        });
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = self.outbox.poll_flush(cx, Pin::new(&mut self.stream));
        let sent = std::mem::take(&mut self.outbox.sent_bytes);
        self.idle.active |= sent > 0;
        self.advance(sent);
        flushed
    }
}
