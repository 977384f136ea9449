import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** The arguments of `peer`, and the tuning that all the peers share. */
record Job(String engine, String workload, boolean exactlyOnce, String bootstrap, String input, String output, Path stateDir) {
  /** Whether latency is being measured, not throughput. */
  private static final boolean PROMPT = "true".equals(System.getenv("RACE_PROMPT"));
  static final String COMMIT_MILLIS = PROMPT ? "100" : "1000";
  static final int MEMORY_MB = Integer.parseInt(System.getenv().getOrDefault("RACE_MEMORY_MB", "1024"));

  static final Map<String, String> PRODUCER = Map.of(
      "acks", "all",
      "compression.type", "none",
      "batch.size", "524288",
      "linger.ms", PROMPT ? "5" : "100",
      "buffer.memory", "67108864",
      "max.request.size", "4194304",
      "send.buffer.bytes", "-1");

  static final Map<String, String> CONSUMER = Map.of(
      "max.partition.fetch.bytes", "1048576",
      "max.poll.records", "5000",
      "receive.buffer.bytes", "-1");

  static Job parse(String[] arguments) {
    return new Job(arguments[0], arguments[1], arguments[2].equals("exactly-once"), arguments[3], arguments[4], arguments[5],
        Path.of(arguments[6]).toAbsolutePath());
  }

  static Map<String, String> prefixed(String prefix, Map<String, String> settings) {
    Map<String, String> renamed = new HashMap<>();
    settings.forEach((key, value) -> renamed.put(prefix + key, value));
    return renamed;
  }

  /** The settings given as -Dpeer.KEY=VALUE. */
  static Map<String, String> overrides() {
    Map<String, String> settings = new HashMap<>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("peer.")) settings.put(name.substring("peer.".length()), System.getProperty(name));
    }
    return settings;
  }
}
