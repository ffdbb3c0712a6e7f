//! Several controllers, over real connections and simulated disks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::config::{Address, Settings};
use crate::controller::*;
use crate::env::{Cut, SimDisk, monotonic};
use crate::metadata::{Image, Registration, Role};
use crate::peer::{Port, Secret};
use crate::types::{ErrorCode, NodeId};

/// A node's disk, and the port that its next run will have. No port is used twice.
struct Seat {
    id: i32,
    disk: SimDisk,
    socket: TcpListener,
    cluster_id: Option<&'static str>,
}

struct Member {
    id: i32,
    disk: SimDisk,
    address: Address,
    controller: Controller,
    version_on_disk: Arc<AtomicU64>,
}

impl Seat {
    async fn with(id: i32, disk: SimDisk) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self {
            id,
            disk,
            socket,
            cluster_id: None,
        }
    }

    async fn empty(id: i32) -> Self {
        Self::with(id, SimDisk::default()).await
    }

    fn address(&self) -> Address {
        let address = self.socket.local_addr().unwrap();
        address.to_string().parse().unwrap()
    }

    async fn start(self, join: Vec<Address>) -> Result<Member, StartError> {
        let (id, address) = (self.id, self.address());
        let mut pairs = vec![("node.id", id.to_string())];
        pairs.extend(self.cluster_id.map(|it| ("klamm.cluster.id", it.into())));
        let settings = Settings::from_pairs(pairs).unwrap();
        let port = Port {
            socket: self.socket,
            advertised: address.clone(),
            secret: Secret::parse(&"secret".repeat(6)).unwrap(),
        };
        let arrival = Arrival {
            port: Some(port),
            join,
            ..Registration::new(&settings, [9092]).into()
        };
        let disk = Arc::new(self.disk.clone());
        let version_on_disk = Arc::<AtomicU64>::default();
        let told = version_on_disk.clone();
        let on_image = Box::new(move |_: &_, version| told.store(version, Relaxed));
        let started = Controller::start(disk, settings.into(), arrival, on_image).await;
        Ok(Member {
            id,
            disk: self.disk,
            address,
            controller: started?,
            version_on_disk,
        })
    }

    async fn join(self, member: &Member) -> Result<Member, StartError> {
        self.start(vec![member.address.clone()]).await
    }
}

impl Member {
    async fn until(&self, holds: impl Fn(&Image) -> bool) {
        let mut images = self.controller.images();
        images.wait_for(|image| holds(image)).await.unwrap();
    }

    /// Waits until these nodes vote and one of them leads, and returns that one.
    async fn until_voters(&self, voters: &[i32]) -> i32 {
        loop {
            if let Ok(quorum) = self.controller.client().describe_quorum().await {
                let voting = quorum.members.iter().filter(|member| member.votes);
                if voting.map(|it| &it.node.0).eq(voters) && voters.contains(&quorum.leader.0) {
                    return quorum.leader.0;
                }
            }
            sleep(HEARTBEAT_INTERVAL / 5).await;
        }
    }

    /// Tries again if an election comes between, as a client would.
    async fn create(&self, names: &[&str]) {
        let client = self.controller.client();
        for name in names {
            while self.controller.images().borrow().topic(name).is_none() {
                match (client
                    .create_topics(vec![NewTopic::named(name)], false)
                    .await)
                    .remove(0)
                {
                    Ok(_) => assert!(self.topics().iter().any(|topic| topic == name)),
                    Err(refusal) => assert!(
                        refusal.code.is_retriable()
                            || refusal.code == ErrorCode::TopicAlreadyExists
                    ),
                }
            }
        }
    }

    fn topics(&self) -> Vec<String> {
        let image = self.controller.images().borrow().clone();
        image.topics().map(|it| it.name.to_string()).collect()
    }

    /// Without a hand-over, as after `kill -9`.
    async fn stop(self) -> Seat {
        self.controller.stop().await;
        Seat::with(self.id, self.disk).await
    }
}

async fn start_together(seats: Vec<Seat>) -> Vec<Member> {
    let join: Vec<_> = seats.iter().map(Seat::address).collect();
    let started = join_all(seats.into_iter().map(|seat| seat.start(join.clone()))).await;
    started.into_iter().map(Result::unwrap).collect()
}

async fn found(nodes: i32) -> Vec<Member> {
    start_together(join_all((1..=nodes).map(Seat::empty)).await).await
}

async fn start_alone(disk: &SimDisk) -> Result<Controller, StartError> {
    let (settings, disk) = (Arc::new(Settings::default()), Arc::new(disk.clone()));
    let registration = Registration::new(&settings, [9092]);
    Controller::start(disk, settings, registration, Box::new(|_, _| ())).await
}

