//! Opening a connection: the TLS handshake, and then a frame from each end that says who it is.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::frames::{self, Stream};
use super::secret::{self, Secret};
use super::{Callee, Lane, Peers};
use crate::config::Address;
use crate::metadata::MemberId;

/// The versions of the protocol that this build speaks.
const VERSIONS: RangeInclusive<u16> = 1..=1;

/// How long the other machine may take to accept. After an outage, a new attempt gets through sooner
/// than the kernel's ever rarer repeats of an old one.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// How long opening a connection may take in all: several round trips, to a process that may be busy.
const PATIENCE: Duration = Duration::from_secs(6);

/// After this much silence, the kernel asks whether the other machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// Every version must be able to read this, so it can only gain fields at its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub(super) versions: RangeInclusive<u16>,
    pub member: MemberId,
    /// `None` for a node with an empty data directory.
    pub cluster_id: Option<String>,
    pub address: Address,
    /// Of the end that dialled.
    pub(super) lane: Option<Lane>,
}

impl Hello {
    pub(super) fn check_is(&self, callee: &Callee) -> io::Result<()> {
        match callee {
            Callee::Member(member) if *member != self.member => Err(io::Error::other(format!(
                "{} is not the node {} that was there before",
                self.address,
                member.node()
            ))),
            _ => Ok(()),
        }
    }

    /// The version to speak with the node that sent `theirs`, unless the two must not talk.
    pub(super) fn agree(&self, theirs: &Self) -> io::Result<u16> {
        if let (Some(ours), Some(other)) = (&self.cluster_id, &theirs.cluster_id)
            && ours != other
        {
            let reason = format!("it belongs to cluster {other:?}, and this node to {ours:?}");
            return Err(io::Error::other(reason));
        }
        let version = *self.versions.end().min(theirs.versions.end());
        if !self.versions.contains(&version) || !theirs.versions.contains(&version) {
            return Err(io::Error::other(format!(
                "it speaks versions {:?} of the protocol, and this node {:?}",
                theirs.versions, self.versions
            )));
        }
        Ok(version)
    }
}

/// A connection on which both have spoken. The stream is an error if they must not go on.
type Opened = (Hello, io::Result<Stream>);

pub async fn dial(peers: &Peers, address: &Address, lane: Lane) -> io::Result<(Hello, Stream)> {
    let opened = open(peers, address, lane).await;
    (opened.and_then(|(hello, stream)| Ok((hello, stream?)))).map_err(|error| at(address, &error))
}

pub async fn greet(peers: &Peers, address: &Address) -> io::Result<Hello> {
    let opened = open(peers, address, Lane::Calls).await;
    Ok(opened.map_err(|error| at(address, &error))?.0)
}

pub async fn answer(peers: &Peers, socket: TcpStream) -> io::Result<(Hello, Stream)> {
    let (hello, stream) = within_patience(async {
        let (_, secret) = credentials(peers)?;
        let tls = secret.acceptor.accept(tuned(socket)?).await?;
        exchange(peers, tls.into(), None).await
    })
    .await?;
    Ok((hello, stream?))
}

async fn open(peers: &Peers, address: &Address, lane: Lane) -> io::Result<Opened> {
    within_patience(async {
        let (_, secret) = credentials(peers)?;
        let found = peers.0.names.resolve(address).await?;
        let socket = timeout(CONNECT_PATIENCE, TcpStream::connect(&*found)).await??;
        let name = ServerName::from(socket.peer_addr()?.ip());
        let tls = secret.connector.connect(name, tuned(socket)?).await?;
        exchange(peers, tls.into(), Some(lane)).await
    })
    .await
}

fn at(address: &Address, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{address}: {error}"))
}

async fn within_patience<T>(open: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let opened = timeout(PATIENCE, open).await?;
    opened.map_err(|error| match secret::is_mismatch(&error) {
        true => io::Error::other("the two nodes have different secrets"),
        false => error,
    })
}

async fn exchange(peers: &Peers, tls: frames::Tls, lane: Option<Lane>) -> io::Result<Opened> {
    let ours = Hello {
        versions: VERSIONS,
        member: peers.0.me,
        cluster_id: peers.0.book.lock().cluster_id.clone(),
        address: credentials(peers)?.0.clone(),
        lane,
    };
    let (mut reader, mut writer) = frames::split(tls);
    writer.write(&[frames::encode(&ours)]).await?;
    let theirs: Hello = frames::decode(&reader.read().await?)?.0;
    let stream = ours.agree(&theirs).map(|_| {
        peers.0.book.lock().heard(theirs.member, &theirs.address);
        Stream { reader, writer }
    });
    Ok((theirs, stream))
}

fn credentials(peers: &Peers) -> io::Result<&(Address, Secret)> {
    let credentials = peers.0.credentials.as_ref();
    credentials.ok_or_else(|| io::Error::other("this node has no port for other nodes"))
}

fn tuned(socket: TcpStream) -> io::Result<BufReader<TcpStream>> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    // By itself, rustls would make a system call for every 4 KiB.
    Ok(BufReader::with_capacity(64 << 10, socket))
}
