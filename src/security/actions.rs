//! The one table of what each operation needs. The rules are Kafka's.

use crate::metadata::acl::{Operation, ResourceType};

pub struct Need {
    pub operation: Operation,
    pub resource: ResourceType,
    /// An operation on the cluster that will do instead.
    pub or_on_cluster: Option<Operation>,
}

macro_rules! actions {
    (@or) => { None };
    (@or $operation:ident) => { Some(Operation::$operation) };
    ($($action:ident: $operation:ident on $resource:ident $(or $instead:ident on Cluster)?,)*) => {
        /// Something that a principal asks of the broker.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Action {
            $($action,)*
        }

        impl Action {
            pub(super) fn needs(self) -> Need {
                match self {
                    $(Self::$action => Need {
                        operation: Operation::$operation,
                        resource: ResourceType::$resource,
                        or_on_cluster: actions!(@or $($instead)?),
                    },)*
                }
            }
        }
    };
}

actions! {
    Produce: Write on Topic,
    Fetch: Read on Topic,
    DescribeTopic: Describe on Topic,
    FindEndOfEpoch: Describe on Topic or ClusterAction on Cluster,
    CreateTopic: Create on Topic or Create on Cluster,
    AddPartitions: Alter on Topic,
    DeleteTopic: Delete on Topic or Delete on Cluster,
    DeleteRecords: Delete on Topic,
    DescribeTopicConfigs: DescribeConfigs on Topic,
    AlterTopicConfigs: AlterConfigs on Topic,
    ChangeOffsets: Read on Topic,
    DescribeProducers: Read on Topic,

    UseGroup: Read on Group,
    DescribeGroup: Describe on Group,
    ListGroup: Describe on Group or Describe on Cluster,
    DeleteGroup: Delete on Group,
    DeleteOffsets: Delete on Group,
    DescribeGroupConfigs: DescribeConfigs on Group,
    AlterGroupConfigs: AlterConfigs on Group,

    Transact: Write on TransactionalId,
    DescribeTransaction: Describe on TransactionalId,

    // Leave to write to any topic will do too.
    GetProducerId: IdempotentWrite on Cluster,
    AbortTransaction: Alter on Cluster or ClusterAction on Cluster,
    DescribeCluster: Describe on Cluster,
    DescribeClusterConfigs: DescribeConfigs on Cluster,
    AlterClusterConfigs: AlterConfigs on Cluster,
    DescribeQuotas: DescribeConfigs on Cluster,
    ChangeQuotas: AlterConfigs on Cluster,
    MoveReplicas: Alter on Cluster,
    ElectLeaders: Alter on Cluster,
    ChangeNodes: Alter on Cluster,
    UpdateFeatures: Alter on Cluster,
    DescribeAcls: Describe on Cluster,
    ChangeAcls: Alter on Cluster,
    DescribeUsers: Describe on Cluster,
    ChangeUsers: Alter on Cluster,
    ReadMetrics: Describe on Cluster,
}