#[tokio::test]
async fn three_nodes_outlive_their_controller_and_a_move_of_all() {
    let mut members = found(3).await;
    let leader = members[0].until_voters(&[1, 2, 3]).await;
    for (member, name) in members.iter().zip(["a", "b", "c"]) {
        member.create(&[name]).await;
    }
    let fallen = members.remove(leader as usize - 1).stop().await;
    let has_failed_over = |image: &Image| {
        let mut leaders = image.partitions().map(|(_, partition)| partition.leader);
        leaders.all(|it| it.is_some_and(|node| node.0 != leader))
    };
    members[0].until(has_failed_over).await;
    members[1].create(&["d"]).await;

    members.remove(0).stop().await;
    let last = members.remove(0);
    let client = last.controller.client();
    let refusal = (client.create_topics(vec![NewTopic::named("e")], true).await).remove(0);
    assert_eq!(refusal.unwrap_err().code, ErrorCode::RequestTimedOut);
    while last.controller.contact().holds(monotonic()) {
        sleep(HEARTBEAT_INTERVAL).await;
    }

    let members = start_together(vec![fallen, last.stop().await]).await;
    assert_eq!(members[0].topics(), ["a", "b", "c", "d"]);
    while !members[0].controller.contact().holds(monotonic()) {
        sleep(HEARTBEAT_INTERVAL).await;
    }
}

#[tokio::test]
async fn a_controller_whose_disk_is_full_gives_way_falls_behind_and_catches_up() {
    let mut members = found(3).await;
    let leader = members[0].until_voters(&[1, 2, 3]).await;
    let full = members.remove(leader as usize - 1);
    full.disk.set_capacity(0);
    // Each takes a block, so these are more than the log's reserve holds.
    for number in 0..400 {
        members[0].create(&[&format!("t{number}")]).await;
    }
    full.disk.set_capacity(1 << 30);
    full.until(|image| image.topic("t399").is_some()).await;
    full.create(&["last"]).await;
}

#[tokio::test]
async fn a_single_node_grows_and_newcomers_are_sent_a_snapshot() {
    let disk = SimDisk::default();
    for name in ["a", "b", "c", "d", "e", "f", "g", "h", "i"] {
        let alone = start_alone(&disk).await.unwrap();
        assert!(alone.contact().is_lone());
        let topics = vec![NewTopic::named(name)];
        alone.client().create_topics(topics, false).await;
        alone.stop().await;
    }
    let one = Seat::with(1, disk).await.start(vec![]).await.unwrap();
    let two = Seat::empty(2).await.join(&one).await.unwrap();
    let three = Seat::empty(3).await.join(&two).await.unwrap();
    assert_eq!(three.topics().len(), 9);
    assert!(!one.controller.contact().is_lone());
    three.until_voters(&[1, 2, 3]).await;
    (three.until(|image| image.partitions().all(|(_, it)| it.replicas.len() > 1))).await;

    one.controller.hand_over().await;
    let disk = one.stop().await.disk;
    assert!(matches!(start_alone(&disk).await, Err(StartError::NoPort)));
    two.create(&["j"]).await;
}

#[tokio::test]
async fn only_a_sole_voter_counts_what_is_committed_as_on_its_own_disk() {
    for (nodes, voters, want) in [
        (2, &[1][..], [true, false]),
        (3, &[1, 2, 3], [false, false]),
    ] {
        let members = found(nodes).await;
        members[0].until_voters(voters).await;
        for (member, (name, want)) in members.iter().zip(["a", "b"].into_iter().zip(want)) {
            let before = member.version_on_disk.load(Relaxed);
            member.create(&[name]).await;
            let after = member.version_on_disk.load(Relaxed);
            assert_eq!(after > before, want, "node {} of {nodes}", member.id);
            let disk = member.disk.cut_after(member.disk.steps(), Cut::LoseAll);
            assert!(stored_metadata(&disk).unwrap().unwrap().version >= after);
        }
    }
}

#[tokio::test]
async fn a_wiped_founder_joins_and_a_removed_node_stays_out_until_emptied() {
    let mut members = found(3).await;
    members[0].until_voters(&[1, 2, 3]).await;
    members[0].create(&["a"]).await;
    members.remove(0).stop().await;
    let wiped = Seat::empty(1).await;
    let join = vec![wiped.address(), members[0].address.clone()];
    let one = wiped.start(join).await.unwrap();
    assert_eq!(one.topics(), ["a"]);
    let leader = one.until_voters(&[1, 2, 3]).await;

    let client = one.controller.client();
    let four = Seat::empty(4).await.join(&one).await.unwrap();
    client
        .set_role(NodeId(leader), Role::Learner)
        .await
        .unwrap();
    one.until_voters(&Vec::from_iter((1..=4).filter(|it| *it != leader)))
        .await;

    let removed = four.stop().await;
    while client.unregister(NodeId(4)).await.is_err() {
        one.until(|image| !image.is_active(NodeId(4))).await;
    }
    let refused = removed.start(vec![]).await.err().unwrap();
    assert!(refused.to_string().contains("empty its data directory"));
    let four = Seat::empty(4).await.join(&one).await.unwrap();
    assert_eq!(four.topics(), ["a"]);
}

