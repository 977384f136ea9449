import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** One of the scripts in scripts.sql. If it names no columns to compare, whole rows are. */
record Script(String name, List<String> compared, String template) {
  private static final int SIDE_INPUT_ROWS = 10_000;
  private static final Map<String, Script> ALL = new LinkedHashMap<>();
  private static final Script SETTINGS;

  static {
    String[] blocks = read("bench/peers/scripts.sql").split("\n-- == ");
    for (String block : List.of(blocks).subList(1, blocks.length)) {
      String[] parts = block.split("\n", 2);
      List<String> words = List.of(parts[0].split(" "));
      ALL.put(words.get(0), new Script(words.get(0), words.stream().skip(2).toList(), parts[1]));
    }
    SETTINGS = ALL.remove("settings");
  }

  static List<String> names() {
    return List.copyOf(ALL.keySet());
  }

  static Script named(String name) {
    return ALL.get(name);
  }

  boolean has(String placeholder) {
    return template.contains("${" + placeholder + "}");
  }

  /** Whether its last windows close only after the end of its input, by the wall clock. */
  boolean outlastsItsInput() {
    return template.contains("DESCRIPTOR(p_time)");
  }

  /** Loads its input, unless that is there, and gives the topic. */
  String provide(Broker broker, Shape shape) throws Exception {
    String topic = shape.topic(has("SOURCE") ? "events" : "nexmark-rows");
    broker.provide(topic, has("SOURCE") ? Workload.input(shape) : Nexmark.rows(shape));
    return topic;
  }

  /** Writes it into a folder, with the files that it reads. */
  Path write(Path folder, String bootstrap, String input, String output) throws IOException {
    Path sideInput = Files.write(folder.resolve("side_input.csv"), IntStream.range(0, SIDE_INPUT_ROWS).mapToObj(key -> key + "," + key).toList());
    String topic = "'properties.bootstrap.servers' = '" + bootstrap + "', 'topic' = ";
    // Grete is told to stop by an option of `run`, with which it works as it does on input that never ends.
    String source = "'connector' = 'kafka', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset', " + topic + "'" + input + "'"
        + forFlink(Job.prefixed("properties.", Job.CONSUMER))
        + forFlink(Map.of("properties.register.consumer.metrics", "false", "scan.bounded.mode", outlastsItsInput() ? "unbounded" : "latest-offset"));
    String sink = topic + "'" + output + "', 'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '" + output + "'"
        + forFlink(Job.prefixed("properties.", Job.PRODUCER))
        + forFlink(Map.of("properties.register.producer.metrics", "false", "properties.transaction.timeout.ms", "600000",
            "sink.transaction-naming-strategy", "POOLING"));
    String tables = read("tests/sql/nexmark-tables.sql").replace("data/side_input.csv", sideInput.toUri().toString())
        .replace("'connector' = 'filesystem', 'path' = 'data/events.json', 'format' = 'json'", source);
    List<String> suite = read("tests/sql/suite/nexmark.sql").lines().toList();
    String text = (SETTINGS.template + tables + template)
        .replace("${QUERY}", suite.get(suite.indexOf("-- " + name) + 1))
        .replace("${SOURCE}", source)
        .replace("${APPENDS}", "'connector' = 'kafka', 'format' = 'json', " + sink)
        .replace("${CHANGES}", "'connector' = 'kafka', 'format' = 'debezium-json', " + sink)
        .replace("${UPSERTS}", "'connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json', " + sink
            + forFlink(Map.of("sink.buffer-flush.max-rows", "50000", "sink.buffer-flush.interval", "2s")))
        .replace("${FOLDER}", "'connector' = 'filesystem', 'path' = 'file://" + folder.resolve("output") + "'")
        .replace("${DATABASE}", Database.url())
        .replace("${LOGIN}", Database.login());
    return Files.writeString(folder.resolve(name + ".sql"), text);
  }

  private static String forFlink(Map<String, String> options) {
    return options.entrySet().stream().map(option -> ", '%s' = '%s'".formatted(option.getKey(), option.getValue()))
        .collect(Collectors.joining("", "\n-- flink: ", "\n"));
  }

  private static String read(String path) {
    try {
      return Files.readString(Race.REPOSITORY.resolve(path));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
