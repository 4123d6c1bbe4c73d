import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.Base64;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, which saves a second for each.
 * A line in is a class and its arguments, between tabs. A line out is the exit code and, in Base64, the output.
 */
public class Tools {
    private static String result;

    public static void main(String[] ignored) throws Exception {
        PrintStream out = System.out;
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split("\t");
            ByteArrayOutputStream printed = new ByteArrayOutputStream();
            System.setOut(new PrintStream(printed, true));
            System.setErr(System.out);
            result = null;
            Exit.setExitProcedure((status, message) -> {
                end(status, printed);
                throw new IllegalStateException("the tool has exited");
            });
            try {
                Object arguments = Arrays.copyOfRange(words, 1, words.length);
                Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
                end(0, printed);
            } catch (InvocationTargetException thrown) {
                System.out.println(thrown.getCause());
                end(1, printed);
            }
            out.println(result);
        }
    }

    private static void end(int status, ByteArrayOutputStream printed) {
        if (result == null) {
            result = status + " " + Base64.getEncoder().encodeToString(printed.toByteArray());
        }
    }
}
