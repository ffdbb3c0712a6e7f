// Drives KafkaJS. The line protocol is in drivers/README.md.
import process from "node:process";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

/**
 * @typedef {[string, string | null]} Header
 * @typedef {{partition: number, timestamp: number | null, key: string | null, value: string | null,
 *   headers: Header[]}} Message
 * @typedef {{id: number, op: string, brokers: string, name: string, topic: string, group: string,
 *   partitions: number, partition: number, timestamp: number, settings: Record<string, any>,
 *   records: Message[]}} Request
 * @typedef {{close(): Promise<void>, send?(topic: string, records: Message[]): Promise<number[]>}} Handle
 */

const { CompressionTypes, Kafka, Partitioners, logLevel } = kafkajs;

/** @type {Map<string, Handle>} */
const handles = new Map();

/** @param {object} message */
const emit = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

/** @param {Request} request */
const connect = ({ brokers }) =>
  new Kafka({
    brokers: [brokers],
    logLevel: logLevel.WARN,
    // The default logger writes to standard output, which carries the protocol.
    logCreator: () => (entry) => process.stderr.write(`${JSON.stringify(entry.log)}\n`),
  });

/**
 * @template T
 * @param {Request} request
 * @param {(admin: import("kafkajs").Admin) => Promise<T>} action
 */
async function withAdmin(request, action) {
  const admin = connect(request).admin();
  await admin.connect();
  try {
    return await action(admin);
  } finally {
    await admin.disconnect();
  }
}

/** @param {Message} record */
function outgoing({ partition, timestamp, key, value, headers }) {
  /** @type {Record<string, any[]>} */
  const grouped = {};
  for (const [name, text] of headers) (grouped[name] ??= []).push(text);
  return { partition, timestamp: timestamp?.toString(), key, value, headers: grouped };
}

/**
 * @param {number} partition
 * @param {import("kafkajs").KafkaMessage} message
 */
function incoming(partition, { offset, timestamp, key, value, headers = {} }) {
  return {
    partition,
    offset: Number(offset),
    timestamp: Number(timestamp),
    key: key?.toString() ?? null,
    value: value?.toString() ?? null,
    headers: Object.entries(headers).flatMap(([name, values]) =>
      [values].flat().map((bytes) => [name, bytes?.toString() ?? null]),
    ),
  };
}

/** @type {Record<string, (request: Request) => Promise<unknown>>} */
const operations = {
  async create_topic(request) {
    const topics = [{ topic: request.topic, numPartitions: request.partitions }];
    // Kafka may not know a topic just after creating it, and KafkaJS's wait for leaders fails on that.
    const created = await withAdmin(request, (admin) => admin.createTopics({ topics, waitForLeaders: false }));
    if (!created) throw new Error("the topic exists");
  },

  async offset_for_time(request) {
    const { topic, partition, timestamp } = request;
    const found = await withAdmin(request, (admin) => admin.fetchTopicOffsetsByTimestamp(topic, timestamp));
    return Number(found.find((entry) => entry.partition === partition)?.offset);
  },

  async open_producer(request) {
    const producer = connect(request).producer({ createPartitioner: Partitioners.DefaultPartitioner });
    const gzip = request.settings["compression.type"] === "gzip";
    const compression = gzip ? CompressionTypes.GZIP : CompressionTypes.None;
    await producer.connect();
    handles.set(request.name, {
      close: () => producer.disconnect(),
      async send(topic, records) {
        const batches = await producer.send({ topic, compression, messages: records.map(outgoing) });
        const next = Object.fromEntries(batches.map((batch) => [batch.partition, Number(batch.baseOffset)]));
        return records.map((record) => next[record.partition]++);
      },
    });
  },

  send: async ({ name, topic, records }) => handles.get(name)?.send?.(topic, records),

  async open_consumer(request) {
    const consumer = connect(request).consumer({
      groupId: request.group,
      heartbeatInterval: request.settings["heartbeat.interval.ms"],
      maxWaitTimeInMs: request.settings["fetch.max.wait.ms"],
    });
    /** @type {(event: string, data: unknown) => void} */
    const report = (event, data) => emit({ consumer: request.name, event, data, at: Date.now() * 1000 });

    // KafkaJS has no hook for revocation, so it is reported late, with the next assignment.
    /** @type {number[]} */
    let owned = [];
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      report("revoked", owned);
      owned = payload.memberAssignment[request.topic] ?? [];
      report("assigned", owned);
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => report("error", String(payload.error)));

    await consumer.connect();
    await consumer.subscribe({ topic: request.topic, fromBeginning: true });
    const joined = consumer.run({
      eachMessage: async ({ partition, message }) => report("record", incoming(partition, message)),
    });
    handles.set(request.name, { close: () => joined.then(() => consumer.disconnect()) });
  },

  async close({ name }) {
    await handles.get(name)?.close();
    handles.delete(name);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Request} */
  const request = JSON.parse(line);
  operations[request.op](request).then(
    (result) => emit({ id: request.id, result: result ?? null }),
    (error) => emit({ id: request.id, error: String(error) }),
  );
}
process.exit(0);
