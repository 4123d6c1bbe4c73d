import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Consumers that come and go as standard input says: "start NAME TOPIC KEY=VALUE..." and "stop NAME". A topic
 * that starts with ^ is a pattern. Prints "NAME took|dropped|lost PARTITION..." as each happens.
 */
public class Members {
    static final Set<String> running = ConcurrentHashMap.newKeySet();

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = List.of(line.split(" "));
            if (words.get(0).equals("stop")) {
                running.remove(words.get(1));
                continue;
            }
            var settings = new Properties();
            words.stream().skip(3).map(word -> word.split("=", 2)).forEach(pair -> settings.put(pair[0], pair[1]));
            running.add(words.get(1));
            new Thread(() -> consume(words.get(1), words.get(2), settings)).start();
        }
        running.clear();
    }

    static void consume(String name, String topic, Properties settings) {
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            if (topic.startsWith("^")) {
                consumer.subscribe(new SubscriptionPattern(topic), new Reporter(name));
            } else {
                consumer.subscribe(List.of(topic), new Reporter(name));
            }
            while (running.contains(name)) {
                consumer.poll(Duration.ofMillis(50));
            }
        }
    }

    record Reporter(String name) implements ConsumerRebalanceListener {
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            report("took", partitions);
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            // A broker that did not wait for this member would hand the partitions on meanwhile.
            LockSupport.parkNanos(200_000_000);
            report("dropped", partitions);
        }

        public void onPartitionsLost(Collection<TopicPartition> partitions) {
            report("lost", partitions);
        }

        void report(String event, Collection<TopicPartition> partitions) {
            var line = new StringBuilder(name + " " + event);
            partitions.forEach(partition -> line.append(" ").append(partition.partition()));
            System.out.println(line);
        }
    }
}
