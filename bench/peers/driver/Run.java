import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.ProducerRecord;

/** One engine on one workload, with topics and a state directory of its own. */
final class Run {
  private static final double WARM_SHARE = 0.30;
  /** The last records wait for a linger or a commit, which says nothing about throughput. */
  private static final double TAIL_SHARE = 0.99;
  private static final long SAMPLE_MILLIS = 50;
  private static final long FINE_SAMPLE_MILLIS = 10;
  /** Long enough for an idle engine to commit, so that a restart replays nothing. */
  private static final long SETTLE_MILLIS = 5000;
  /** Long enough for records that should not exist to leave a producer's buffer. */
  private static final long LAST_WORDS_MILLIS = 300;
  /** A run this small is about start-up, which is sampled finely. */
  private static final long SMALL_OUTPUT = 100_000;
  private static final long IDLE_MILLIS = 10_000;
  private static final int PROBE_KEYS = 100;
  private static final Duration POLL = Duration.ofMillis(50);

  private record Sample(double seconds, long written, Engine.Usage usage) {}

  private final String output = newName();
  private final Path stateDir = Race.GRID.resolve("race").resolve(output);
  final Path log = stateDir.resolveSibling(output + ".log");
  private final Map<Figure, Double> figures = new EnumMap<>(Figure.class);
  private final Broker broker;
  private final Options options;
  private final Workload workload;
  private final Digest expected;
  private final String input;
  private final List<String> command;
  private volatile Engine engine;

  Run(Broker broker, Options options, List<String> commandPrefix, Workload workload) {
    this.broker = broker;
    this.options = options;
    this.workload = workload;
    expected = workload.expected();
    // Input that is appended to must not be the shared topic.
    input = options.restore || options.rate > 0 ? output + "-input" : workload.topic();
    command = new ArrayList<>(commandPrefix);
    command.addAll(List.of(workload.name(), options.guarantee, broker.address, input, output, stateDir.toString()));
  }

  static String newName() {
    return "race-%012x".formatted(ThreadLocalRandom.current().nextLong(1L << 48));
  }

  Map<Figure, Double> execute() throws Exception {
    Thread onInterrupt = new Thread(this::cleanUp);
    Runtime.getRuntime().addShutdownHook(onInterrupt);
    try {
      Files.createDirectories(stateDir);
      broker.provide(input, workload.input());
      if (workload.right() != null) broker.provide(options.rate > 0 ? input + "-right" : workload.rightTopic(), workload.right());
      broker.create(output);
      double brokerCpuBefore = broker.cpuSeconds();
      engine = new Engine(command, options, log);
      if (options.rate > 0) return new Latency(broker, engine, new Feed(workload.name(), input, options, new SplittableRandom(Event.SEED))).measure(output);
      List<Sample> samples = watch();
      figures.put(Figure.BROKER_CPU_S, broker.cpuSeconds() - brokerCpuBefore);
      summarise(samples);
      try (var consumer = broker.consumer(output, true)) {
        verify(consumer);
        if (options.restore) figures.put(Figure.RESTORE_S, restore(consumer));
      }
      return figures;
    } finally {
      cleanUp();
      Runtime.getRuntime().removeShutdownHook(onInterrupt);
    }
  }

  /** Samples until enough offsets are committed. Markers use offsets too, so a few records may still be due. */
  private List<Sample> watch() throws Exception {
    List<Sample> samples = new ArrayList<>();
    long before = 0;
    double lastProgress = 0;
    try (var tail = workload.isSparse() ? broker.consumer(output, false) : null) {
      while (true) {
        engine.requireAlive();
        long written = tail == null ? broker.written(output) : before + tail.poll(Duration.ofMillis(1)).count();
        samples.add(new Sample(engine.ageSeconds(), written, engine.usage()));
        boolean awaitsCommit = written > 0 && !figures.containsKey(Figure.FIRST_COMMIT_S);
        long stable = awaitsCommit || written >= expected.records ? broker.stable(output) : 0;
        if (stable > 0) figures.putIfAbsent(Figure.FIRST_COMMIT_S, engine.ageSeconds());
        if (stable >= expected.records && written >= expected.records) return samples;
        if (written > before) lastProgress = engine.ageSeconds();
        requirePatience(lastProgress, written, expected.records);
        boolean nearlyDone = written > before && 2 * written - before >= expected.records * TAIL_SHARE;
        Thread.sleep(nearlyDone || expected.records < SMALL_OUTPUT && tail == null ? FINE_SAMPLE_MILLIS : SAMPLE_MILLIS);
        before = written;
      }
    }
  }

