// What the node's operations take and give. Only the type checker reads this file.

type Child = Node | string | number | null | undefined | false | Child[];
type Tone = "good" | "warn" | "bad" | "info" | "plain";

/** What a page is built from. `signal` fires when the user leaves it. */
interface Place {
  name: string;
  tab: string;
  query: URLSearchParams;
  signal: AbortSignal;
}

interface Session {
  asks_for: "nothing" | "token" | "password";
  inside: { user: string | null; may_describe_cluster: boolean; node: number; version: string } | null;
}

interface Wanted { search: string; page: number; internal?: boolean }
interface Paged<Item> { items: Item[]; page: number; page_size: number; total: number; warning: string | null }
interface Setting { name: string; value: string | null; overridden: boolean }
interface Alteration { name: string; setting: string; value: string | null }

interface ClusterNode {
  id: number;
  address: string;
  rack: string | null;
  up: boolean;
  draining: boolean;
  lost: boolean;
  votes: boolean | null;
  leads: number;
  replicas: number;
  in_sync: number;
}

interface Health {
  cluster_id: string;
  controller: number | null;
  nodes: ClusterNode[];
  failures_tolerated: number;
  moves: string | null;
  warnings: string[];
}

interface Pulse {
  node: number;
  at: number;
  records_in: number;
  bytes_in: number;
  bytes_out: number;
  stored_bytes: number;
  produce_times: [number, number][];
  groups: number;
  lag: number;
  laggards: [string, number][];
}

interface Pulses { topics: number; partitions: number; nodes: Pulse[]; silent_nodes: number[] }

interface View { source: string; tags: string; source_deleted: boolean }

interface TopicSummary {
  name: string;
  partitions: number;
  replicas: number;
  internal: boolean;
  offline: number;
  under_replicated: number;
  records: number | null;
  view: View | null;
}

interface Partition {
  partition: number;
  leader: number | null;
  replicas: number[];
  in_sync: number[];
  start_offset: number | null;
  end_offset: number | null;
}

interface Topic {
  name: string;
  internal: boolean;
  policy?: string | null;
  replicas?: number;
  view?: View;
  partitions: Partition[];
  settings: Setting[];
}

type Data = string | { base64: string } | null;
interface Outgoing { partition: number | null; key: Data; value: Data; headers: { key: Data; value: Data }[] }

interface Found extends Outgoing {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number | null;
  key_bytes: number;
  value_bytes: number;
  is_clipped: boolean;
}

type Offsets = Record<string, number>;
type Scope = { since: Offsets } | { from: string } | { rest: unknown };
interface Search { topic: string; partition?: number; key?: string; header?: [string, string]; text?: string }
interface Finds { records: Found[]; scanned: number; rest: Scope | null; ends: Offsets; unavailable: number[] }

interface GroupSummary {
  name: string;
  type: string;
  state: string | null;
  members: number | null;
  lag: number | null;
  offline?: TopicPartition[];
}

interface TopicPartition { topic: string; partition: number }
interface Process { member_id: string; instance_id: string | null; client_id: string; host: string }
interface Member extends Process { partitions: TopicPartition[] }

interface Backlog extends TopicPartition {
  start_offset: number | null;
  lag: number | null;
  committed_offset?: number | null;
  end_offset?: number | null;
  lag_seconds?: number | null;
  owner?: Process | null;
  held?: number;
  dead?: number;
}

interface Group {
  name: string;
  state: string;
  protocol_type: string;
  assignor?: string;
  lag: number | null;
  lag_seconds?: number | null;
  members: Member[];
  partitions: Backlog[];
  findings?: { message: string; advice: string }[];
}

interface Change extends TopicPartition { old_offset: number | null; new_offset: number | null; new_lag: number | null }
type Exact = [topic: string, partition: number, offset: number | null];

interface Policy {
  name: string;
  pattern: string;
  replicas: number | "all";
  nodes: number[] | null;
  sync: "automatic" | "manual";
  priority: number;
  topics: number;
  waiting: number;
}

interface Move { topic: string; partition: number; adding: number[]; removing: number[] }

/** A name of null stands for each one that has no quota of its own. */
type Entity = { user?: string | null; "client-id"?: string | null; ip?: string | null };
interface Quota { entity: Entity; quota: string; limit: number }
interface Usage extends Quota { node: number; last_10_seconds: number; throttled: boolean }
interface Flow { flow: string; limit: number; last_10_seconds: number; last_minute: number }
interface Limit { messages_per_second: number; split: [number, number]; flows: Flow[] }
interface Throttling { throughput: Limit | null; clients: Usage[]; silent_nodes: number[]; reasons: string[] }

/** Each operation's request and reply. */
interface Operations {
  session: [{}, Session];
  "log-in": [{ user: string; secret: string }, string];
  "log-out": [{}, null];
  health: [{}, Health];
  pulse: [{}, Pulses];
  topics: [Wanted, Paged<TopicSummary>];
  topic: [{ name: string }, Topic];
  "create-topic": [{ name: string; partitions: number | null; replicas: number | null; configs: string[][] }, null];
  "alter-topic": [Alteration, null];
  "grow-topic": [{ name: string; partitions: number }, null];
  "delete-topic": [{ name: string }, null];
  records: [Search & { scope: Scope }, Finds];
  record: [TopicPartition & { offset: number }, Found];
  send: [{ topic: string; record: Outgoing }, { partition: number; offset: number }];
  groups: [Wanted, Paged<GroupSummary>];
  group: [{ name: string; watch?: boolean }, Group];
  "group-settings": [{ name: string }, Setting[]];
  "alter-group": [Alteration, null];
  "delete-group": [{ name: string }, null];
  "preview-reset": [{ name: string; to: string; topics: string[] }, { changes: Change[]; refusal: string | null }];
  reset: [{ name: string; offsets: Exact[] }, Change[]];
  redrive: [{ name: string; dry_run: boolean }, { records: number; gone: number; is_full: boolean }];
  policies: [{}, { policies: Policy[]; summary: string; moves: Move[] }];
  arrange: [{ order: unknown; may_lower: boolean }, string | null];
  quotas: [Wanted, Paged<Quota>];
  throttling: [{}, Throttling];
  "alter-quota": [{ entity: Entity; quota: string; value: string | null }, null];
  "alter-limit": [{ messages: number; split: string }, null];
}
