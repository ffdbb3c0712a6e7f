use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::*;
use kafka_protocol::messages::write_txn_markers_request::*;
use kafka_protocol::messages::*;
use klamm::protocol::Api;

use super::fetch::fetch;
use super::*;

type Code = Option<ResponseError>;

#[derive(Clone)]
pub struct Producer {
    name: TransactionalId,
    id: ProducerId,
    epoch: i16,
}

fn code(code: i16) -> Code {
    ResponseError::try_from_code(code)
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

pub fn start() -> (Node, Wire, Topic) {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    // Else the first marker, decades after the records' timestamps, would start a segment.
    let topic = wire.create("t", 2, &[("segment.ms", "9000000000000")]);
    wire.await_coordinators();
    (node, wire, topic)
}

pub fn init(name: &str, timeout_ms: i32) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(text(name).into()))
        .with_transaction_timeout_ms(timeout_ms)
}

impl Wire {
    pub fn await_coordinators(&mut self) {
        for key_type in [0, 1] {
            let request = FindCoordinatorRequest::default().with_key_type(key_type);
            assert_eq!(self.call(3, &request).error_code, 0);
        }
        // These wait for every shard to load.
        while self.call(0, &ListTransactionsRequest::default()).error_code != 0 {}
        while self.call(0, &ListGroupsRequest::default()).error_code != 0 {}
    }

    pub fn producer(&mut self, name: &str, timeout_ms: i32) -> Producer {
        let given = self.call(5, &init(name, timeout_ms));
        assert_eq!(given.error_code, 0);
        Producer {
            name: text(name).into(),
            id: given.producer_id,
            epoch: given.producer_epoch,
        }
    }

    fn add(&mut self, version: i16, by: &Producer, indexes: &[i32]) -> Vec<Code> {
        let topic = AddPartitionsToTxnTopic::default().with_name(text("t").into());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(by.name.clone())
            .with_v3_and_below_producer_id(by.id)
            .with_v3_and_below_producer_epoch(by.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(indexes.into())]);
        let results = self.call(version, &request).results_by_topic_v3_and_below;
        let results = results[0].results_by_partition.iter();
        results.map(|it| code(it.partition_error_code)).collect()
    }

    pub fn write(&mut self, version: i16, by: &Producer, topic: &Topic, at: (i32, i32)) -> Code {
        let (id, (index, sequence)) = (klamm::types::ProducerId(by.id.0), at);
        let batch = BatchBuilder::new(Codec::None).transactional();
        let mut batch = batch.producer(id, by.epoch, sequence);
        batch.push(Timestamp(1), None, None, &[]);
        let request = topic.produce(index, batch.finish().bytes().clone());
        let request = request.with_transactional_id(Some(by.name.clone()));
        code(self.produce(version, &request).error_code)
    }

    pub fn end(&mut self, version: i16, by: &mut Producer, commits: bool) -> Code {
        let request = EndTxnRequest::default()
            .with_transactional_id(by.name.clone())
            .with_producer_id(by.id)
            .with_producer_epoch(by.epoch)
            .with_committed(commits);
        let ended = self.call(version, &request);
        // A retry gets the same answer, once the markers are written.
        assert_eq!(self.call(version, &request), ended);
        if version >= 5 && ended.error_code == 0 {
            (by.id, by.epoch) = (ended.producer_id, ended.producer_epoch);
        }
        code(ended.error_code)
    }

    fn add_group(&mut self, version: i16, by: &Producer) -> Code {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(by.name.clone())
            .with_producer_id(by.id)
            .with_producer_epoch(by.epoch)
            .with_group_id(text("g").into());
        code(self.call(version, &request).error_code)
    }

    fn commit(&mut self, version: i16, by: &Producer, topic: &Topic, offset: i64) -> Code {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic.name.clone())
            .with_topic_id(topic.id)
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(by.name.clone())
            .with_producer_id(by.id)
            .with_producer_epoch(by.epoch)
            .with_group_id(text("g").into())
            .with_topics(vec![topic]);
        code(self.call(version, &request).topics[0].partitions[0].error_code)
    }

    fn offset(&mut self, stable: bool) -> (i64, Code) {
        let topic = OffsetFetchRequestTopic::default().with_name(text("t").into());
        let request = OffsetFetchRequest::default()
            .with_group_id(text("g").into())
            .with_topics(Some(vec![topic.with_partition_indexes(vec![0])]))
            .with_require_stable(stable);
        let found = &self.call(7, &request).topics[0].partitions[0];
        (found.committed_offset, code(found.error_code))
    }

    /// The last stable offset, the batches from `from` on, and where the aborts among them begin.
    fn committed(&mut self, topic: &Topic, from: (i32, i64)) -> (i64, usize, Vec<i64>) {
        let request = fetch(topic, &[from]).with_isolation_level(1);
        let read = self
            .call(12, &request)
            .responses
            .remove(0)
            .partitions
            .remove(0);
        let asked = ListOffsetsPartition::default().with_partition_index(from.0);
        let asked = ListOffsetsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![asked.with_timestamp(-1)]);
        let request = ListOffsetsRequest::default().with_isolation_level(1);
        let latest = self.call(2, &request.with_topics(vec![asked]));
        assert_eq!(
            latest.topics[0].partitions[0].offset,
            read.last_stable_offset
        );
        let aborted = read.aborted_transactions.unwrap();
        (
            read.last_stable_offset,
            klamm::record::batches(read.records.unwrap()).count(),
            aborted.iter().map(|it| it.first_offset).collect(),
        )
    }
}

