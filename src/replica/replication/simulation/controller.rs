//! The controller's core over a model of consensus, and how its images reach the nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::World;
use super::machine::SETTINGS;
use crate::controller::core::{
    Dispatcher, IsrChange, NewTopic, Request, Steward, Survey, decide, surveys_due,
};
use crate::metadata::Image;
use crate::types::NodeId;

pub struct Quorum {
    /// The log, as the image after each entry.
    images: Vec<Arc<Image>>,
    /// The machine that leads it.
    seat: Option<usize>,
    steward: Steward,
    pub dispatcher: Dispatcher,
    /// Requests on their way, each with when it arrives. One can outlive its sender.
    requests: Vec<(Instant, Request)>,
    /// Those that leaders have made, to be repeated.
    pub proposals: Vec<IsrChange>,
}

impl Quorum {
    pub fn new(now: Instant) -> Self {
        Self {
            images: vec![Arc::default()],
            seat: None,
            steward: Steward::new(now),
            dispatcher: Dispatcher::default(),
            requests: Vec::new(),
            proposals: Vec::new(),
        }
    }

    pub fn image(&self) -> Arc<Image> {
        self.images[self.version()].clone()
    }

    pub fn version(&self) -> usize {
        self.images.len() - 1
    }

    /// The image of that version, and all later ones.
    pub fn images_from(&self, version: usize) -> &[Arc<Image>] {
        &self.images[version..]
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }
}

impl World {
    /// Starts every node, and makes a topic of each kind.
    pub fn found(&mut self) {
        for at in 0..self.machines.len() {
            self.machines[at].boot(&mut self.random, self.now);
            let process = self.machines[at].process.as_ref().unwrap();
            self.commit(&Request::Register(process.arrival.clone()));
        }
        for (name, key, value) in [
            ("plain", "cleanup.policy", "delete"),
            ("compacted", "cleanup.policy", "compact"),
            ("async", "klamm.durability", "async"),
        ] {
            let mut topic = NewTopic::named(name);
            topic.assignment = vec![(0, self.choose_replicas())];
            topic.configs.insert(key.into(), value.into());
            topic
                .configs
                .insert("internal.segment.bytes".into(), "1024".into());
            if self.random.bool() {
                let least = self.random.u8(1..=2).to_string();
                topic.configs.insert("min.insync.replicas".into(), least);
            }
            assert!(self.commit(&Request::CreateTopic(topic)));
            let image = self.quorum.image();
            let (id, _) = image
                .topic(name)
                .unwrap()
                .partitions_by_id()
                .next()
                .unwrap();
            self.clients.add(name, id);
        }
    }

    pub fn choose_replicas(&mut self) -> Vec<NodeId> {
        let mut nodes = Vec::from_iter(self.machines.iter().map(|machine| machine.id));
        self.random.shuffle(&mut nodes);
        nodes.truncate([2, 3, 3, 4][self.random.usize(..4)]);
        nodes
    }

    /// Decides a request, and says whether it was granted.
    pub fn commit(&mut self, request: &Request) -> bool {
        let (old, random) = (self.quorum.image(), Uuid::from_u128(self.random.u128(..)));
        let Ok((records, _)) = decide(request, &old, &SETTINGS[0], random) else {
            return false;
        };
        if !records.is_empty() {
            let mut image = Image::clone(&old);
            records.iter().for_each(|record| image.replay(record));
            self.history.handle_commit(request, &old, &image);
            self.quorum.images.push(Arc::new(image));
            self.check_electable();
        }
        true
    }

    /// Sends a request, which may be lost, or take seconds.
    pub fn ask(&mut self, from: usize, request: Request) {
        if self.reaches_controller(from) && self.happens(95) {
            let millis = if self.happens(self.weather.prompt_percent) {
                0
            } else {
                self.random.u64(..3000)
            };
            let arrival = self.now + Duration::from_millis(millis);
            self.quorum.requests.push((arrival, request));
        }
    }

