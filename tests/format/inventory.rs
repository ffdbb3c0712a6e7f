//! All that a running cluster holds, as lines of text. They leave out what differs between two
//! runs of the generator: ids, ports, and the times that a broker gives.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::*;
use klamm::record::Batch;
use serde_json::Value;

use crate::client::{Client, eventually, ok, text};
use crate::fixture::{self, AGES};

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

/// The generator's own timestamps are below this.
const BROKERS_TIMES_FROM: i64 = 1 << 40;

/// Kafka's number for a type of resource, and for the source of the settings that one was given.
#[derive(Clone, Copy)]
pub struct Scope(pub i8, i8);

pub const TOPIC: Scope = Scope(2, 1);
pub const BROKER: Scope = Scope(4, 2);
const CLUSTER: Scope = Scope(4, 3);
const GROUP: Scope = Scope(32, 8);

/// Waits until the cluster holds what `file` lists, and nothing else.
pub fn expect(client: Client, file: &str) -> Result<()> {
    let listed = std::fs::read_to_string(fixture::path(file))?;
    let listed = (listed.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let want = BTreeSet::from_iter(listed.flat_map(|it| AGES.map(|age| it.replace("AGE", age))));
    eventually(|| {
        let got = Inventory::take(client)?;
        let missing = want.difference(&got).map(|line| format!("\n- {line}"));
        let extra = got.difference(&want).map(|line| format!("\n+ {line}"));
        let differences = String::from_iter(missing.chain(extra));
        ensure!(differences.is_empty(), "against {file}:{differences}");
        Ok(())
    })
}

/// The first offset at or after `timestamp`.
pub fn offset_at(leader: Client, topic: &str, index: i32, timestamp: i64) -> Result<i64> {
    let partition = ListOffsetsPartition::default().with_partition_index(index);
    let topic = (ListOffsetsTopic::default().with_name(text(topic)))
        .with_partitions(vec![partition.with_timestamp(timestamp)]);
    let request = ListOffsetsRequest::default().with_replica_id((-1).into());
    let found = &leader.call(5, &request.with_topics(vec![topic]))?.topics[0].partitions[0];
    ok(found.error_code).map(|()| found.offset)
}

/// A line for each record and marker of a partition's replica, and for each aborted transaction.
fn read(replica: Client, topic: &str, index: i32, start: i64) -> Result<Vec<String>> {
    let fetch = |offset, isolation| {
        let partition = FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20);
        let topic =
            (FetchTopic::default().with_topic(text(topic))).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_isolation_level(isolation);
        let mut response = replica.call(12, &request.with_topics(vec![topic]))?;
        let data = response.responses.remove(0).partitions.remove(0);
        ok(data.error_code).map(|()| data)
    };
    let (mut lines, mut aborted, mut next) = (Vec::new(), BTreeSet::new(), start);
    loop {
        let committed = fetch(next, 1)?;
        let listed = committed.aborted_transactions.iter().flatten();
        aborted.extend(listed.map(|it| it.first_offset));
        if next == committed.high_watermark {
            let stable = committed.last_stable_offset;
            lines.extend((stable < next).then(|| format!("is stable up to {stable}")));
            lines.extend((!aborted.is_empty()).then(|| format!("has aborts from {aborted:?}")));
            return Ok(lines);
        }
        let records = fetch(next, 0)?.records.unwrap_or_default();
        ensure!(!records.is_empty(), "{topic} has nothing at {next}");
        for batch in klamm::record::batches(records) {
            let batch = batch?;
            next = batch.header().next_offset().0 as i64;
            lines.extend(spell_batch(&batch)?);
        }
    }
}

/// Those lines for partition 0, from its leader.
pub fn records(client: Client, topic: &str) -> Result<Vec<String>> {
    let leader = client.leader(topic)?;
    read(leader, topic, 0, offset_at(leader, topic, 0, EARLIEST)?)
}