#[test]
fn a_producer_is_initialized_and_fenced_at_every_version() {
    let (_node, mut wire, topic) = start();
    for version in Api::InitProducerId.versions() {
        let mut ask =
            |request: InitProducerIdRequest| code(wire.call(version, &request).error_code);
        assert_eq!(ask(init("", 1)), Some(InvalidRequest));
        assert_eq!(ask(init("a", 0)), Some(InvalidTransactionTimeout));
        assert_eq!(ask(init("a", 900_001)), Some(InvalidTransactionTimeout));
        assert_eq!(ask(init("a", -1).with_transactional_id(None)), None);
        assert_eq!(ask(init("a", 900_000)), None);
        if version >= 3 {
            let held = init("a", 1).with_producer_id(7.into());
            assert_eq!(ask(held.clone()), Some(InvalidRequest));
            let fenced = [InvalidProducerEpoch, ProducerFenced][usize::from(version >= 4)];
            assert_eq!(ask(held.with_producer_epoch(0)), Some(fenced));
        }
    }

    let mut old = wire.producer("p", 60_000);
    assert_eq!(wire.write(13, &old, &topic, (0, 0)), None);
    assert_eq!(wire.producer("p", 60_000).epoch, old.epoch + 2);
    assert_eq!(wire.committed(&topic, (0, 0)), (2, 2, vec![0]));
    for version in 0..=3 {
        let fenced = Some([InvalidProducerEpoch, ProducerFenced][usize::from(version >= 2)]);
        assert_eq!(wire.add(version, &old, &[0]), [fenced]);
        assert_eq!(wire.add_group(version, &old), fenced);
        assert_eq!(wire.end(version, &mut old, true), fenced);
    }
    assert_eq!(
        wire.write(13, &old, &topic, (0, 1)),
        Some(InvalidProducerEpoch)
    );
    assert_eq!(wire.commit(5, &old, &topic, 1), Some(InvalidProducerEpoch));
}

#[test]
fn the_older_protocol_writes_only_to_partitions_that_were_added() {
    let (_node, mut wire, topic) = start();
    let mut producer = wire.producer("p", 60_000);
    let refused = [Some(OperationNotAttempted), Some(UnknownTopicOrPartition)];
    assert_eq!(wire.add(3, &producer, &[0, 2]), refused);
    for version in 0..=4 {
        let sequence = version.into();
        assert_eq!(
            wire.write(10, &producer, &topic, (0, sequence)),
            Some(InvalidTxnState)
        );
        assert_eq!(wire.add(version.min(3), &producer, &[0]), [None]);
        assert_eq!(
            wire.write(11, &producer, &topic, (1, 0)),
            Some(TransactionAbortable)
        );
        assert_eq!(wire.write(11, &producer, &topic, (0, sequence)), None);
        assert_eq!(wire.end(version, &mut producer, version % 2 == 0), None);
    }
    assert_eq!(wire.committed(&topic, (0, 0)), (10, 10, vec![2, 6]));
    assert_eq!(wire.committed(&topic, (1, 0)), (0, 0, vec![]));
}

