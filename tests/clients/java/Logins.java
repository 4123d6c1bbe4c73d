import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Logins TOPIC FILE...: with each file's settings, writes a large record and reads it. Prints a line for each. */
public class Logins {
    public static void main(String[] arguments) throws Exception {
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var settings = new Properties();
            settings.load(new FileReader(file));
            try {
                System.out.println(roundTrip(settings, new TopicPartition(arguments[0], 0)) ? "served" : "damaged");
            } catch (AuthenticationException refusal) {
                System.out.println(refusal.getClass().getSimpleName());
            }
        }
    }

    static boolean roundTrip(Properties settings, TopicPartition partition) throws Exception {
        String value = "0123456789".repeat(30_000);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.partitionsFor(partition.topic());
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                long offset = producer.send(new ProducerRecord<>(partition.topic(), 0, null, value)).get().offset();
                consumer.assign(List.of(partition));
                consumer.seek(partition, offset);
            }
            return consumer.poll(Duration.ofSeconds(60)).iterator().next().value().equals(value);
        }
    }
}
