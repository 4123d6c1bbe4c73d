import java.util.Map;
import java.util.TreeMap;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.HistogramLogReader;

/** Prints each tag of an interval log, with its count of samples and its p99. */
public class IntervalLogs {
    public static void main(String[] arguments) throws Exception {
        Map<String, Histogram> totals = new TreeMap<>();
        try (HistogramLogReader reader = new HistogramLogReader(arguments[0])) {
            Histogram interval;
            while ((interval = (Histogram) reader.nextIntervalHistogram()) != null) {
                totals.computeIfAbsent(interval.getTag(), tag -> new Histogram(3)).add(interval);
            }
        }
        totals.forEach((tag, total) ->
            System.out.println(tag + " " + total.getTotalCount() + " " + total.getValueAtPercentile(99)));
    }
}
