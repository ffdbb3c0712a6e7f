//! A view of a cluster: its brokers, and which of them leads a partition or coordinates a group.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, FindCoordinatorRequest, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    Access, CLIENT_ID, Connection, Error, ITEMS_AT_ONCE, Request, RequestFrame, Result, wire_name,
};
use crate::types::ErrorCode;

/// How long one of the brokers that were named may be silent before the next is tried too.
const HEAD_START: Duration = Duration::from_secs(1);

/// A topic as the cluster last described it.
#[derive(Debug)]
pub struct Topic {
    pub name: String,
    /// Nil from a broker that has no topic ids.
    pub id: Uuid,
    /// The address of each partition's leader, if it has one.
    pub leaders: Vec<Option<Arc<str>>>,
}

impl Topic {
    fn read(
        name: &str,
        described: Option<&MetadataResponseTopic>,
        addresses: &HashMap<BrokerId, Arc<str>>,
    ) -> Result<Self> {
        let described = described
            .filter(|topic| topic.error_code != ErrorCode::UnknownTopicOrPartition.code())
            .ok_or_else(|| Error::UnknownTopic(name.to_owned()))?;
        Error::check(described.error_code, None, || {
            format!("describe topic {name:?}")
        })?;
        let mut leaders = vec![None; described.partitions.len()];
        for partition in &described.partitions {
            if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
                *leader = addresses.get(&partition.leader_id).cloned();
            }
        }
        Ok(Self {
            name: name.to_owned(),
            id: described.topic_id,
            leaders,
        })
    }

    pub fn partitions(&self) -> std::ops::Range<i32> {
        0..self.leaders.len() as i32
    }

    pub fn leader(&self, partition: i32) -> Result<&Arc<str>> {
        let action = || format!("reach partition {partition} of {:?}", self.name);
        match self.leaders.get(partition as usize) {
            Some(Some(leader)) => Ok(leader),
            Some(None) => Err(Error::refused(action(), ErrorCode::LeaderNotAvailable)),
            None => Err(Error::refused(action(), ErrorCode::UnknownTopicOrPartition)),
        }
    }

    /// Sorts `partitions` under the addresses of their leaders.
    pub fn by_leader(
        &self,
        partitions: impl IntoIterator<Item = i32>,
    ) -> Result<BTreeMap<Arc<str>, Vec<i32>>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for partition in partitions {
            let leader = self.leader(partition)?.clone();
            led.entry(leader).or_default().push(partition);
        }
        Ok(led)
    }
}

/// What a coordinator looks after, with its number in FindCoordinator.
#[derive(Clone, Copy)]
pub(super) enum Coordinated {
    Group = 0,
    Transactions = 1,
}

/// A handle that is cheap to clone and may be used from many tasks.
///
/// The `call` methods and the look-ups try once; wrap them in [`retrying`](Self::retrying). The
/// operations built on them, such as [`create_topic`](Self::create_topic), retry by themselves.
#[derive(Clone)]
pub struct Cluster {
    client_id: StrBytes,
    timeout: Duration,
    access: Arc<Access>,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    /// Every address to try for a request that any broker can answer; the last to work is first.
    brokers: Vec<Arc<str>>,
    topics: HashMap<String, Arc<Topic>>,
    coordinators: HashMap<String, Arc<str>>,
    /// A call has a connection to itself, so one that the broker holds delays no other.
    idle: HashMap<String, Vec<Connection>>,
}

impl Cluster {
    /// Reaches one of `brokers`, or fails at once. `timeout` bounds the wait for each reply, and
    /// the retries of each operation.
    pub async fn connect(brokers: &[String], access: Access, timeout: Duration) -> Result<Self> {
        let known = Known {
            brokers: brokers.iter().map(|address| (**address).into()).collect(),
            ..Known::default()
        };
        let cluster = Self {
            client_id: CLIENT_ID.into(),
            timeout,
            access: Arc::new(access),
            known: Arc::new(Mutex::new(known)),
        };
        cluster.reach_one(brokers).await?;
        cluster.metadata(Some(&[])).await?;
        Ok(cluster)
    }