pub fn producers(leader: Client, topic: &str, index: i32) -> Result<Vec<ProducerState>> {
    let topic =
        (TopicRequest::default().with_name(text(topic))).with_partition_indexes(vec![index]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let found = &leader.call(0, &request)?.topics[0].partitions[0];
    ok(found.error_code).map(|()| found.active_producers.clone())
}

/// A group's commits. With `stable`, one that a transaction may replace is an error.
pub fn commits(coordinator: Client, group: &str, stable: bool) -> Result<Vec<String>> {
    let request = OffsetFetchRequest::default().with_group_id(text(group));
    let response = coordinator.call(7, &request.with_topics(None).with_require_stable(stable))?;
    ok(response.error_code)?;
    let mut lines = Vec::new();
    for topic in &response.topics {
        for it in &topic.partitions {
            ok(it.error_code)?;
            lines.push(format!(
                "{}/{} at {} in epoch {} with {:?}",
                topic.name.0,
                it.partition_index,
                it.committed_offset,
                it.committed_leader_epoch,
                it.metadata.as_deref().unwrap_or_default()
            ));
        }
    }
    Ok(lines)
}

/// A share group in its first partition.
pub fn position(client: Client, group: &str) -> Result<String> {
    let described = client.run(&format!("group describe {group}"))?;
    let keys = "topic start_offset lag held dead";
    Ok(fields(&described["partitions"][0], keys))
}

fn spell_batch(batch: &Batch) -> Result<Vec<String>> {
    let header = batch.header();
    if let Some(marker) = batch.marker() {
        let offset = header.base_offset().0;
        return Ok(vec![format!("{offset}: {:?}", marker.outcome)]);
    }
    let mut lines = Vec::new();
    for record in batch.records()?.iter() {
        let record = record?;
        let time = match record.timestamp.0 {
            BROKERS_TIMES_FROM.. => "-".into(),
            time => time.to_string(),
        };
        let (key, value) = (spell(record.key), spell(record.value));
        let (offset, codec) = (record.offset.0, header.codec());
        let headers = record.headers();
        let headers = headers.map(|it| format!(" {}:{}", spell(Some(it.key)), spell(it.value)));
        let headers = String::from_iter(headers);
        lines.push(format!("{offset}: {codec:?} {time} {key}={value}{headers}"));
    }
    Ok(lines)
}

fn spell(bytes: Option<&[u8]>) -> String {
    match bytes {
        None => "null".into(),
        Some(bytes) if bytes.len() > 100 && bytes.iter().all(|byte| *byte == bytes[0]) => {
            format!("{}*{}", bytes.len(), bytes[0] as char)
        }
        Some(bytes) => bytes.escape_ascii().to_string(),
    }
}

fn fields(object: &Value, keys: &str) -> String {
    let fields = keys.split(' ').map(|key| format!("{key}={}", object[key]));
    Vec::from_iter(fields).join(" ")
}

fn ids(nodes: &[BrokerId]) -> Vec<i32> {
    nodes.iter().map(|node| node.0).collect()
}

struct Inventory {
    client: Client,
    lines: BTreeSet<String>,
}

impl Inventory {
    fn take(client: Client) -> Result<BTreeSet<String>> {
        let lines = BTreeSet::new();
        let mut inventory = Self { client, lines };
        inventory.cluster().context("the cluster")?;
        inventory.access().context("users, ACLs and quotas")?;
        inventory.topics().context("topics")?;
        for node in client.metadata(None)?.brokers {
            let node = Client::at(node.port);
            inventory.groups(node).context("groups")?;
            inventory.transactions(node).context("transactions")?;
        }
        Ok(inventory.lines)
    }

    fn add(&mut self, line: String) {
        self.lines.insert(line);
    }

    fn settings(&mut self, subject: &str, Scope(kind, source): Scope, name: &str) -> Result<()> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let found = self.client.call(4, &request)?.results.remove(0);
        for it in found.configs.iter().filter(|it| it.config_source == source) {
            let value = it.value.as_deref().unwrap_or_default();
            self.add(format!("{subject} sets {}={value}", it.name));
        }
        ok(found.error_code)
    }

    /// A line for each item of a list that a command printed.
    fn list(&mut self, subject: &str, list: &Value, keys: &str) -> Result<()> {
        for item in list.as_array().context("not a list")? {
            self.add(format!("{subject} {}", fields(item, keys)));
        }
        Ok(())
    }

    fn cluster(&mut self) -> Result<()> {
        let status = self.client.run("cluster status")?;
        self.add(fields(&status, "cluster_id"));
        self.list("node", &status["nodes"], "id rack up votes draining")?;
        self.settings("cluster", CLUSTER, "")?;
        self.settings("node 1", BROKER, "1")?;
        let keys = "name pattern replicas nodes sync priority";
        self.list("policy", &self.client.run("policy list")?, keys)?;

        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let moves = self.client.call(0, &request)?;
        for topic in &moves.topics {
            for it in &topic.partitions {
                let (name, index) = (&topic.name.0, it.partition_index);
                let (adding, removing) = (ids(&it.adding_replicas), ids(&it.removing_replicas));
                self.add(format!(
                    "{name}/{index} moves from {removing:?} to {adding:?}"
                ));
            }
        }
        ok(moves.error_code)
    }

    fn access(&mut self) -> Result<()> {
        self.list("user", &self.client.run("user list")?, "user credentials")?;
        let keys = "permission principal operation resource pattern name host";
        self.list("acl", &self.client.run("acl list")?, keys)?;

        let quotas = self
            .client
            .call(1, &DescribeClientQuotasRequest::default())?;
        for entry in quotas.entries.iter().flatten() {
            let entity = entry.entity.iter().map(|it| {
                let name = it.entity_name.as_deref().unwrap_or("default");
                format!("{}={name}", it.entity_type)
            });
            let entity = Vec::from_iter(BTreeSet::from_iter(entity)).join(" ");
            for quota in &entry.values {
                self.add(format!("quota {entity}: {}={}", quota.key, quota.value));
            }
        }
        ok(quotas.error_code)
    }

    fn topics(&mut self) -> Result<()> {
        for topic in self.client.metadata(None)?.topics {
            let name = topic.name.as_ref().context("no name")?.as_str();
            if topic.is_internal {
                self.add(format!("{name} has {} partitions", topic.partitions.len()));
                continue;
            }
            self.settings(name, TOPIC, name)?;
            for partition in &topic.partitions {
                self.partition(name, partition).context(name.to_owned())?;
            }
        }
        Ok(())
    }

    fn partition(&mut self, topic: &str, partition: &MetadataResponsePartition) -> Result<()> {
        let (index, leader) = (partition.partition_index, partition.leader_id);
        let leader = self.client.node(leader)?;
        let start = offset_at(leader, topic, index, EARLIEST)?;
        let end = offset_at(leader, topic, index, LATEST)?;
        let mut lines = read(leader, topic, index, start)?;
        for node in &partition.isr_nodes {
            let copy = read(self.client.node(*node)?, topic, index, start)?;
            ensure!(copy == lines, "{node:?} has {copy:?}, not {lines:?}");
        }
        let in_sync = BTreeSet::from_iter(ids(&partition.isr_nodes));
        lines.push(format!("spans {start}..{end} on {in_sync:?}"));
        for it in producers(leader, topic, index)? {
            lines.push(format!(
                "has a producer in epoch {} at sequence {}, open from {}",
                it.producer_epoch, it.last_sequence, it.current_txn_start_offset
            ));
        }
        (self.lines).extend(lines.iter().map(|line| format!("{topic}/{index} {line}")));
        Ok(())
    }

    fn groups(&mut self, node: Client) -> Result<()> {
        let listed = node.call(5, &ListGroupsRequest::default())?;
        for group in &listed.groups {
            let (id, kind) = (group.group_id.as_str(), group.group_type.as_str());
            let subject = format!("group {id}");
            let mut lines = match kind {
                "classic" => classic_group(node, id)?,
                "consumer" => consumer_group(node, id)?,
                _ => share_group(node, id)?,
            };
            lines.push(format!("is {kind} and {}", group.group_state));
            (self.lines).extend(lines.iter().map(|line| format!("{subject} {line}")));
            self.settings(&subject, GROUP, id)?;
        }
        ok(listed.error_code)
    }

    fn transactions(&mut self, node: Client) -> Result<()> {
        let listed = node.call(0, &ListTransactionsRequest::default())?;
        let ids = listed.transaction_states.into_iter();
        let ids = ids.map(|it| it.transactional_id).collect();
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        for it in node.call(0, &request)?.transaction_states {
            ok(it.error_code)?;
            let topics = Vec::from_iter(it.topics.iter().map(|it| it.topic.as_str()));
            self.add(format!(
                "transaction {} is {} in {topics:?}, with {} ms",
                it.transactional_id.0, it.transaction_state, it.transaction_timeout_ms
            ));
        }
        ok(listed.error_code)
    }
}

