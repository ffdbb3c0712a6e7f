import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's Java client. The line protocol is in drivers/README.md. */
public final class Driver {
    record Request(
            long id,
            String op,
            String brokers,
            String name,
            String topic,
            String target,
            String group,
            int count,
            boolean commit,
            int partitions,
            int partition,
            long timestamp,
            Map<String, Object> settings,
            List<Message> records) {}

    record Message(
            int partition, Long offset, Long timestamp, String key, String value, List<List<String>> headers) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<String, Class<?>> ASSIGNORS = Map.of(
            "range", RangeAssignor.class,
            "roundrobin", RoundRobinAssignor.class,
            "sticky", StickyAssignor.class,
            "cooperative-sticky", CooperativeStickyAssignor.class);
    private static final Map<String, AutoCloseable> HANDLES = new ConcurrentHashMap<>();

    private Driver() {}

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var request = JSON.readValue(line, Request.class);
            new Thread(() -> answer(request)).start();
        }
        System.exit(0);
    }

    private static void answer(Request request) {
        var reply = new HashMap<String, Object>(Map.of("id", request.id));
        try {
            reply.put("result", perform(request));
        } catch (Exception error) {
            reply.put("error", error.toString());
        }
        emit(reply);
    }

    private static Object perform(Request request) throws Exception {
        switch (request.op) {
            case "create_topic" -> createTopic(request);
            case "offset_for_time" -> {
                return offsetForTime(request);
            }
            case "open_producer" -> HANDLES.put(request.name, new Producer(request));
            case "send" -> {
                return ((Producer) HANDLES.get(request.name)).send(request.topic, request.records);
            }
            case "begin" -> ((Producer) HANDLES.get(request.name)).producer.beginTransaction();
            case "end" -> ((Producer) HANDLES.get(request.name)).end(request.commit);
            case "copy" -> copy(request);
            case "open_consumer" -> HANDLES.put(request.name, new Member(request));
            case "close" -> HANDLES.remove(request.name).close();
            default -> throw new IllegalArgumentException("unknown op " + request.op);
        }
        return null;
    }

    private static void createTopic(Request request) throws Exception {
        try (var admin = Admin.create(config(request))) {
            var topic = new NewTopic(request.topic, Optional.of(request.partitions), Optional.empty());
            admin.createTopics(List.of(topic)).all().get();
        }
    }

    private static long offsetForTime(Request request) throws Exception {
        try (var admin = Admin.create(config(request))) {
            var partition = new TopicPartition(request.topic, request.partition);
            var query = Map.of(partition, OffsetSpec.forTimestamp(request.timestamp));
            return admin.listOffsets(query).partitionResult(partition).get().offset();
        }
    }

    private static void copy(Request request) {
        try (var writer = new Producer(request);
                var reader = subscriber(request)) {
            reader.subscribe(List.of(request.topic));
            var records = new ArrayList<ConsumerRecord<String, String>>();
            while (records.size() < request.count) {
                reader.poll(Duration.ofSeconds(1)).forEach(records::add);
            }
            writer.producer.beginTransaction();
            var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
            for (var record : records.subList(0, request.count)) {
                writer.producer.send(new ProducerRecord<>(request.target, record.value()));
                var source = new TopicPartition(record.topic(), record.partition());
                offsets.put(source, new OffsetAndMetadata(record.offset() + 1));
            }
            writer.producer.flush();
            writer.producer.sendOffsetsToTransaction(offsets, reader.groupMetadata());
            writer.end(request.commit);
        }
    }

    private static KafkaConsumer<String, String> subscriber(Request request) {
        var config = config(request);
        config.put("group.id", request.group);
        config.put("auto.offset.reset", "earliest");
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    private static Map<String, Object> config(Request request) {
        var config = new HashMap<String, Object>(request.settings == null ? Map.of() : request.settings);
        config.put("bootstrap.servers", request.brokers);
        config.computeIfPresent("partition.assignment.strategy", (key, name) -> ASSIGNORS.get(name).getName());
        return config;
    }

    private static synchronized void emit(Map<String, Object> message) {
        try {
            System.out.writeBytes(JSON.writeValueAsBytes(message));
            System.out.println();
        } catch (JsonProcessingException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static final class Producer implements AutoCloseable {
        private final KafkaProducer<String, String> producer;

        Producer(Request request) {
            producer = new KafkaProducer<>(config(request), new StringSerializer(), new StringSerializer());
            if (config(request).containsKey("transactional.id")) {
                producer.initTransactions();
            }
        }

        void end(boolean commit) {
            if (commit) {
                producer.commitTransaction();
            } else {
                producer.abortTransaction();
            }
        }

        List<Long> send(String topic, List<Message> messages) throws Exception {
            var pending = new ArrayList<Future<RecordMetadata>>();
            for (var message : messages) {
                var record = new ProducerRecord<>(
                        topic, message.partition, message.timestamp, message.key, message.value);
                for (var header : message.headers) {
                    var value = header.get(1);
                    record.headers().add(header.get(0), value == null ? null : value.getBytes(UTF_8));
                }
                pending.add(producer.send(record));
            }
            var offsets = new ArrayList<Long>();
            for (var acknowledgement : pending) {
                offsets.add(acknowledgement.get().offset());
            }
            return offsets;
        }

        @Override
        public void close() {
            producer.close();
        }
    }

    private static final class Member implements ConsumerRebalanceListener, AutoCloseable {
        private final String name;
        private final KafkaConsumer<String, String> consumer;
        private final Thread poller = new Thread(this::poll);

        Member(Request request) throws ReflectiveOperationException {
            name = request.name;
            consumer = subscriber(request);
            if (request.topic.startsWith("^")) {
                subscribeOnBroker(request.topic);
            } else {
                consumer.subscribe(List.of(request.topic), this);
            }
            poller.start();
        }

        /** By reflection, since this file is also compiled against clients that lack the class. */
        private void subscribeOnBroker(String pattern) throws ReflectiveOperationException {
            var type = Class.forName("org.apache.kafka.clients.consumer.SubscriptionPattern");
            KafkaConsumer.class
                    .getMethod("subscribe", type, ConsumerRebalanceListener.class)
                    .invoke(consumer, type.getConstructor(String.class).newInstance(pattern), this);
        }

        private void poll() {
            try (consumer) {
                while (true) {
                    for (var record : consumer.poll(Duration.ofSeconds(1))) {
                        report("record", message(record));
                    }
                }
            } catch (WakeupException closing) {
                // `close` ends the loop this way.
            } catch (KafkaException error) {
                report("error", error.toString());
            }
        }

        private static Message message(ConsumerRecord<String, String> record) {
            var headers = new ArrayList<List<String>>();
            for (Header header : record.headers()) {
                var value = header.value();
                headers.add(Arrays.asList(header.key(), value == null ? null : new String(value, UTF_8)));
            }
            return new Message(
                    record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers);
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            report("assigned", partitions.stream().map(TopicPartition::partition).toList());
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            report("revoked", partitions.stream().map(TopicPartition::partition).toList());
        }

        private void report(String event, Object data) {
            long now = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
            emit(Map.of("consumer", name, "event", event, "data", data, "at", now));
        }

        @Override
        public void close() {
            consumer.wakeup();
            try {
                poller.join();
            } catch (InterruptedException interrupted) {
                throw new IllegalStateException(interrupted);
            }
        }
    }
}
