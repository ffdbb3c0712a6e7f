//! The one table of what is served. ApiVersions reports it, and dispatch matches on it.

use std::fmt;
use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

macro_rules! apis {
    ($($name:ident $versions:expr,)*) => {
        /// An API that the broker serves.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Api {
            $($name,)*
        }

        impl Api {
            pub const COUNT: usize = [$(Self::$name),*].len();

            /// In the order of their keys.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$name),*];

            pub fn from_key(key: i16) -> Option<Self> {
                match ApiKey::try_from(key) {
                    $(Ok(ApiKey::$name) => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// As Kafka spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The versions that are answered.
            pub fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            pub fn api_key(self) -> ApiKey {
                match self {
                    $(Self::$name => ApiKey::$name,)*
                }
            }
        }
    };
}

// Spelled out, so that a newer kafka-protocol advertises nothing that a handler has not seen.
// Never raise a minimum: older releases of librdkafka look for exact old versions.
apis! {
    Produce 3..=13,
    Fetch 4..=18,
    ListOffsets 1..=11,
    Metadata 0..=13,
    OffsetCommit 2..=10,
    OffsetFetch 1..=10,
    FindCoordinator 0..=6,
    JoinGroup 0..=9,
    Heartbeat 0..=4,
    LeaveGroup 0..=5,
    SyncGroup 0..=5,
    DescribeGroups 0..=6,
    ListGroups 0..=5,
    SaslHandshake 0..=1,
    ApiVersions 0..=5,
    CreateTopics 2..=7,
    DeleteTopics 1..=6,
    DeleteRecords 0..=2,
    InitProducerId 0..=5,
    OffsetForLeaderEpoch 2..=4,
    AddPartitionsToTxn 0..=3,
    AddOffsetsToTxn 0..=4,
    EndTxn 0..=5,
    WriteTxnMarkers 1..=2,
    TxnOffsetCommit 0..=6,
    DescribeAcls 1..=3,
    CreateAcls 1..=3,
    DeleteAcls 1..=3,
    DescribeConfigs 1..=4,
    AlterConfigs 0..=2,
    AlterReplicaLogDirs 1..=2,
    DescribeLogDirs 1..=5,
    SaslAuthenticate 0..=2,
    CreatePartitions 0..=3,
    DeleteGroups 0..=3,
    ElectLeaders 0..=2,
    IncrementalAlterConfigs 0..=1,
    AlterPartitionReassignments 0..=1,
    ListPartitionReassignments 0..=0,
    OffsetDelete 0..=0,
    DescribeClientQuotas 0..=1,
    AlterClientQuotas 0..=1,
    DescribeUserScramCredentials 0..=0,
    AlterUserScramCredentials 0..=0,
    DescribeQuorum 0..=2,
    UpdateFeatures 0..=2,
    DescribeCluster 0..=2,
    DescribeProducers 0..=0,
    UnregisterBroker 0..=0,
    DescribeTransactions 0..=0,
    ListTransactions 0..=2,
    ConsumerGroupHeartbeat 0..=1,
    ConsumerGroupDescribe 0..=1,
    ListConfigResources 0..=1,
    DescribeTopicPartitions 0..=0,
    ShareGroupHeartbeat 1..=1,
    ShareGroupDescribe 1..=1,
    ShareFetch 1..=2,
    ShareAcknowledge 1..=2,
    AddRaftVoter 0..=1,
    RemoveRaftVoter 0..=0,
    DescribeShareGroupOffsets 0..=1,
    AlterShareGroupOffsets 0..=0,
    DeleteShareGroupOffsets 0..=0,
}

impl Api {
    pub fn key(self) -> i16 {
        self.api_key() as i16
    }

    /// The versions that ApiVersions reports.
    pub fn advertised_versions(self) -> RangeInclusive<i16> {
        match self {
            // librdkafka before 2.11.1 compresses only if it sees version 0 (KAFKA-18659).
            Self::Produce => 0..=*self.versions().end(),
            _ => self.versions(),
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