fn classic_group(node: Client, id: &str) -> Result<Vec<String>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![text(id)]);
    let group = node.call(5, &request)?.groups.remove(0);
    let mut lines = commits(node, id, false)?;
    for it in &group.members {
        lines.push(format!(
            "has {} of client {} by {}/{}: {} gets {}",
            it.group_instance_id.as_deref().unwrap_or_default(),
            it.client_id,
            group.protocol_type,
            group.protocol_data,
            spell(Some(&it.member_metadata)),
            spell(Some(&it.member_assignment)),
        ));
    }
    ok(group.error_code).map(|()| lines)
}

fn consumer_group(node: Client, id: &str) -> Result<Vec<String>> {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(id)]);
    let group = node.call(1, &request)?.groups.remove(0);
    let mut lines = commits(node, id, false)?;
    for it in &group.members {
        let [held, target] = [&it.assignment, &it.target_assignment].map(|assignment| {
            let topics = assignment.topic_partitions.iter();
            Vec::from_iter(topics.map(|it| (it.topic_name.as_str(), &it.partitions)))
        });
        lines.push(format!(
            "has {} in rack {} and epoch {} of {}: {} gives it {target:?}, and it holds {held:?}",
            it.member_id,
            it.rack_id.as_deref().unwrap_or_default(),
            it.member_epoch,
            group.group_epoch,
            group.assignor_name,
        ));
    }
    ok(group.error_code).map(|()| lines)
}

fn share_group(node: Client, id: &str) -> Result<Vec<String>> {
    let request = ShareGroupDescribeRequest::default().with_group_ids(vec![text(id)]);
    let group = node.call(1, &request)?.groups.remove(0);
    let mut lines = vec![format!("stands at {}", position(node, id)?)];
    for it in &group.members {
        let held = it.assignment.topic_partitions.iter();
        let held = Vec::from_iter(held.map(|it| (it.topic_name.as_str(), &it.partitions)));
        lines.push(format!("has {}, which holds {held:?}", it.member_id));
    }
    ok(group.error_code).map(|()| lines)
}
