import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/**
 * Appends "OFFSET VALUE" to a file for each record of a topic with one partition. A task resumes from its
 * group's commit, and skips the offsets that the file already has.
 */
public class FileSink extends SinkConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<Writer> taskClass() { return Writer.class; }
    @Override public List<Map<String, String>> taskConfigs(int count) { return List.of(settings); }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}

    public static class Writer extends SinkTask {
        private Path path;

        @Override public String version() { return "1"; }
        @Override public void start(Map<String, String> settings) { path = Path.of(settings.get("file")); }
        @Override public void stop() {}

        @Override
        public void put(Collection<SinkRecord> records) {
            try (var turn = FileChannel.open(Path.of(path + ".lock"), CREATE, APPEND);
                    var file = FileChannel.open(path, APPEND)) {
                turn.lock();
                long last = lastOffset();
                for (var record : records) {
                    if (record.kafkaOffset() > last) {
                        file.write(ByteBuffer.wrap((record.kafkaOffset() + " " + record.value() + "\n").getBytes()));
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        private long lastOffset() throws IOException {
            var lines = Files.readAllLines(path);
            return lines.isEmpty() ? -1 : Long.parseLong(lines.get(lines.size() - 1).split(" ")[0]);
        }
    }
}
