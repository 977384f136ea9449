import java.util.EnumSet;
import java.util.Locale;
import java.util.Set;

/** What a run measures, in the order of the table's columns. */
enum Figure {
  STEADY_PER_CPU_S("steady/cpu-s", 0),
  STEADY_PER_WALL_S("steady/wall-s", 0),
  WHOLE_PER_CPU_S("whole/cpu-s", 0),
  STEADY_WINDOW_S("window s", 2),
  ENGINE_CPU_S("cpu s", 2),
  BROKER_CPU_S("broker s", 2),
  FIRST_OUTPUT_S("first s", 2),
  FIRST_COMMIT_S("commit s", 2),
  PEAK_RSS_MIB("RSS MiB", 0),
  RESTORE_S("restore s", 2),
  IDLE_CPU_PERCENT("idle %", 1),
  BOTH_CPU_PERCENT("both %", 1),
  P50_MS("p50 ms", 0),
  P99_MS("p99 ms", 0),
  WALL_S("wall s", 2),
  DATABASE_CPU_S("database s", 2),
  FILES_MIB("files MiB", 1);

  static final Set<Figure> OF_PROGRAMS = EnumSet.range(STEADY_PER_CPU_S, P99_MS);
  static final Set<Figure> OF_SCRIPTS = EnumSet.of(WHOLE_PER_CPU_S, ENGINE_CPU_S, BROKER_CPU_S, FIRST_COMMIT_S, PEAK_RSS_MIB, WALL_S,
      DATABASE_CPU_S, FILES_MIB);

  private final String heading;
  private final int decimals;

  Figure(String heading, int decimals) {
    this.heading = heading;
    this.decimals = decimals;
  }

  String heading() {
    return pad(heading);
  }

  String cell(Double value) {
    return pad(known(value) ? String.format(Locale.ROOT, "%,." + decimals + "f", value) : "-");
  }

  String times(Double lead) {
    return pad(known(lead) ? String.format(Locale.ROOT, "%.2fx", lead) : "-");
  }

  /** Whether more is better. */
  boolean isRate() {
    return heading.contains("/");
  }

  String json(Double value) {
    String number = known(value) ? String.format(Locale.ROOT, "%." + decimals + "f", value) : "null";
    return '"' + name().toLowerCase(Locale.ROOT) + "\":" + number;
  }

  private String pad(String text) {
    return ("  %" + Math.max(heading.length(), 6) + "s").formatted(text);
  }

  static boolean known(Double value) {
    return value != null && Double.isFinite(value);
  }
}