    /// Puts first the broker that is first to answer. A frozen one accepts and then says nothing,
    /// so each has only a head start on the next.
    async fn reach_one(&self, brokers: &[String]) -> Result<()> {
        let open = |index: usize| async move { (index, self.open(&brokers[index]).await) };
        let (mut untried, mut attempts) = (0..brokers.len(), FuturesUnordered::new());
        let mut first_error = None;
        loop {
            attempts.extend(untried.next().map(open));
            match timeout(HEAD_START, attempts.next()).await {
                Ok(Some((index, Ok(connection)))) => {
                    let known = &mut *self.known.lock();
                    known.brokers.swap(0, index);
                    known.idle.insert(brokers[index].clone(), vec![connection]);
                    return Ok(());
                }
                Ok(Some((_, Err(error)))) => first_error = first_error.or(Some(error)),
                Ok(None) => return first_error.map_or(Ok(()), Err),
                Err(_) => {}
            }
        }
    }

    /// The same cluster, for a client with an id of its own, and so perhaps other quotas.
    pub fn with_client_id(mut self, id: &str) -> Self {
        self.client_id = wire_name(id);
        self.known.lock().idle.clear();
        self
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Drops what is known of leaders and coordinators, so that the next use asks again.
    pub fn forget(&self) {
        let mut known = self.known.lock();
        known.topics.clear();
        known.coordinators.clear();
    }

    /// A connection of the caller's own.
    pub async fn open(&self, address: &str) -> Result<Connection> {
        let mut connection = Connection::open(address, self.access.clone(), self.timeout).await?;
        connection.client_id = self.client_id.clone();
        Ok(connection)
    }

    pub async fn call<R: Request>(&self, address: &str, request: &R) -> Result<R::Response> {
        self.call_held(address, request, Duration::ZERO).await
    }

    /// As [`call`](Self::call), for a request that the broker may hold for `held`.
    pub async fn call_held<R: Request>(
        &self,
        address: &str,
        request: &R,
        held: Duration,
    ) -> Result<R::Response> {
        self.exchange(address, request, held, i16::MAX).await
    }

    /// As [`call`](Self::call), in no later version than `version_max`.
    pub async fn call_up_to<R: Request>(
        &self,
        address: &str,
        request: &R,
        version_max: i16,
    ) -> Result<R::Response> {
        self.exchange(address, request, Duration::ZERO, version_max)
            .await
    }

    async fn exchange<R: Request>(
        &self,
        address: &str,
        request: &R,
        held: Duration,
        version_max: i16,
    ) -> Result<R::Response> {
        let idle = self.known.lock().idle.get_mut(address).and_then(Vec::pop);
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.open(address).await?,
        };
        let version = connection.version::<R>()?.min(version_max);
        let mut frame = RequestFrame::new(request, version, &self.client_id)?;
        let reply = match connection.send_frame(&mut frame, held).await {
            Ok(()) => connection.receive::<R>().await,
            Err(error) => Err(error),
        };
        let idle = &mut self.known.lock().idle;
        match reply {
            Ok(_) => idle.entry(address.to_owned()).or_default().push(connection),
            // Whatever broke this one has most likely broken its fellows.
            Err(_) => drop(idle.remove(address)),
        }
        reply
    }

    /// Asks each known broker in turn until one answers.
    pub async fn call_any<R: Request>(&self, request: &R) -> Result<R::Response> {
        let brokers = self.known.lock().brokers.clone();
        let mut first_error = None;
        for (index, address) in brokers.iter().enumerate() {
            match self.call(address, request).await {
                Ok(reply) => {
                    self.known.lock().brokers.swap(0, index);
                    return Ok(reply);
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error
            .unwrap_or_else(|| Error::refused("find a broker", ErrorCode::BrokerNotAvailable)))
    }

    /// Asks the broker that takes changes to topics.
    pub async fn call_controller<R: Request>(&self, request: &R) -> Result<R::Response> {
        let metadata = self.metadata(Some(&[])).await?;
        let mut brokers = metadata.brokers.iter();
        let controller = brokers
            .find(|broker| broker.node_id == metadata.controller_id)
            .ok_or_else(|| Error::refused("find the controller", ErrorCode::NotController))?;
        self.call(&address(&controller.host, controller.port), request)
            .await
    }

    /// Describes the brokers and `topics`, or all topics for `None`. It creates none.
    pub async fn metadata(&self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(wire_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        let reply = self.call_any(&request).await?;
        Error::check(reply.error_code, None, || "describe the cluster".into())?;
        let known = &mut *self.known.lock();
        // A node that is cut off hangs up after such a reply.
        let mut partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        if partitions.any(|partition| partition.leader_id.0 < 0) {
            known.idle.clear();
        }
        let brokers = &mut known.brokers;
        for broker in &reply.brokers {
            let address = address(&broker.host, broker.port);
            if !brokers.contains(&address) {
                brokers.push(address);
            }
        }
        Ok(reply)
    }

    /// The topic's partitions and leaders, from memory if they are known.
    pub async fn topic(&self, name: &str) -> Result<Arc<Topic>> {
        self.topics(&[name]).await?.remove(0)
    }

    /// As [`topic`](Self::topic), for each of `names` in turn.
    pub async fn topics(&self, names: &[&str]) -> Result<Vec<Result<Arc<Topic>>>> {
        let mut topics = Vec::with_capacity(names.len());
        for some in names.chunks(ITEMS_AT_ONCE) {
            match self.remembered(some) {
                Some(known) => topics.extend(known),
                None => {
                    let reply = self.metadata(Some(some)).await?;
                    topics.extend(self.remember(some, &reply));
                }
            }
        }
        Ok(topics)
    }

    fn remembered(&self, names: &[&str]) -> Option<Vec<Result<Arc<Topic>>>> {
        let topics = &self.known.lock().topics;
        names
            .iter()
            .map(|&name| topics.get(name).cloned().map(Ok))
            .collect()
    }

    fn remember(&self, names: &[&str], reply: &MetadataResponse) -> Vec<Result<Arc<Topic>>> {
        let addresses: HashMap<_, _> = (reply.brokers.iter())
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        let described: HashMap<_, _> = (reply.topics.iter())
            .filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)))
            .collect();
        let topics = &mut self.known.lock().topics;
        let read = |&name: &&str| {
            let topic = Arc::new(Topic::read(name, described.get(name).copied(), &addresses)?);
            topics.insert(name.to_owned(), topic.clone());
            Ok(topic)
        };
        names.iter().map(read).collect()
    }

