import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.CloseableIterator;

/** Prints the final table that Flink gives for each line of a file, after the statements of another. */
public final class Oracle {
  private static final String MINI_BATCHES = "SET 'table.exec.mini-batch.enabled' = 'true'; "
      + "SET 'table.exec.mini-batch.size' = '1000'; SET 'table.exec.mini-batch.allow-latency' = '2 s'; ";

  /** The function that Nexmark's q14 calls. */
  public static final class CountChar extends ScalarFunction {
    public long eval(String text, String wanted) {
      return text == null ? 0 : text.chars().filter(found -> found == wanted.charAt(0)).count();
    }
  }

  public static void main(String[] arguments) throws Exception {
    String tables = Files.readString(Path.of(arguments[0])).replace("'data/", "'" + Path.of("data").toAbsolutePath() + "/");
    for (String line : Files.readAllLines(Path.of(arguments[1]))) {
      if (line.isBlank() || line.startsWith("--")) continue;
      System.out.println("> " + line);
      // Unless it has mini-batches, Flink leaves out the first half of each update of a Top-1.
      String query = (line.contains("<= 1") ? MINI_BATCHES : "") + line;
      try {
        System.out.print(answer((tables + query).split("; *\n|; (?=SELECT|SET|CREATE|WITH)")));
      } catch (Exception | AssertionError failure) {
        Throwable cause = failure;
        while (cause.getCause() != null) cause = cause.getCause();
        System.out.println("! " + String.valueOf(cause.getMessage()).lines().findFirst().orElse(""));
      }
    }
    System.exit(0);
  }

  private static String answer(String[] statements) throws Exception {
    TableEnvironment flink = TableEnvironment.create(Configuration.fromMap(Map.of(
        "parallelism.default", "1",
        "table.local-time-zone", "UTC",
        // Time then moves only at the end of the input, so that no row is late.
        "pipeline.auto-watermark-interval", "0",
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1",
        "taskmanager.host", "127.0.0.1",
        "taskmanager.memory.network.min", "8m",
        "taskmanager.memory.network.max", "8m")));
    flink.createTemporarySystemFunction("count_char", CountChar.class);
    TableResult result = null;
    for (String statement : statements) {
      String[] quoted = statement.split("'");
      if (statement.startsWith("SET ")) flink.getConfig().set(quoted[1], quoted[3]);
      else result = flink.executeSql(statement);
    }
    Map<String, Integer> counts = new TreeMap<>();
    try (CloseableIterator<Row> changes = result.collect()) {
      while (changes.hasNext()) {
        Row row = changes.next();
        int weight = List.of(RowKind.INSERT, RowKind.UPDATE_AFTER).contains(row.getKind()) ? 1 : -1;
        row.setKind(RowKind.INSERT);
        counts.merge(row.toString().replace("\n", "\\n") + "\n", weight, Integer::sum);
      }
    }
    StringBuilder answer = new StringBuilder(result.getResolvedSchema().getColumns().stream()
        .map(column -> column.getName() + " " + column.getDataType())
        .collect(Collectors.joining(" | ", ": ", "\n")));
    counts.forEach((row, count) -> answer.append(row.repeat(count)));
    return answer.toString();
  }
}