#[test]
fn readers_of_committed_data_stop_at_the_oldest_open_transaction() {
    let (_node, mut wire, topic) = start();
    let (mut long, mut short) = (
        wire.producer("long", 60_000),
        wire.producer("short", 60_000),
    );
    wire.append(&topic, 0, &[1]);
    assert_eq!(
        wire.write(12, &long, &topic, (0, 1)),
        Some(OutOfOrderSequenceNumber)
    );
    assert_eq!(wire.write(12, &long, &topic, (0, 0)), None);
    assert_eq!(wire.write(13, &short, &topic, (0, 0)), None);
    assert_eq!(wire.end(5, &mut short, false), None);
    wire.append(&topic, 0, &[1]);
    assert_eq!(wire.committed(&topic, (0, 0)), (1, 1, vec![]));
    assert_eq!(wire.committed(&topic, (0, 3)).1, 0);

    assert_eq!(wire.end(5, &mut long, false), None);
    assert_eq!(wire.committed(&topic, (0, 0)), (6, 6, vec![1, 2]));
    assert_eq!(wire.committed(&topic, (0, 4)), (6, 2, vec![1]));
    let uncommitted = wire.call(12, &fetch(&topic, &[(0, 0)])).responses.remove(0);
    assert_eq!(uncommitted.partitions[0].aborted_transactions, None);
}

#[test]
fn a_waiting_fetch_is_answered_when_a_transaction_times_out() {
    let (_node, mut wire, topic) = start();
    let mut producer = wire.producer("p", 1);
    assert_eq!(wire.add(3, &producer, &[0]), [None]);
    let request = fetch(&topic, &[(0, 0)]).with_isolation_level(1);
    let read = wire.call(12, &request.with_max_wait_ms(50_000));
    assert_eq!(read.responses[0].partitions[0].last_stable_offset, 1);
    assert_eq!(wire.end(4, &mut producer, true), Some(ProducerFenced));
}

#[test]
fn offsets_count_only_once_their_transaction_commits() {
    let (_node, mut wire, topic) = start();
    let (mut producer, mut settled) = (wire.producer("p", 60_000), -1);
    for version in Api::TxnOffsetCommit.versions() {
        let (offset, commits) = (version.into(), version % 2 == 0);
        if version < 5 {
            let refusal = [InvalidTxnState, TransactionAbortable][usize::from(version == 4)];
            assert_eq!(
                wire.commit(version, &producer, &topic, offset),
                Some(refusal)
            );
            assert_eq!(wire.add_group(version, &producer), None);
        }
        assert_eq!(wire.commit(version, &producer, &topic, offset), None);
        assert_eq!(wire.offset(false), (settled, None));
        assert_eq!(wire.offset(true), (-1, Some(UnstableOffsetCommit)));
        assert_eq!(wire.end(version.min(5), &mut producer, commits), None);
        settled = if commits { offset } else { settled };
        assert_eq!(wire.offset(true), (settled, None));
    }
}

#[test]
fn the_later_of_two_offsets_in_the_log_wins() {
    let (_node, mut wire, topic) = start();
    let (mut first, mut second) = (wire.producer("a", 60_000), wire.producer("b", 60_000));
    assert_eq!(wire.commit(5, &first, &topic, 1), None);
    assert_eq!(wire.commit(5, &second, &topic, 2), None);
    assert_eq!(wire.end(5, &mut second, true), None);
    assert_eq!(wire.end(5, &mut first, true), None);
    assert_eq!(wire.offset(true), (2, None));

    assert_eq!(wire.commit(5, &first, &topic, 3), None);
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(4);
    let plain = OffsetCommitRequestTopic::default().with_name(topic.name.clone());
    let plain = OffsetCommitRequest::default()
        .with_group_id(text("g").into())
        .with_topics(vec![plain.with_partitions(vec![partition])]);
    assert_eq!(wire.call(8, &plain).topics[0].partitions[0].error_code, 0);
    assert_eq!(wire.end(5, &mut first, true), None);
    assert_eq!(wire.offset(true), (4, None));

    assert_eq!(wire.commit(5, &first, &topic, 5), None);
    let delete = DeleteGroupsRequest::default().with_groups_names(vec![text("g").into()]);
    assert_eq!(wire.call(2, &delete).results[0].error_code, 0);
    assert_eq!(wire.end(5, &mut first, true), None);
    assert_eq!(wire.offset(true), (-1, None));
}

