import java.io.FileReader;
import java.io.IOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Produced;

/** Counts the values of "words". Each new count goes to "counts", with the client id of the instance. */
public class WordCount {
    public static void main(String[] arguments) throws IOException {
        var settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream("words", Consumed.with(text, text))
                .groupBy((key, word) -> word, Grouped.with(text, text))
                .count()
                .toStream()
                .mapValues(count -> count + " " + settings.get("client.id"))
                .to("counts", Produced.with(text, text));
        new KafkaStreams(builder.build(), settings).start();
    }
}
