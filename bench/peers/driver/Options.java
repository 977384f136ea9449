import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;

/** The command line. */
final class Options {
  static final String USAGE = """
      usage: race --engine ENGINE [--engine ENGINE]... [OPTION]...
        --engine     samza, streams, flink, flink-rocksdb, or 'NAME=COMMAND PREFIX'
        --workload   copy (default), json, count; for Flink also words, hopping, session, table-join,
                     stream-join, and Nexmark's q0 to q5, q7, q8 and q11. Several may be joined by commas
        --sql        run the scripts in scripts.sql: `nexmark` for all of its queries, any of those, parquet or postgres.
                     The engines are `grete` and Flink; any other runs the query as written by hand, if there is one
        --guarantee  at-least-once (default) or exactly-once
        --records N  input records (10000000)
        --keys N     distinct keys to draw from (100000)
        --key-bytes N  their size (10), for `count` without --restore
        --partitions N, --value-bytes N, --compression CODEC, --singles
                     the input's partitions (4), which the output has too, its values' size (100),
                     its compression (none), and whether each batch has one record
        --memory N   MiB for each engine, given to it as RACE_MEMORY_MB (1024)
        --repeat N   rounds over all the engines (1)
        --patience N seconds without output before a run fails (60)
        --restore    after `count`, also time a restart that has lost its local state
        --idle       also measure the CPU that the engine takes once it has nothing to do
        --rate N     instead feed copy, words or stream-join N records a second, and measure their latency and cost
        --prompt     have peers commit every 100 ms, not every second
        --json       one JSON object per run instead of the table
      KAFKA_PORT (9092) names the broker on 127.0.0.1; GRID_DIR holds builds, state and logs.""";
  private static final List<String> PEERS = List.of("samza", "streams", "flink", "flink-rocksdb");
  private static final int MAX_NUMBER = 999_999_999;

  record Entrant(String name, List<String> commandPrefix, boolean isPeer) {}

  /** The stock program, which runs scripts. */
  static final Entrant GRETE = new Entrant("grete", List.of(), false);

  final List<Entrant> entrants = new ArrayList<>();
  List<String> workloads = List.of("copy");
  String guarantee = "at-least-once";
  int records = 10_000_000;
  int keys = 100_000;
  int keyBytes = Shape.USUAL_KEY_BYTES;
  int partitions = 4;
  int valueBytes = Shape.USUAL_VALUE_BYTES;
  String compression = "none";
  boolean singles;
  int memoryMb = 1024;
  int rate;
  boolean prompt;
  boolean idle;
  int repeat = 1;
  int patienceSeconds = 60;
  boolean restore;
  boolean json;
  boolean sql;

  Options(List<String> arguments) {
    for (Iterator<String> rest = arguments.iterator(); rest.hasNext(); ) {
      String flag = rest.next();
      switch (flag) {
        case "--engine" -> entrants.add(entrant(value(flag, rest)));
        case "--workload" -> workloads = List.of(value(flag, rest).split(",", -1));
        case "--guarantee" -> guarantee = oneOf(value(flag, rest), List.of("at-least-once", "exactly-once"));
        case "--records" -> records = number(flag, rest, 1000);
        case "--keys" -> keys = number(flag, rest, 1);
        case "--key-bytes" -> keyBytes = number(flag, rest, Shape.USUAL_KEY_BYTES);
        case "--partitions" -> partitions = number(flag, rest, 1);
        case "--value-bytes" -> valueBytes = number(flag, rest, 4);
        case "--compression" -> compression = oneOf(value(flag, rest), List.of("none", "gzip", "snappy", "lz4", "zstd"));
        case "--singles" -> singles = true;
        case "--memory" -> memoryMb = number(flag, rest, 64);
        case "--rate" -> rate = number(flag, rest, 1);
        case "--prompt" -> prompt = true;
        case "--idle" -> idle = true;
        case "--repeat" -> repeat = number(flag, rest, 1);
        case "--patience" -> patienceSeconds = number(flag, rest, 1);
        case "--restore" -> restore = true;
        case "--sql" -> sql = true;
        case "--json" -> json = true;
        default -> throw new Race.Failure("unknown option " + flag + "\n" + USAGE);
      }
    }
    if (sql && workloads.equals(List.of("nexmark"))) workloads = Script.names().stream().filter(name -> name.matches("q\\d+")).toList();
    var known = sql ? Script.names() : Stream.of(Workload.MAIN, Workload.OPERATORS, Nexmark.QUERIES).flatMap(List::stream).toList();
    workloads.forEach(workload -> oneOf(workload, known));
    if (sql && !guarantee.equals("exactly-once")) throw new Race.Failure("--sql needs --guarantee exactly-once");
    if (!sql && entrants.contains(GRETE)) throw new Race.Failure("the engine `grete` needs --sql, or a command");
    if (rate > 0 && !Feed.WORKLOADS.containsAll(workloads)) throw new Race.Failure("--rate needs workloads among " + Feed.WORKLOADS);
    if (restore && !workloads.equals(List.of("count"))) throw new Race.Failure("--restore needs --workload count");
    if (keyBytes != Shape.USUAL_KEY_BYTES && (restore || !workloads.equals(List.of("count")))) {
      throw new Race.Failure("--key-bytes needs --workload count, without --restore");
    }
    if (guarantee.equals("exactly-once") && entrants.contains(entrant("samza"))) throw new Race.Failure("Samza offers at-least-once only");
    if (entrants.isEmpty()) throw new Race.Failure("name at least one engine\n" + USAGE);
  }

  Shape shape() {
    return new Shape(rate > 0 ? 0 : records, keys, keyBytes, partitions, valueBytes, compression, singles);
  }

  private static Entrant entrant(String text) {
    if (text.equals(GRETE.name())) return GRETE;
    String[] nameAndCommand = text.split("=", 2);
    if (nameAndCommand.length == 1) return new Entrant(oneOf(text, PEERS), List.of(Race.PEER, text), true);
    // The shell splits the prefix into words and then replaces itself, so the process is the engine's.
    return new Entrant(nameAndCommand[0], List.of("sh", "-c", "exec " + nameAndCommand[1] + " \"$@\"", "sh"), false);
  }

  private static String value(String flag, Iterator<String> rest) {
    if (!rest.hasNext()) throw new Race.Failure(flag + " needs a value");
    return rest.next();
  }

  private static int number(String flag, Iterator<String> rest, int least) {
    String text = value(flag, rest);
    if (text.matches("\\d{1,9}") && Integer.parseInt(text) >= least) return Integer.parseInt(text);
    throw new Race.Failure("%s needs a number from %d to %d, not %s".formatted(flag, least, MAX_NUMBER, text));
  }

  private static String oneOf(String text, List<String> choices) {
    if (!choices.contains(text)) throw new Race.Failure("'" + text + "' is not one of " + String.join(", ", choices));
    return text;
  }
}