#[tokio::test]
async fn no_second_cluster_is_founded_by_mistake() {
    let (first, second) = (Seat::empty(1).await, Seat::empty(2).await);
    let own = vec![first.address()];
    assert!(matches!(
        first.start(own).await,
        Err(StartError::NobodyToJoin)
    ));

    let first = Seat::empty(1).await;
    let (a, b) = (first.address(), second.address());
    let refused = tokio::select! {
        started = first.start(vec![a.clone(), b.clone()]) => started,
        started = second.start(vec![b, a]) => started,
    };
    assert!(matches!(refused, Err(StartError::OtherList(_))));

    let (members, disk) = (found(2).await, SimDisk::default());
    start_alone(&disk).await.unwrap().stop().await;
    let refused = Seat::with(1, disk).await.join(&members[1]).await;
    assert!(matches!(refused, Err(StartError::OtherCluster(_))));
}

#[tokio::test]
async fn the_last_node_starts_beside_one_that_was_removed_but_not_beside_a_namesake_cluster() {
    for cluster_id in [None, Some("ours")] {
        let named = |seat| Seat { cluster_id, ..seat };
        let mut members =
            start_together(vec![named(Seat::empty(1).await), Seat::empty(2).await]).await;
        let (removed, one) = (members.remove(1).stop().await, members.remove(0));
        one.until(|image| !image.is_active(NodeId(2))).await;
        one.controller.client().unregister(NodeId(2)).await.unwrap();

        let (one, join) = (named(one.stop().await), vec![removed.address()]);
        let (refused, one) = tokio::join!(removed.start(vec![]), async {
            // It must be answering questions by then.
            sleep(HEARTBEAT_INTERVAL).await;
            one.start(join).await.unwrap()
        });
        assert!(matches!(refused, Err(StartError::Refused(_))));

        let other = named(Seat::empty(3).await);
        let other = start_together(vec![other, Seat::empty(4).await]).await;
        let refused = named(one.stop().await).join(&other[0]).await;
        assert!(matches!(refused, Err(StartError::OtherCluster(_))));
    }
}

#[tokio::test]
async fn a_node_that_was_refused_for_its_id_can_be_given_another() {
    let members = found(2).await;
    let disk = SimDisk::default();
    let refused = Seat::with(1, disk.clone()).await.join(&members[0]).await;
    assert!(matches!(refused, Err(StartError::Refused(_))));
    let three = Seat::with(3, disk).await.join(&members[0]).await.unwrap();
    let renamed = Seat {
        id: 4,
        ..three.stop().await
    }
    .join(&members[0])
    .await;
    assert!(matches!(renamed, Err(StartError::OtherNode { .. })));
}

#[tokio::test]
async fn a_run_ends_when_a_copy_of_its_directory_registers() {
    let members = found(2).await;
    let copy = members[1]
        .disk
        .cut_after(members[1].disk.steps(), Cut::Scramble(1));
    let _twin = Seat::with(2, copy).await.start(vec![]).await.unwrap();
    assert!(
        members[1]
            .controller
            .failed()
            .await
            .contains("another process")
    );
}

#[tokio::test]
async fn one_survivor_goes_on_and_the_logs_of_the_others_are_replaced() {
    let mut members = found(3).await;
    members[0].until_voters(&[1, 2, 3]).await;
    members[2].create(&["kept"]).await;
    let behind = members.remove(2).stop().await;
    members[0].create(&["lost"]).await;
    let last_epoch = members[0].controller.images().borrow().next_broker_epoch();
    let others = join_all(members.into_iter().map(Member::stop)).await;

    let survivor = Survivor::open(Arc::new(behind.disk.clone()));
    survivor.unwrap().unwrap().take_over().unwrap();
    let three = behind.start(vec![]).await.unwrap();
    assert!(three.controller.broker_epoch() > last_epoch);
    three
        .until(|image| {
            image
                .partitions()
                .all(|(_, it)| it.leader == Some(NodeId(3)))
        })
        .await;
    three.create(&["new"]).await;
    let mut returned = Vec::new();
    for seat in others {
        returned.push(seat.join(&three).await.unwrap());
        assert_eq!(returned.last().unwrap().topics(), ["kept", "new"]);
    }
    three.until_voters(&[1, 2, 3]).await;
}
