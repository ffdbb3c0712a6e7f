import java.io.IOException;
import java.util.function.Supplier;
import org.testcontainers.kafka.ConfluentKafkaContainer;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.lifecycle.Startable;
import org.testcontainers.utility.DockerImageName;

/** Starts an image with one of Testcontainers' classes, prints its address, and stops it when standard input ends. */
public final class Start {
    private Start() {}

    @SuppressWarnings("deprecation")
    public static void main(String[] args) throws IOException {
        var image = DockerImageName.parse(args[0]);
        var asConfluent = image.asCompatibleSubstituteFor("confluentinc/cp-kafka");
        switch (args[1]) {
            case "apache" -> {
                var kafka = new KafkaContainer(image.asCompatibleSubstituteFor("apache/kafka"));
                serve(kafka, kafka::getBootstrapServers);
            }
            case "confluent" -> {
                var kafka = new ConfluentKafkaContainer(asConfluent);
                serve(kafka, kafka::getBootstrapServers);
            }
            case "deprecated" -> {
                var kafka = new org.testcontainers.containers.KafkaContainer(asConfluent);
                serve(kafka, kafka::getBootstrapServers);
            }
            default -> throw new IllegalArgumentException(args[1]);
        }
    }

    private static void serve(Startable container, Supplier<String> address) throws IOException {
        try (container) {
            container.start();
            System.out.println(address.get().replace("PLAINTEXT://", ""));
            System.in.readAllBytes();
        }
    }
}
