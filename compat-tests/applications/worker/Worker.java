import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Members of a share group, as harness/workers.py describes them. Arguments: brokers, topic, group, count. */
public final class Worker {
    private Worker() {}

    public static void main(String[] args) {
        for (int n = 0; n < Integer.parseInt(args[3]); n++) {
            int number = n;
            new Thread(() -> work(args[0], args[1], args[2], number)).start();
        }
    }

    private static void work(String brokers, String topic, String group, int number) {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", brokers,
                "group.id", group,
                "share.acknowledgement.mode", "explicit",
                "share.acquire.mode", "record_limit",
                "max.poll.records", 2,
                "reconnect.backoff.max.ms", 200);
        try (var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                var accepted = new ArrayList<Long>();
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println("got " + number + " " + record.offset() + " " + record.deliveryCount().get());
                    var verdict = AcknowledgeType.valueOf(record.value().split("-")[0].toUpperCase());
                    consumer.acknowledge(record, verdict);
                    if (verdict == AcknowledgeType.ACCEPT) {
                        accepted.add(record.offset());
                    }
                }
                var outcomes = consumer.commitSync().values();
                if (!outcomes.isEmpty() && outcomes.stream().allMatch(Optional::isEmpty)) {
                    accepted.forEach(offset -> System.out.println("accepted " + number + " " + offset + " 0"));
                }
            }
        }
    }
}