  private void summarise(List<Sample> samples) {
    Sample warm = firstReaching(samples, expected.records * WARM_SHARE);
    Sample tail = firstReaching(samples, expected.records * TAIL_SHARE);
    Sample last = samples.get(samples.size() - 1);
    double steadyRecords = (double) (tail.written - warm.written) / expected.records * options.records;
    figures.put(Figure.STEADY_PER_CPU_S, steadyRecords / (tail.usage.cpuSeconds() - warm.usage.cpuSeconds()));
    figures.put(Figure.STEADY_PER_WALL_S, steadyRecords / (tail.seconds - warm.seconds));
    figures.put(Figure.STEADY_WINDOW_S, tail.seconds - warm.seconds);
    figures.put(Figure.WHOLE_PER_CPU_S, options.records / last.usage.cpuSeconds());
    figures.put(Figure.ENGINE_CPU_S, last.usage.cpuSeconds());
    figures.put(Figure.FIRST_OUTPUT_S, firstReaching(samples, 1).seconds);
    figures.put(Figure.PEAK_RSS_MIB, samples.stream().mapToDouble(sample -> sample.usage.peakRssMib()).max().orElseThrow());
  }

  private static Sample firstReaching(List<Sample> samples, double written) {
    return samples.stream().filter(sample -> sample.written >= written).findFirst().orElseThrow();
  }

  /** The engine lives until the last expected record is read; whatever it wrote beyond that is read afterwards. */
  private void verify(KafkaConsumer<byte[], byte[]> consumer) throws Exception {
    Digest actual = readAtLeast(consumer, expected.records);
    Thread.sleep(options.restore || options.idle ? SETTLE_MILLIS : LAST_WORDS_MILLIS);
    if (options.idle) {
      double before = engine.usage().cpuSeconds();
      Thread.sleep(IDLE_MILLIS);
      figures.put(Figure.IDLE_CPU_PERCENT, (engine.usage().cpuSeconds() - before) * 100_000 / IDLE_MILLIS);
    }
    engine.kill();
    long end = broker.stable(output);
    while (consumer.assignment().stream().mapToLong(consumer::position).sum() < end) read(consumer, actual);
    if (!actual.matches(expected)) throw new Race.Failure("wrong output: " + actual + ", expected " + expected);
  }

  /** Seconds from a restart without local state until one more record for each of some known keys is counted right. */
  private double restore(KafkaConsumer<byte[], byte[]> consumer) throws Exception {
    try (var entries = Files.list(stateDir)) {
      for (Path entry : entries.filter(path -> !path.endsWith("durable")).toList()) delete(entry);
    }
    Map<Integer, Event> probes = new HashMap<>();
    int[] counts = new int[options.keys];
    Workload.events(options.shape(), event -> {
      counts[event.keyNumber()]++;
      if (event.id() % (options.records / PROBE_KEYS) == 0) probes.put(event.keyNumber(), event);
    });
    Digest wanted = new Digest();
    try (var producer = broker.producer()) {
      for (Event probe : probes.values()) {
        producer.send(new ProducerRecord<>(input, probe.key(), probe.value(options.valueBytes)));
        wanted.add(probe.key(), Digest.bigEndian(counts[probe.keyNumber()] + 1));
      }
    }
    engine = new Engine(command, options, log);
    Digest actual = readAtLeast(consumer, wanted.records);
    if (!actual.matches(wanted)) throw new Race.Failure("wrong output after the restart: " + actual + ", expected " + wanted);
    return engine.ageSeconds();
  }

  private Digest readAtLeast(KafkaConsumer<byte[], byte[]> consumer, long records) {
    Digest digest = new Digest();
    double lastProgress = engine.ageSeconds();
    while (digest.records < records) {
      if (read(consumer, digest)) lastProgress = engine.ageSeconds();
      requirePatience(lastProgress, digest.records, records);
    }
    return digest;
  }

  private static boolean read(KafkaConsumer<byte[], byte[]> consumer, Digest digest) {
    var records = consumer.poll(POLL);
    records.forEach(record -> digest.add(record.key(), record.value()));
    return !records.isEmpty();
  }

  private void requirePatience(double lastProgress, long records, long wanted) {
    if (engine.ageSeconds() - lastProgress > options.patienceSeconds) {
      throw new Race.Failure("stalled for %d s at %d of %d records".formatted(options.patienceSeconds, records, wanted));
    }
  }

  private synchronized void cleanUp() {
    if (engine != null) engine.kill();
    try {
      delete(stateDir);
      broker.forget(output);
    } catch (Exception error) {
      System.err.println("race: could not clean up after " + output + ": " + error);
    }
  }

  static void delete(Path tree) throws IOException {
    if (Files.notExists(tree)) return;
    try (var paths = Files.walk(tree)) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) Files.delete(path);
    }
  }
}
