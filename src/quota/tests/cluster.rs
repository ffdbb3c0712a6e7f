//! Nodes, their clients and a controller, in steps of simulated time.

use std::ops::Range;

use super::*;
use crate::config::{Split, ThroughputLimit};
use crate::quota::meter::Ticket;

const STEP_MILLIS: u64 = 10;
const HEARTBEAT_STEPS: u64 = 25;
const FLAT_OUT: f64 = 1e6;
const ALWAYS: Range<f64> = 0.0..1e6;

/// 5,000 a second for each flow.
const LIMIT: ThroughputLimit = ThroughputLimit {
    messages_per_second: 10_000,
    split: Split([5, 5]),
};

/// One connection, whose requests are of 100 messages.
#[derive(Clone)]
struct Client {
    node: usize,
    flow: Flow,
    /// Messages a second. It does not make up for lost time.
    rate: f64,
    during: Range<f64>,
    messages_per_record: u64,
    next: f64,
    ticket: Option<Ticket>,
    sent: u64,
    throttled: f64,
}

fn client(node: usize, flow: Flow, rate: f64, during: Range<f64>) -> Client {
    Client {
        node,
        flow,
        rate,
        next: during.start,
        during,
        messages_per_record: 1,
        ticket: None,
        sent: 0,
        throttled: 0.0,
    }
}

fn producer(node: usize, rate: f64, during: Range<f64>) -> Client {
    client(node, Flow::Produce, rate, during)
}

struct Cluster {
    start: Instant,
    step: u64,
    nodes: Vec<Throughput>,
    /// `None` without a quorum.
    controller: Option<Divider>,
    clients: Vec<Client>,
}

impl Cluster {
    fn new(nodes: usize, clients: &[Client]) -> Self {
        let cluster = Self {
            start: monotonic(),
            step: 0,
            nodes: (0..nodes).map(|_| Throughput::default()).collect(),
            controller: Some(Divider::default()),
            clients: clients.to_vec(),
        };
        cluster.set_limit(LIMIT);
        cluster
    }

    fn set_limit(&self, limit: ThroughputLimit) {
        for node in &self.nodes {
            node.follow(Some(limit), self.nodes.len(), self.now());
        }
    }

    fn now(&self) -> Instant {
        self.start + Duration::from_millis(self.step * STEP_MILLIS)
    }

    /// Returns the messages a second of all clients together.
    fn run(&mut self, span: u64) -> f64 {
        let sent = |cluster: &Self| cluster.clients.iter().map(|it| it.sent).sum::<u64>();
        let before = sent(self);
        for _ in 0..span * 1000 / STEP_MILLIS {
            self.beat();
            let (now, at) = (self.now(), (self.now() - self.start).as_secs_f64());
            for client in &mut self.clients {
                client.send(&self.nodes[client.node], at, now);
            }
            self.step += 1;
        }
        (sent(self) - before) as f64 / span as f64
    }

    /// Each node beats at a moment of its own.
    fn beat(&mut self) {
        let (now, count) = (self.now(), self.nodes.len() as i32);
        let id = (self.step % HEARTBEAT_STEPS) as usize / 7;
        if (self.step % HEARTBEAT_STEPS).is_multiple_of(7)
            && let (Some(node), Some(divider)) = (self.nodes.get(id), &mut self.controller)
        {
            let (demands, active) = (node.demands(now).unwrap(), (0..count).map(NodeId));
            node.grant(divider.divide(NodeId(id as i32), demands, active, now), now);
        }
    }

    fn status(&self) -> LimitStatus {
        let answer = |(id, node): (i32, &Throughput)| {
            let (flows, clients) = (node.usage(self.now()), Vec::new());
            (NodeId(id), Some(Usage { flows, clients }))
        };
        let answers = (0..).zip(&self.nodes).map(answer).collect();
        (Status::new(self.nodes[0].limit(), answers).throughput).unwrap()
    }

    fn causes(&self) -> [Option<&'static str>; 2] {
        (self.status().flows).map(|flow| flow.throttled.map(|it| it.cause.name()))
    }

    fn shares(&self) -> Vec<f64> {
        (self.status().flows[0].nodes.iter().map(|it| it.share)).collect()
    }
}

impl Client {
    fn send(&mut self, node: &Throughput, at: f64, now: Instant) {
        while self.next <= at && self.during.contains(&at) {
            let wait = |meter: &crate::quota::meter::Meter| self.ticket.map(|it| meter.wait(it));
            if node.read(self.flow, now, wait).flatten() > Some(seconds(0.001)) {
                self.next = at;
                return;
            }
            let weight = Weight {
                records: 100 / self.messages_per_record,
                messages: 100,
            };
            let told = (node.charge(self.flow, weight, &mut self.ticket, now)).as_secs_f64();
            (self.sent, self.throttled) = (self.sent + 100, self.throttled + told);
            self.next = (self.next + 100.0 / self.rate).max(at + told - 0.01);
        }
    }
}

