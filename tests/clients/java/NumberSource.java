import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Each task writes "TASK NUMBER" to a topic, counting on from the offset that Connect has stored for it. */
public class NumberSource extends SourceConnector {
    private String topic;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<Counter> taskClass() { return Counter.class; }
    @Override public void start(Map<String, String> settings) { topic = settings.get("topic"); }
    @Override public void stop() {}

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int count) {
        return IntStream.range(0, count).mapToObj(task -> Map.of("topic", topic, "task", "" + task)).toList();
    }

    public static class Counter extends SourceTask {
        private String topic;
        private Map<String, String> source;
        private long next;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            topic = settings.get("topic");
            source = Map.of("task", settings.get("task"));
            var stored = context.offsetStorageReader().offset(source);
            next = stored == null ? 0 : (Long) stored.get("last") + 1;
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            var value = source.get("task") + " " + next;
            var offset = Map.of("last", next++);
            return List.of(new SourceRecord(source, offset, topic, Schema.STRING_SCHEMA, value));
        }
    }
}
