//! How a node reaches the rest of its cluster: from our settings, or from Kafka's for a quorum.

use std::path::PathBuf;

use super::given::{Given, Notice};
use super::listeners::{self, Address};
use super::setting::items;
use crate::types::NodeId;

const LISTEN: &str = "klamm.peer.listen";
const ADVERTISE: &str = "klamm.peer.advertise";
const JOIN: &str = "klamm.peer.join";
const SECRET: &str = "klamm.peer.secret.file";
const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";

const COPIES: [&str; 3] = [
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "transaction.state.log.min.isr",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peering {
    pub listen: Address,
    /// Port 0 is the port that was bound.
    pub advertised: Address,
    pub join: Vec<Address>,
    pub secret_file: PathBuf,
}

/// `None` for a node that runs alone. Half a cluster's settings are refused: nodes that ignored
/// them would each run alone, while their clients believed in one cluster.
pub(super) fn read(given: &Given, node: NodeId) -> Result<Option<Peering>, Notice> {
    // No role at all is how Kafka used to say that ZooKeeper is the controller.
    if items(given.text(ROLES)).count() == 1 {
        let reason = "each node has both roles, and needs no other nodes for either: expected \
                      broker,controller";
        return Err(given.refuse(ROLES, reason));
    }
    let voters = voters(given)?;
    let own_seat = voters.iter().find(|(id, _)| *id == node);
    let (join_key, join) = if given.explicit(JOIN).is_some() {
        (JOIN, addresses(given, JOIN)?)
    } else if voters.len() > usize::from(own_seat.is_some()) {
        (VOTERS, voters.iter().map(|(_, at)| at.clone()).collect())
    } else if items(given.text(BOOTSTRAP)).count() > 1 {
        (BOOTSTRAP, addresses(given, BOOTSTRAP)?)
    } else {
        (LISTEN, Vec::new())
    };

    let is_kafkas = join_key == VOTERS || join_key == BOOTSTRAP;
    if (is_kafkas || given.explicit(LISTEN).is_some()) && given.explicit(SECRET).is_none() {
        let reason = format!(
            "the nodes of a cluster need a shared secret: put the output of `openssl rand -hex 32` \
             in a file, and name it in {SECRET} (--secret-file, KLAMM_PEER_SECRET_FILE) on each"
        );
        return Err(given.refuse(join_key, reason));
    }
    let (kafka_listen, kafka_advertised) = match is_kafkas {
        true => listeners::of_controller(given)?,
        false => (None, None),
    };
    let Some(listen) = address(given, LISTEN)?.or(kafka_listen) else {
        return check_alone(given, join_key).map(|()| None);
    };

    let seat = own_seat.filter(|_| is_kafkas).map(|(_, at)| at.clone());
    let advertised = address(given, ADVERTISE)?.or(seat).or(kafka_advertised);
    let advertised = advertised.unwrap_or_else(|| listen.clone());
    if advertised.is_wildcard() {
        let reason = format!(
            "other nodes cannot connect to {advertised}: give a host that they can reach, here or \
             in {ADVERTISE} (--peer-advertise)"
        );
        let key = given.explicit(ADVERTISE).map_or(LISTEN, |_| ADVERTISE);
        return Err(given.refuse(key, reason));
    }
    Ok(Some(Peering {
        listen,
        advertised,
        join,
        secret_file: given.text(SECRET).into(),
    }))
}

fn check_alone(given: &Given, join_key: &str) -> Result<(), Notice> {
    let keys = [join_key, SECRET, ADVERTISE];
    if let Some(key) = keys.into_iter().find(|key| given.explicit(key).is_some()) {
        let reason = format!("this needs a port for other nodes, in {LISTEN} (--peer-listen)");
        return Err(given.refuse(key, reason));
    }
    match (COPIES.into_iter()).find(|key| given.explicit(key).is_some_and(|count| count != "1")) {
        Some(key) => Err(given.refuse(key, "a node that runs alone keeps one copy: expected 1")),
        None => Ok(()),
    }
}

/// In order of id, so that every node takes the same one for the founder.
fn voters(given: &Given) -> Result<Vec<(NodeId, Address)>, Notice> {
    let parse = |item: &str| {
        let (id, address) = item.split_once('@')?;
        Some((NodeId(id.parse().ok()?), address.parse().ok()?))
    };
    let refuse = |item| format!("{item:?} is not allowed: expected id@host:port");
    let voters = items(given.text(VOTERS))
        .map(|item| parse(item).ok_or_else(|| given.refuse(VOTERS, refuse(item))));
    let mut voters: Vec<_> = voters.collect::<Result<_, _>>()?;
    voters.sort_by_key(|(id, _)| *id);
    Ok(voters)
}

fn addresses(given: &Given, key: &str) -> Result<Vec<Address>, Notice> {
    let items = items(given.text(key));
    items.map(|item| given.address(key, item)).collect()
}

fn address(given: &Given, key: &str) -> Result<Option<Address>, Notice> {
    let text = given.explicit(key);
    text.map(|text| given.address(key, text)).transpose()
}
