import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Joins orders to their payments, and counts each customer's paid orders by the minute. Its argument is a file of
 * Streams settings.
 *
 * <pre>
 * orders    order            customer
 * payments  order            amount
 * paid      order            customer:amount
 * counts    customer@window  count
 * </pre>
 */
public final class PaidOrders {
    private static final Duration WINDOW = Duration.ofMinutes(1);
    // No record is ever late, so the results do not depend on the order in which partitions are read.
    private static final Duration GRACE = Duration.ofDays(1);

    private PaidOrders() {}

    public static void main(String[] args) throws IOException {
        var builder = new StreamsBuilder();
        KStream<String, String> orders = builder.stream("orders");
        KStream<String, String> payments = builder.stream("payments");

        var within = JoinWindows.ofTimeDifferenceAndGrace(WINDOW, GRACE);
        var paid = orders.join(payments, (customer, amount) -> customer + ":" + amount, within);
        paid.to("paid");
        paid.groupBy((order, joined) -> joined.split(":")[0])
                .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
                .count()
                .toStream()
                .map((key, count) -> KeyValue.pair(key.key() + "@" + key.window().start(), count.toString()))
                .to("counts");

        var settings = new Properties();
        try (var file = Files.newBufferedReader(Path.of(args[0]))) {
            settings.load(file);
        }
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        new KafkaStreams(builder.build(), settings).start();
    }
}
