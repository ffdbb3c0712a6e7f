//! The pure cores, driven by hand: a log that commits at once, and time that passes when told to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::config::{Operation, Settings};
use crate::controller::HEARTBEAT_INTERVAL;
use crate::controller::core::*;
use crate::env::monotonic;
use crate::metadata::{BrokerEpoch, Image, Partition, Registration};
use crate::types::{ErrorCode, NodeId, PartitionId};

pub struct Model {
    pub image: Image,
    pub settings: Settings,
    pub steward: Steward,
    pub dispatcher: Dispatcher,
    pub now: Instant,
    /// The nodes that send heartbeats.
    pub beating: BTreeSet<i32>,
    random: fastrand::Rng,
}

pub fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn ids(nodes: &[NodeId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

impl Model {
    pub fn of(count: i32) -> Self {
        let now = monotonic();
        let mut model = Self {
            image: Image::default(),
            settings: Settings::default(),
            steward: Steward::new(now),
            dispatcher: Dispatcher::default(),
            now,
            beating: BTreeSet::new(),
            random: fastrand::Rng::with_seed(1),
        };
        (1..=count).for_each(|node| model.start(node));
        model.wait(1.0);
        model
    }

    pub fn ask(&mut self, request: Request) -> Result<Reply, ErrorCode> {
        let random = self.uuid();
        let decided = decide(&request, &self.image, &self.settings, random);
        let (records, reply) = decided.map_err(|refusal| refusal.code)?;
        for record in &records {
            self.image.replay_checked(record).unwrap();
        }
        let displaced = self.image.partitions().filter(|(_, it)| it.is_displaced());
        assert!(displaced.eq(self.image.displaced_partitions()));
        Ok(reply)
    }

    pub fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.random.u128(..))
    }

    /// What a node that has lost nothing would say at its start.
    pub fn arrival(&mut self, node: i32) -> NewBroker {
        let known = self.image.broker(NodeId(node)).cloned();
        NewBroker {
            registration: Registration {
                id: NodeId(node),
                rack: known.as_ref().and_then(|it| it.registration.rack.clone()),
                ..Registration::new(&self.settings, [9092])
            },
            directory: known
                .as_ref()
                .map_or_else(|| self.uuid(), |it| it.directory),
            cluster_id: None,
            run: self.uuid(),
            last_epoch: known.map(|it| it.epoch),
            losses: Losses::default(),
        }
    }

    pub fn start(&mut self, node: i32) {
        self.start_with(node, |_| ());
    }

    pub fn start_with(&mut self, node: i32, edit: impl FnOnce(&mut NewBroker)) {
        let mut arrival = self.arrival(node);
        edit(&mut arrival);
        self.ask(Request::Register(arrival)).unwrap();
        self.beating.insert(node);
    }

    pub fn start_wiped(&mut self, node: i32) {
        let directory = self.uuid();
        self.start_with(node, |it| (it.directory, it.last_epoch) = (directory, None));
    }

    /// They fall silent together, and are fenced.
    pub fn kill(&mut self, nodes: &[i32]) {
        self.beating.retain(|node| !nodes.contains(node));
        self.wait(2.25);
    }

    pub fn wait(&mut self, seconds: f64) {
        let until = self.now + Duration::from_secs_f64(seconds);
        while self.now < until {
            self.now += HEARTBEAT_INTERVAL;
            for node in self.beating.clone() {
                self.beat(node);
            }
            for request in self.due() {
                self.ask(request).unwrap();
            }
            for request in self.planned() {
                self.ask(request).unwrap();
            }
        }
    }

    pub fn beat(&mut self, node: i32) -> bool {
        (self.steward).heard(NodeId(node), self.epoch(node), &self.image, self.now)
    }

    pub fn due(&mut self) -> Vec<Request> {
        self.steward.due(&self.image, &self.settings, self.now)
    }

    pub fn epoch(&self, node: i32) -> BrokerEpoch {
        self.image.broker(NodeId(node)).unwrap().epoch
    }

    pub fn active(&self) -> Vec<i32> {
        self.image.active_brokers().map(|it| it.id().0).collect()
    }

    /// Creates the topic `t`, of one partition. No replicas means the default.
    pub fn with_topic(mut self, replicas: &[i32]) -> Self {
        let assigned = (!replicas.is_empty()).then(|| (0, nodes(replicas)));
        let topic = NewTopic {
            assignment: Vec::from_iter(assigned),
            ..NewTopic::named("t")
        };
        self.ask(Request::CreateTopic(topic)).unwrap();
        self
    }

    pub fn configure(&mut self, resource: ConfigResource, key: &str, value: &str) {
        let edits = vec![ConfigEdit {
            key: key.into(),
            operation: Operation::Set(value.into()),
        }];
        let change = ConfigChange {
            resource,
            replace: false,
            edits,
        };
        self.ask(Request::AlterConfigs(change)).unwrap();
    }

    pub fn id(&self) -> PartitionId {
        self.image.partitions().next().unwrap().0
    }

    pub fn partition(&self) -> Partition {
        self.image.partition(self.id()).unwrap().clone()
    }

    /// The leader, the in-sync set and the eligible replicas.
    pub fn state(&self) -> (Option<i32>, Vec<i32>, Vec<i32>) {
        let Partition {
            leader,
            isr,
            eligible,
            ..
        } = self.partition();
        let mut eligible = ids(&eligible);
        eligible.sort_unstable();
        (leader.map(|node| node.0), ids(&isr), eligible)
    }

    /// What the leader would propose now.
    pub fn proposal(&self, isr: &[i32]) -> IsrChange {
        let partition = self.partition();
        IsrChange {
            partition: self.id(),
            leader: partition.leader.unwrap(),
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            isr: isr
                .iter()
                .map(|it| (NodeId(*it), self.epoch(*it)))
                .collect(),
        }
    }

    pub fn in_sync(&mut self, isr: &[i32]) {
        self.ask(Request::AlterPartition(self.proposal(isr)))
            .unwrap();
    }

    pub fn reassign(&mut self, replicas: Option<&[i32]>) -> Result<Reply, ErrorCode> {
        self.ask(Request::Reassign(Reassignment {
            topic: "t".into(),
            index: 0,
            replicas: replicas.map(nodes),
            may_resize: true,
        }))
    }
}
