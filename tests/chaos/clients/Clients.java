import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A writer, a copier and a reader like librdkafka's, in one JVM: Clients BOOTSTRAP DIRECTORY. */
public class Clients {
    static final String INPUT = "input";
    static final String OUTPUT = "output";
    static final int PARTITIONS = 3;
    static final int BURST = 3;
    static final int MOST_UNANSWERED = 30;
    static final int ABORT_EVERY = 5;
    static final Duration PAUSE = Duration.ofMillis(300);
    static final Duration TIMEOUT = Duration.ofSeconds(5);

    final String bootstrap;
    final Path directory;
    final String name;
    final PrintStream history;

    Clients(String[] arguments, String name) throws IOException {
        this.bootstrap = arguments[0];
        this.directory = Path.of(arguments[1]);
        this.name = name;
        this.history = new PrintStream(directory.resolve(name + ".history").toFile());
    }

    public static void main(String[] arguments) throws IOException {
        new Clients(arguments, "java-writer").start(Clients::write);
        new Clients(arguments, "java-copier").start(Clients::copy);
        new Clients(arguments, "java-reader").start(Clients::read);
    }

    void start(Consumer<Clients> work) {
        var thread = new Thread(() -> work.accept(this), name);
        thread.setUncaughtExceptionHandler((failed, error) -> record("failed", error, error.getCause()));
        thread.start();
    }

    void write() {
        var unanswered = new AtomicIntegerArray(PARTITIONS);
        int written = 0;
        // With no room in a batch, each record is a request, and a burst's are in flight together.
        var forEver = Integer.MAX_VALUE;
        try (var producer = producer(Map.of("batch.size", 0, "linger.ms", 0, "delivery.timeout.ms", forEver))) {
            while (!Files.exists(directory.resolve("stop"))) {
                for (int turn = 0; turn < BURST * PARTITIONS; turn++) {
                    int partition = turn % PARTITIONS;
                    if (unanswered.get(partition) >= MOST_UNANSWERED) {
                        continue;
                    }
                    unanswered.incrementAndGet(partition);
                    var value = name + "/" + written++;
                    producer.send(new ProducerRecord<>(INPUT, partition, null, value), (place, error) -> {
                        unanswered.decrementAndGet(partition);
                        if (error == null) {
                            record("acked", INPUT, partition, place.offset(), value);
                        } else {
                            record("failed", value, error);
                        }
                    });
                }
                pause();
            }
        }
        record("finished", written);
    }

    void read() {
        var consumer = consumer(Map.of("auto.offset.reset", "none"));
        var partitions = Stream.of(INPUT, OUTPUT)
                .flatMap(topic -> IntStream.range(0, PARTITIONS).mapToObj(index -> new TopicPartition(topic, index)))
                .toList();
        consumer.assign(partitions);
        partitions.forEach(partition -> consumer.seek(partition, 0));
        while (true) {
            for (var read : consumer.poll(TIMEOUT)) {
                record("read", read.topic(), read.partition(), read.offset(), read.value());
            }
            pause();
        }
    }

    void copy() {
        var consumer = consumer(Map.of("group.id", name, "auto.offset.reset", "earliest", "session.timeout.ms", 10_000,
                "heartbeat.interval.ms", 1000, "max.poll.records", 5000));
        consumer.subscribe(List.of(INPUT));
        KafkaProducer<String, String> producer = null;
        boolean isAheadOfCommits = false;
        for (int number = 1; ; number++) {
            pause();
            try {
                if (producer == null) {
                    producer = producer(Map.of("transactional.id", name, "transaction.timeout.ms", 10_000,
                            "max.block.ms", TIMEOUT.toMillis()));
                    producer.initTransactions();
                }
                if (isAheadOfCommits) {
                    var commits = consumer.committed(consumer.assignment(), TIMEOUT);
                    for (var partition : consumer.assignment()) {
                        var commit = commits.get(partition);
                        consumer.seek(partition, commit == null ? 0 : commit.offset());
                    }
                }
                isAheadOfCommits = true;
                var batch = consumer.poll(PAUSE);
                boolean commits = batch.isEmpty() || number % ABORT_EVERY != 0;
                if (!batch.isEmpty()) {
                    transact(producer, consumer, batch, name + "/" + number, commits);
                }
                isAheadOfCommits = !commits;
            } catch (KafkaException | IllegalStateException error) {
                record("note", LocalTime.now(ZoneOffset.UTC), error, error.getCause());
                producer.close(Duration.ZERO);
                producer = null;
            }
        }
    }

    void transact(KafkaProducer<String, String> producer, KafkaConsumer<String, String> consumer,
            ConsumerRecords<String, String> batch, String transaction, boolean commits) {
        producer.beginTransaction();
        for (var read : batch) {
            producer.send(new ProducerRecord<>(OUTPUT, read.partition(), null, transaction + "/" + read.offset()));
        }
        producer.sendOffsetsToTransaction(batch.nextOffsets(), consumer.groupMetadata());
        if (commits) {
            record("committing", transaction, batch.count());
            producer.commitTransaction();
            record("committed", transaction);
        } else {
            producer.flush();
            producer.abortTransaction();
        }
    }

    KafkaProducer<String, String> producer(Map<String, Object> own) {
        return new KafkaProducer<>(settings(own), new StringSerializer(), new StringSerializer());
    }

    KafkaConsumer<String, String> consumer(Map<String, Object> own) {
        var settings = settings(own);
        settings.putAll(Map.of("enable.auto.commit", false, "isolation.level", "read_committed"));
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    /** Short timeouts, so that a fault takes seconds. */
    Map<String, Object> settings(Map<String, Object> own) {
        var settings = new HashMap<String, Object>(own);
        settings.putAll(Map.of("bootstrap.servers", bootstrap, "client.id", name, "request.timeout.ms", 2000,
                "socket.connection.setup.timeout.ms", 2000, "socket.connection.setup.timeout.max.ms", 2000,
                "reconnect.backoff.max.ms", 500, "retry.backoff.max.ms", 300, "metadata.max.age.ms", 2000,
                "enable.metrics.push", false));
        return settings;
    }

    void record(Object... words) {
        history.println(Arrays.stream(words).map(String::valueOf).collect(Collectors.joining(" ")).replace('\n', ' '));
    }

    static void pause() {
        try {
            Thread.sleep(PAUSE.toMillis());
        } catch (InterruptedException error) {
            throw new AssertionError(error);
        }
    }
}
