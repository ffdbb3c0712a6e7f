//! Kafka's numbers for ACL operations, as the bits of an `authorized_operations` field.

const READ: i32 = 1 << 3;
const WRITE: i32 = 1 << 4;
const CREATE: i32 = 1 << 5;
const DELETE: i32 = 1 << 6;
const ALTER: i32 = 1 << 7;
const DESCRIBE: i32 = 1 << 8;
const CLUSTER_ACTION: i32 = 1 << 9;
const DESCRIBE_CONFIGS: i32 = 1 << 10;
const ALTER_CONFIGS: i32 = 1 << 11;
const IDEMPOTENT_WRITE: i32 = 1 << 12;

const ON_ANYTHING: i32 = DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;
pub const ALL_ON_GROUP: i32 = ON_ANYTHING | READ | DELETE;
pub const ALL_ON_TOPIC: i32 = ON_ANYTHING | CREATE | ALTER | READ | WRITE | DELETE;
pub const ALL_ON_CLUSTER: i32 = ON_ANYTHING | CREATE | ALTER | CLUSTER_ACTION | IDEMPOTENT_WRITE;
