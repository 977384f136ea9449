import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The rows that a script has left in its sink, as clients other than the engines read them. */
final class FinalTable {
  private static final ObjectMapper JSON = new ObjectMapper();

  static Digest of(Script script, Broker broker, String topic, Path folder) throws Exception {
    Digest table = new Digest();
    Consumer<String> addLine = line -> table.add(null, line.getBytes(UTF_8));
    if (script.has("DATABASE")) {
      Database.ask("TABLE sink", addLine);
    } else if (script.template().contains("'parquet'")) {
      String files = files(folder).stream().filter(file -> !isMarker(file)).map(file -> "'" + file + "'").collect(Collectors.joining(","));
      printed(List.of("duckdb", "-csv", "-noheader", "-c", "FROM read_parquet([" + files + "])"), addLine);
    } else if (script.has("FOLDER")) {
      addPartitions(folder, table);
    } else if (script.outlastsItsInput()) {
      bidsByBidder(broker, topic).forEach((bidder, bids) -> addLine.accept(bidder + " " + bids));
    } else if (script.has("UPSERTS")) {
      Map<ByteBuffer, byte[]> rows = new HashMap<>();
      read(broker, topic, record -> rows.compute(ByteBuffer.wrap(record.key()), (key, old) -> record.value()));
      rows.forEach((key, row) -> table.add(key.array(), script.compared().isEmpty() ? row : columns(row, script.compared())));
    } else if (script.has("CHANGES")) {
      read(broker, topic, record -> {
        JsonNode change = parse(record.value());
        if (change.hasNonNull("before")) table.remove(null, change.get("before").toString().getBytes(UTF_8));
        if (change.hasNonNull("after")) addLine.accept(change.get("after").toString());
      });
    } else {
      read(broker, topic, record -> table.add(record.key(), record.value()));
    }
    return table;
  }

  /** Windows by the wall clock differ from run to run, but their sums do not. */
  static Map<Long, Long> bidsByBidder(Broker broker, String topic) throws Exception {
    Map<Long, Long> bids = new HashMap<>();
    read(broker, topic, record -> {
      JsonNode row = parse(record.value());
      bids.merge(row.get("bidder").asLong(), row.get("bid_count").asLong(), Long::sum);
    });
    return bids;
  }

  /** The published files in a folder and below it. */
  static List<Path> files(Path folder) throws IOException {
    try (var paths = Files.walk(folder)) {
      return paths.filter(path -> Files.isRegularFile(path) && !("/" + folder.relativize(path)).contains("/.")).toList();
    }
  }

  static void printed(List<String> command, Consumer<String> eachLine) throws Exception {
    Process process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    try (var output = process.inputReader(UTF_8)) {
      output.lines().forEach(eachLine);
    }
    if (process.waitFor() != 0) throw new Race.Failure(command.get(0) + " failed");
  }

  private static boolean isMarker(Path file) {
    return file.endsWith("_SUCCESS");
  }

  /** Each line with its partition, and each partition's marker. Flink also quotes cells that are merely long. */
  private static void addPartitions(Path folder, Digest table) throws IOException {
    for (Path file : files(folder)) {
      byte[] partition = folder.relativize(file.getParent()).toString().getBytes(UTF_8);
      if (isMarker(file) && partition.length > 0) table.add(partition, null);
      try (var lines = Files.lines(file)) {
        lines.forEach(line -> table.add(partition, line.replace("\"", "").getBytes(UTF_8)));
      }
    }
  }

  private static void read(Broker broker, String topic, Consumer<ConsumerRecord<byte[], byte[]>> action) throws Exception {
    long end = broker.stable(topic);
    try (var consumer = broker.consumer(topic, true)) {
      while (consumer.assignment().stream().mapToLong(consumer::position).sum() < end) consumer.poll(Duration.ofMillis(50)).forEach(action);
    }
  }

  private static byte[] columns(byte[] row, List<String> names) {
    return names.stream().map(parse(row)::required).toList().toString().getBytes(UTF_8);
  }

  private static JsonNode parse(byte[] json) {
    try {
      return JSON.readTree(json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
