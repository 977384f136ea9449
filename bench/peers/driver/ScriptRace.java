import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Runs each script on each engine. Every run of a script must leave the same final table. */
final class ScriptRace {
  private static final int LONGEST_RUN_SECONDS = 600;
  private static final long SAMPLE_MILLIS = 50;
  /** A run this small is about how soon a script starts, which is sampled finely. */
  private static final int SMALL_INPUT = 100_000;
  private static final long FINE_SAMPLE_MILLIS = 5;

  private final Broker broker;
  private final Options options;
  private final Map<Options.Entrant, ScriptEngine> engines = new ConcurrentHashMap<>();
  private final Map<String, Digest> tables = new HashMap<>();
  private final Map<String, Summary> summaries = new LinkedHashMap<>();

  private ScriptRace(Broker broker, Options options) {
    this.broker = broker;
    this.options = options;
  }

  static boolean race(Broker broker, Options options) throws Exception {
    ScriptRace race = new ScriptRace(broker, options);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> race.engines.values().forEach(ScriptEngine::close)));
    race.startEngines();
    boolean allPassed = true;
    // Rounds go outside, so that only the first meets an operator that Flink has not yet compiled.
    for (int round = 0; round < options.repeat; round++) {
      for (String name : options.workloads) {
        for (var entrant : options.entrants) allPassed &= race.enter(entrant, Script.named(name));
      }
    }
    if (!options.json) race.summarise();
    return allPassed;
  }

  private void startEngines() throws Exception {
    engines.put(Options.GRETE, new ScriptEngine.Grete(options));
    for (var entrant : options.entrants.stream().filter(Options.Entrant::isPeer).toList()) {
      ScriptEngine flink = new ScriptEngine.Flink(entrant, options, broker);
      engines.put(entrant, flink);
      try {
        run(flink, Script.named(options.workloads.get(0)));
      } catch (Race.Failure failure) {
        throw new Race.Failure("warming up " + entrant.name() + ": " + failure.getMessage() + "; see " + flink.log());
      }
    }
  }

  /** Says whether the run passed. */
  private boolean enter(Options.Entrant entrant, Script script) throws Exception {
    ScriptEngine engine = engines.get(entrant);
    if (engine == null && !Nexmark.QUERIES.contains(script.name())) return true;
    Run byHand = engine == null ? new Run(broker, options, entrant.commandPrefix(), Workload.of(script.name(), options.shape())) : null;
    try {
      Map<Figure, Double> figures = engine == null ? byHand.execute() : run(engine, script);
      summaries.computeIfAbsent(script.name(), unused -> new Summary()).add(entrant, figures);
      Race.report(options, entrant.name(), script.name(), figures, null);
      return true;
    } catch (Race.Failure failure) {
      Race.report(options, entrant.name(), script.name(), Map.of(), failure.getMessage() + "; see " + (engine == null ? byHand.log : engine.log()));
      return false;
    }
  }

  private Map<Figure, Double> run(ScriptEngine engine, Script script) throws Exception {
    String output = Run.newName();
    Path folder = Files.createDirectories(Race.GRID.resolve("race").resolve(output));
    try {
      Path file = script.write(folder, broker.address, script.provide(broker, options.shape()), output);
      broker.create(output);
      if (script.has("DATABASE")) Database.prepare();
      double databaseCpuBefore = script.has("DATABASE") ? Database.cpuSeconds() : 0;
      Map<Figure, Double> figures = measure(engine, script, file, output);
      if (script.has("DATABASE")) figures.put(Figure.DATABASE_CPU_S, Database.cpuSeconds() - databaseCpuBefore);
      Path files = folder.resolve("output");
      if (script.has("FOLDER")) figures.put(Figure.FILES_MIB, FinalTable.files(files).stream().mapToDouble(it -> it.toFile().length()).sum() / (1 << 20));
      Digest table = FinalTable.of(script, broker, output, files);
      Digest first = tables.computeIfAbsent(script.name(), unused -> table);
      if (table.records == 0 || !table.matches(first)) throw new Race.Failure("the final table has " + table + ", and the first run's had " + first);
      return figures;
    } finally {
      Run.delete(folder);
      broker.forget(output);
    }
  }

  private Map<Figure, Double> measure(ScriptEngine engine, Script script, Path file, String output) throws Exception {
    Map<Figure, Double> figures = new EnumMap<>(Figure.class);
    double brokerCpuBefore = broker.cpuSeconds();
    long startNanos = System.nanoTime();
    boolean isSmall = options.records < SMALL_INPUT;
    engine.start(script, file, output);
    try {
      for (boolean isDone = false; !isDone; ) {
        Thread.sleep(isSmall ? FINE_SAMPLE_MILLIS : SAMPLE_MILLIS);
        isDone = engine.hasEnded() || script.outlastsItsInput() && hasCountedAllBids(output);
        boolean hasCommitted = isSmall && broker.stable(output) > 0;
        double seconds = (System.nanoTime() - startNanos) / 1e9;
        if (hasCommitted) figures.putIfAbsent(Figure.FIRST_COMMIT_S, seconds);
        figures.put(Figure.WALL_S, seconds);
        if (seconds > LONGEST_RUN_SECONDS) throw new Race.Failure("it still ran after " + LONGEST_RUN_SECONDS + " s");
      }
    } finally {
      Engine.Usage usage = engine.finish();
      figures.put(Figure.ENGINE_CPU_S, usage.cpuSeconds());
      figures.put(Figure.WHOLE_PER_CPU_S, options.records / usage.cpuSeconds());
      figures.put(Figure.PEAK_RSS_MIB, usage.peakRssMib());
    }
    figures.put(Figure.BROKER_CPU_S, broker.cpuSeconds() - brokerCpuBefore);
    return figures;
  }

  private boolean hasCountedAllBids(String output) throws Exception {
    return broker.stable(output) > 0
        && FinalTable.bidsByBidder(broker, output).values().stream().mapToLong(Long::longValue).sum() >= Nexmark.bids(options.records);
  }

  private void summarise() {
    System.out.println();
    summaries.forEach((name, summary) -> Race.summarise(options, name, summary));
    for (var other : options.entrants.stream().filter(entrant -> entrant != Options.GRETE).toList()) {
      List<Double> ratios = new ArrayList<>();
      StringBuilder each = new StringBuilder();
      summaries.forEach((name, summary) -> {
        Double own = summary.medians(Options.GRETE).get(Figure.ENGINE_CPU_S);
        Double theirs = summary.medians(other).get(Figure.ENGINE_CPU_S);
        if (own == null || theirs == null) return;
        ratios.add(other.isPeer() ? theirs / own : own / theirs);
        each.append(String.format(Locale.ROOT, " %s %.2f", name, ratios.get(ratios.size() - 1)));
      });
      var range = ratios.stream().mapToDouble(Double::doubleValue).summaryStatistics();
      System.out.printf(Locale.ROOT, "%nCPU of %s: geometric mean %.2f of %d, from %.2f to %.2f%n %s%n",
          other.isPeer() ? other.name() + " over grete" : "grete over " + other.name(),
          Math.exp(ratios.stream().mapToDouble(Math::log).average().orElse(Double.NaN)), ratios.size(), range.getMin(), range.getMax(), each);
    }
  }
}
