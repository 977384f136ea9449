import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Runs each engine on each workload in turn. Exits with 1 if a run failed, and with 2 if none could start. */
public final class Race {
  static final Path GRID = Path.of(System.getProperty("race.grid")).toAbsolutePath();
  static final String PEER = System.getProperty("race.peer");
  static final Path PROGRAMS = Path.of(System.getProperty("race.programs"));
  static final Path REPOSITORY = Path.of(System.getProperty("race.repository"));
  private static final int PORT = Integer.parseInt(System.getProperty("race.port"));
  private static final String ROW = "%-22s %-11s%s%n";

  /** A failure whose message is all that the user needs. */
  static final class Failure extends RuntimeException {
    Failure(String message) {
      super(message);
    }
  }

  public static void main(String[] arguments) throws Exception {
    if (List.of(arguments).contains("--help")) {
      System.out.println(Options.USAGE);
      return;
    }
    try {
      System.exit(race(new Options(List.of(arguments))) ? 0 : 1);
    } catch (Failure failure) {
      System.err.println("race: " + failure.getMessage());
    } catch (ExecutionException error) {
      System.err.println("race: is the broker on 127.0.0.1:" + PORT + " up? " + error.getCause());
    }
    System.exit(2);
  }

  private static boolean race(Options options) throws Exception {
    for (var entrant : options.entrants) {
      if (entrant.isPeer() && new ProcessBuilder(PEER, "build", entrant.name(), options.sql ? "sql" : "").inheritIO().start().waitFor() != 0) {
        throw new Failure("could not build " + entrant.name());
      }
    }
    boolean allPassed = true;
    try (Broker broker = new Broker(GRID, PORT, options.shape())) {
      broker.requireUp();
      if (!options.json) {
        System.out.printf("%,d records, %,d keys, %s%n", options.records, options.keys, options.guarantee);
        System.out.printf(ROW, "engine", "workload", join(options, "", Figure::heading));
      }
      if (options.sql) return ScriptRace.race(broker, options);
      for (String workload : options.workloads) {
        Workload work = Workload.of(workload, options.shape());
        Summary summary = new Summary();
        for (int round = 0; round < options.repeat; round++) {
          for (var entrant : options.entrants) {
            Run run = new Run(broker, options, entrant.commandPrefix(), work);
            try {
              Map<Figure, Double> figures = run.execute();
              summary.add(entrant, figures);
              report(options, entrant.name(), workload, figures, null);
            } catch (Failure failure) {
              report(options, entrant.name(), workload, Map.of(), failure.getMessage() + "; see " + run.log);
              allPassed = false;
            }
          }
        }
        if (!options.json) summarise(options, workload, summary);
      }
    }
    return allPassed;
  }

  static void summarise(Options options, String workload, Summary summary) {
    for (var entrant : options.entrants) {
      if (options.repeat > 1) report(options, "median " + entrant.name(), workload, summary.medians(entrant), null);
    }
    for (var entrant : options.entrants) {
      Map<Figure, Double> lead = entrant.isPeer() ? Map.of() : summary.lead(entrant);
      if (!lead.isEmpty()) System.out.printf(ROW, "lead of " + entrant.name(), workload, join(options, "", figure -> figure.times(lead.get(figure))));
    }
  }

  static void report(Options options, String engine, String workload, Map<Figure, Double> figures, String error) {
    if (options.json) {
      System.out.printf("{\"engine\":%s,\"workload\":%s,\"guarantee\":%s,\"records\":%d,\"keys\":%d,%s,\"error\":%s}%n",
          quote(engine), quote(workload), quote(options.guarantee), options.records, options.keys,
          join(options, ",", figure -> figure.json(figures.get(figure))), quote(error));
    } else {
      System.out.printf(ROW, engine, workload, error == null ? join(options, "", figure -> figure.cell(figures.get(figure))) : "  FAILED: " + error);
    }
  }

  private static String join(Options options, String separator, Function<Figure, String> text) {
    return (options.sql ? Figure.OF_SCRIPTS : Figure.OF_PROGRAMS).stream().map(text).collect(Collectors.joining(separator));
  }

  private static String quote(String text) {
    return text == null ? "null" : '"' + text.replace("\\", "\\\\").replace("\"", "\\\"").replaceAll("\\p{Cntrl}", " ") + '"';
  }
}