#[test]
fn the_limit_holds_in_the_first_minute_and_the_next_whatever_the_skew() {
    let flat_out = |node| producer(node, FLAT_OUT, 1.0..1e6);
    let light = |node| producer(node, 300.0, ALWAYS);
    for (nodes, clients) in [
        (1, vec![flat_out(0), flat_out(0)]),
        (3, vec![flat_out(1)]),
        (3, vec![flat_out(0), flat_out(1), flat_out(2)]),
        (3, vec![flat_out(0), flat_out(0), light(1), light(2)]),
        (
            3,
            vec![producer(0, 5000.0, ALWAYS), producer(2, 1000.0, ALWAYS)],
        ),
    ] {
        let mut cluster = Cluster::new(nodes, &clients);
        cluster.run(1);
        assert_near(cluster.run(60), 5000.0, 0.04);
        assert_near(cluster.run(60), 5000.0, 0.04);
    }
}

#[test]
fn traffic_within_the_limit_is_not_throttled_wherever_it_goes() {
    let clients = [
        producer(0, 4400.0, 0.0..30.0),
        producer(1, 4400.0, 30.0..60.0),
        producer(2, 100.0, ALWAYS),
    ];
    let mut cluster = Cluster::new(3, &clients);
    assert_near(cluster.run(60), 4500.0, 0.01);
    assert!(cluster.clients.iter().all(|it| it.throttled == 0.0));
    assert_eq!(cluster.causes(), [None, None]);
}

#[test]
fn one_node_may_take_the_whole_clusters_window_within_a_few_heartbeats() {
    let mut cluster = Cluster::new(3, &[producer(1, FLAT_OUT, 1.0..3.0)]);
    assert_near(cluster.run(3) * 3.0, 50_000.0, 0.01);
}

#[test]
fn shares_follow_the_traffic_and_outlive_a_controller() {
    let clients = [
        producer(0, FLAT_OUT, 0.0..40.0),
        producer(2, FLAT_OUT, 40.0..1e6),
    ];
    let mut cluster = Cluster::new(3, &clients);
    cluster.run(40);
    assert_near(cluster.shares()[0], 5000.0, 0.03);
    assert_near(cluster.run(20), 5000.0, 0.1);
    assert_near(cluster.shares()[2], 5000.0, 0.03);

    cluster.controller = Some(Divider::default());
    assert_near(cluster.run(10), 5000.0, 0.05);

    cluster.controller = None;
    cluster.run(3);
    let shares = cluster.shares();
    assert_near(shares.iter().sum(), 5000.0, 0.03);
    assert_near(shares[0], 5000.0 / 6.0, 0.05);
    assert_near(cluster.run(30), 5000.0 * 2.0 / 3.0, 0.05);
}

#[test]
fn each_cause_gets_its_own_diagnosis_and_keeps_it() {
    let consumer = |rate, during| client(2, Flow::Consume, rate, during);
    let large = |client| Client {
        messages_per_record: 25,
        ..client
    };
    let background = || [producer(0, 1500.0, ALWAYS), consumer(1500.0, ALWAYS)];
    let burst = producer(1, FLAT_OUT, 65.0..66.0);
    let cases = [
        (vec![burst.clone()], [Some("burst"), None]),
        (
            [&background()[..], &[burst]].concat(),
            [Some("burst"), None],
        ),
        (vec![consumer(FLAT_OUT, 60.0..72.0)], [None, Some("burst")]),
        (
            vec![large(producer(1, 7000.0, 55.0..70.0))],
            [Some("large_records"), None],
        ),
        (
            vec![large(producer(1, FLAT_OUT, 0.0..70.0))],
            [Some("large_records"), None],
        ),
        (vec![producer(1, 7000.0, 55.0..70.0)], [Some("split"), None]),
        (
            vec![producer(1, FLAT_OUT, 30.0..70.0)],
            [Some("split"), None],
        ),
        (
            vec![producer(0, 1000.0, ALWAYS), consumer(7000.0, 0.0..70.0)],
            [None, Some("split")],
        ),
        (
            vec![producer(0, 7000.0, 0.0..70.0), consumer(4500.0, 0.0..70.0)],
            [Some("overload"), None],
        ),
        (
            vec![producer(0, 7000.0, 0.0..70.0), consumer(7000.0, 0.0..70.0)],
            [Some("overload"), Some("overload")],
        ),
    ];
    for (case, (clients, want)) in cases.iter().enumerate() {
        for nodes in [1, 3] {
            let mut cluster = Cluster::new(nodes, clients);
            cluster.clients.iter_mut().for_each(|it| it.node %= nodes);
            cluster.run(80);
            assert_eq!(cluster.causes(), *want, "case {case} on {nodes}");
            cluster.run(60);
            assert_eq!(cluster.causes(), *want, "case {case} on {nodes}, later");
        }
    }
}

#[test]
fn the_split_that_is_advised_ends_the_throttling() {
    let clients = [
        producer(0, 6500.0, ALWAYS),
        client(1, Flow::Consume, 2500.0, ALWAYS),
    ];
    let mut cluster = Cluster::new(3, &clients);
    cluster.run(60);
    let Cause::Split { better: split, .. } = cluster.status().flows[0].throttled.unwrap().cause
    else {
        panic!("{:?}", cluster.causes());
    };
    assert_eq!(split, Split([7, 3]));
    cluster.set_limit(ThroughputLimit { split, ..LIMIT });
    cluster.run(10);
    assert_near(cluster.run(60), 9000.0, 0.01);
    let last = cluster.status().flows[0].throttled;
    assert!(last.is_none_or(|it| it.seconds_ago >= 60), "{last:?}");
}