#[test]
fn a_transaction_ends_though_its_topic_is_gone() {
    let (_node, mut wire, topic) = start();
    let mut producer = wire.producer("p", 60_000);
    assert_eq!(wire.write(13, &producer, &topic, (0, 0)), None);
    assert_eq!(wire.commit(6, &producer, &topic, 1), None);
    let delete = DeleteTopicsRequest::default().with_topic_names(vec![topic.name]);
    assert_eq!(wire.call(5, &delete).responses[0].error_code, 0);
    assert_eq!(wire.end(5, &mut producer, true), None);
    assert_eq!(wire.offset(true), (-1, None));
}

#[test]
fn an_operator_finds_a_transaction_and_aborts_all_of_it() {
    let (_node, mut wire, topic) = start();
    let (mut stuck, idle) = (
        wire.producer("stuck", 60_000),
        wire.producer("idle", 60_000),
    );
    for index in [0, 1] {
        assert_eq!(wire.write(13, &stuck, &topic, (index, 0)), None);
    }
    let all = ListTransactionsRequest::default;
    let matching = |pattern| all().with_transactional_id_pattern(Some(text(pattern)));
    let in_states = all().with_state_filters(vec![text("Ongoing"), text("Odd")]);
    assert_eq!(
        wire.call(0, &in_states).unknown_state_filters,
        [text("Odd")]
    );
    for (request, want) in [
        (in_states, Ok(vec!["stuck"])),
        (
            all().with_producer_id_filters(vec![idle.id]),
            Ok(vec!["idle"]),
        ),
        (all().with_duration_filter(i64::MAX), Ok(vec![])),
        (matching("st|id.*"), Ok(vec!["idle"])),
        (matching("a)|(b"), Err(InvalidRegularExpression)),
    ] {
        let listed = wire.call(2, &request);
        let ids = listed.transaction_states.iter();
        let ids = ids.map(|it| it.transactional_id.as_str()).collect();
        assert_eq!(code(listed.error_code).map_or(Ok(ids), Err), want);
    }

    let ids = vec![stuck.name.clone(), text("nobody").into()];
    let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
    let [found, missing] = wire
        .call(0, &request)
        .transaction_states
        .try_into()
        .unwrap();
    assert_eq!(
        (&*found.transaction_state, found.producer_id),
        ("Ongoing", stuck.id)
    );
    assert_eq!(found.topics[0].partitions, [0, 1]);
    assert_eq!(code(missing.error_code), Some(TransactionalIdNotFound));

    let asked = TopicRequest::default().with_name(topic.name.clone());
    let asked = vec![asked.with_partition_indexes(vec![0, 2])];
    let mut described = wire.call(0, &DescribeProducersRequest::default().with_topics(asked));
    let [found, missing] = described.topics.remove(0).partitions.try_into().unwrap();
    let found = &found.active_producers[0];
    assert_eq!(
        (found.producer_id, found.current_txn_start_offset),
        (stuck.id, 0)
    );
    assert_eq!(code(missing.error_code), Some(UnknownTopicOrPartition));

    for (version, epoch, commits, want) in [
        (1, 0, true, Some(InvalidRequest)),
        (1, -1, false, Some(InvalidProducerEpoch)),
        (2, 0, false, None),
    ] {
        let place = WritableTxnMarkerTopic::default().with_name(topic.name.clone());
        let marker = WritableTxnMarker::default()
            .with_producer_id(stuck.id)
            .with_producer_epoch(epoch)
            .with_transaction_result(commits)
            .with_topics(vec![place.with_partition_indexes(vec![0])]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        let written = wire.call(version, &request).markers.remove(0);
        assert_eq!(code(written.topics[0].partitions[0].error_code), want);
    }
    for index in [0, 1] {
        assert_eq!(wire.committed(&topic, (index, 0)), (2, 2, vec![0]));
    }
    assert_eq!(wire.end(5, &mut stuck, true), Some(InvalidTxnState));
}
