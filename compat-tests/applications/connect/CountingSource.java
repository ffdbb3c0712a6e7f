import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Task N writes "N-0", "N-1" and so on to partition N of {@code topic}, resuming from the offset that Connect keeps. */
public final class CountingSource extends SourceConnector {
    private Map<String, String> settings;

    public CountingSource() {}

    @Override
    public String version() {
        return "1";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef().define("topic", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "Where to write.");
    }

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
    }

    @Override
    public Class<Counter> taskClass() {
        return Counter.class;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int tasks) {
        return IntStream.range(0, tasks)
                .mapToObj(task -> Map.of("topic", settings.get("topic"), "partition", Integer.toString(task)))
                .toList();
    }

    @Override
    public void stop() {}

    public static final class Counter extends SourceTask {
        private static final long PACE_MILLIS = 50;

        private String topic;
        private int partition;
        private long next;

        public Counter() {}

        @Override
        public String version() {
            return "1";
        }

        @Override
        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            partition = Integer.parseInt(settings.get("partition"));
            var stored = context.offsetStorageReader().offset(source());
            next = stored == null ? 0 : (Long) stored.get("next");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(PACE_MILLIS);
            var value = partition + "-" + next++;
            var offset = Map.of("next", next);
            return List.of(new SourceRecord(source(), offset, topic, partition, Schema.STRING_SCHEMA, value));
        }

        private Map<String, Integer> source() {
            return Map.of("partition", partition);
        }

        @Override
        public void stop() {}
    }
}