    /// The address of the group's coordinator, from memory if it is known.
    pub async fn coordinator(&self, group: &str) -> Result<Arc<str>> {
        if let Some(coordinator) = self.known.lock().coordinators.get(group) {
            return Ok(coordinator.clone());
        }
        let coordinator = self.find(Coordinated::Group, group).await?;
        self.note_coordinator(group, &coordinator);
        Ok(coordinator)
    }

    pub(super) fn note_coordinator(&self, group: &str, address: &Arc<str>) {
        let coordinators = &mut self.known.lock().coordinators;
        coordinators.insert(group.to_owned(), address.clone());
    }

    /// Asks for the address of the coordinator of a group or a transactional id.
    pub(super) async fn find(&self, kind: Coordinated, key: &str) -> Result<Arc<str>> {
        let request = FindCoordinatorRequest::default()
            .with_key(wire_name(key))
            .with_key_type(kind as i8);
        let reply = self.call_any(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            format!("find the coordinator of {key:?}")
        })?;
        Ok(address(&reply.host, reply.port))
    }

    pub async fn call_coordinator<R: Request>(
        &self,
        group: &str,
        request: &R,
    ) -> Result<R::Response> {
        self.call(&self.coordinator(group).await?, request).await
    }
}

pub(super) fn address(host: &str, port: i32) -> Arc<str> {
    let is_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_ipv6 {
        format!("[{host}]:{port}").into()
    } else {
        format!("{host}:{port}").into()
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_broker_that_says_nothing_does_not_keep_the_next_from_being_tried() {
        let frozen = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let next = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let brokers = [&frozen, &next].map(|it| it.local_addr().unwrap().to_string());
        let limit = Duration::from_secs(3600);
        tokio::select! {
            _ = Cluster::connect(&brokers, Access::default(), limit) => panic!("nobody answered"),
            tried = timeout(limit / 60, next.accept()) => assert!(tried.is_ok()),
        }
    }

    #[tokio::test]
    async fn a_change_that_is_given_up_fails_for_every_name_that_has_no_answer() {
        let cluster = Cluster {
            client_id: CLIENT_ID.into(),
            timeout: Duration::ZERO,
            access: Arc::default(),
            known: Arc::default(),
        };
        let attempt = async |some: Vec<&String>| match some[0].as_str() {
            "a" => Ok(some.iter().map(|&name| (name.clone(), Ok(()))).collect()),
            _ => Err(Error::refused("go on", ErrorCode::NotController)),
        };
        let names = ["a", "b", "c", "d", "e"].map(String::from);
        let outcomes = cluster
            .change_each(&names, String::as_str, 2, attempt)
            .await;
        let kinds =
            (outcomes.into_values()).map(|it| it.map_or_else(|e| e.kind(), |()| "Ok".into()));
        assert_eq!(
            Vec::from_iter(kinds),
            ["Ok", "Ok", "NotController", "GivenUp", "GivenUp"]
        );
    }
}