    pub fn reaches_controller(&self, from: usize) -> bool {
        (self.quorum.seat).is_some_and(|seat| self.network.joins(from, seat))
    }

    fn has_majority(&self, at: usize) -> bool {
        let is_awake = |at: usize| self.machines[at].awake(self.now).is_some();
        let nodes = self.machines.len();
        let votes = (0..nodes).filter(|other| is_awake(*other) && self.network.joins(at, *other));
        is_awake(at) && votes.count() > nodes / 2
    }

    pub fn run_controller(&mut self) {
        if !self.quorum.seat.is_some_and(|seat| self.has_majority(seat)) {
            let candidate = self.random.usize(..self.machines.len());
            self.quorum.seat = Some(candidate).filter(|at| self.has_majority(*at));
            self.quorum.steward = Steward::new(self.now);
            self.quorum.dispatcher = Dispatcher::default();
            return self
                .history
                .count("no controller", self.quorum.seat.is_none().into());
        }
        let now = self.now;
        let arrived = (self.quorum.requests).extract_if(.., |(arrival, _)| *arrival <= now);
        for (_, request) in Vec::from_iter(arrived) {
            self.commit(&request);
        }
        for at in 0..self.machines.len() {
            if self.reaches_controller(at) && self.happens(50) {
                self.exchange(at);
            }
        }
        let image = self.quorum.image();
        for request in self.quorum.steward.due(&image, &SETTINGS[0], now) {
            self.commit(&request);
        }
        self.run_planner();
        for survey in surveys_due(&self.quorum.image()) {
            self.conduct(survey);
        }
    }

    /// Elects the replica that has the most, if all that are asked can answer.
    pub fn conduct(&mut self, mut survey: Survey) {
        for (node, epoch, end) in &mut survey.answers {
            let at = node.0 as usize - 1;
            let process = self.machines[at].awake(self.now);
            if process.is_none_or(|it| it.epoch != Some(*epoch)) || !self.reaches_controller(at) {
                return;
            }
            *end = (self.machines[at].partition(survey.partition)).and_then(|it| it.log_end());
        }
        self.commit(&Request::ElectSurveyed(survey));
    }

    /// A node's registration, or its heartbeat, and the images that it has missed.
    fn exchange(&mut self, at: usize) {
        let (now, node) = (self.now, self.machines[at].id);
        let is_refused = self.machines[at].process.is_none() && self.random.bool();
        if let Some(broker) = self.quorum.image().broker(node).filter(|_| is_refused) {
            self.quorum.steward.refused(node, broker.epoch);
        }
        let Some(process) = self.machines[at].awake(now) else {
            return;
        };
        let (is_new, arrival) = (process.epoch.is_none(), process.arrival.clone());
        if is_new && !self.commit(&Request::Register(arrival)) {
            return;
        }
        let (latest, machine) = (self.quorum.version(), &mut self.machines[at]);
        let process = machine.process.as_mut().unwrap();
        if is_new || process.version < latest && now >= machine.behind_until {
            // Any image may be skipped, and none is shown from before the registration.
            let least = if is_new { latest } else { process.version + 1 };
            process.version = self.random.usize(least..=latest);
            let image = &self.quorum.images[process.version];
            process.epoch = image.broker(node).map(|broker| broker.epoch);
            machine.last_epoch = process.epoch;
            process.replicas.apply(image);
            self.network.handle_image(at, image, now);
        }
        let (epoch, image) = (process.epoch.unwrap(), &self.quorum.images[latest]);
        if self.quorum.steward.heard(node, epoch, image, now) && process.version == latest {
            process.contact.renew(now);
        }
        let is_damaged = |(id, it): (_, &crate::metadata::Partition)| {
            it.is_complete_on(node)
                && process
                    .replicas
                    .partition(id)
                    .is_ok_and(|it| it.is_offline())
        };
        machine.has_hidden_loss &= image.partitions().any(is_damaged);
    }
}
