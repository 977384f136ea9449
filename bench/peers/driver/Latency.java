import java.time.Duration;
import java.util.Arrays;
import java.util.BitSet;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/** Feeds an engine at a fixed rate, and times each record from when it was due to be sent until its output is read as committed. */
final class Latency {
  private static final int WARM_SECONDS = 10;
  private static final int MEASURED_SECONDS = 10;
  /** An engine has caught up with what was fed while it started once a record takes less. */
  private static final double CAUGHT_UP_MILLIS = 3000;

  private final Broker broker;
  private final Engine engine;
  private final Feed feed;
  private final int rate;
  private final long start = System.nanoTime();
  /** The number of the first record that is measured, once that is known. */
  private volatile int first = Integer.MAX_VALUE;
  private volatile boolean isOver;
  private final Map<Figure, Double> figures = new EnumMap<>(Figure.class);

  Latency(Broker broker, Engine engine, Feed feed) {
    this.broker = broker;
    this.engine = engine;
    this.feed = feed;
    rate = feed.options().rate;
  }

  Map<Figure, Double> measure(String output) throws Exception {
    double[] millis = new double[rate * MEASURED_SECONDS];
    BitSet seen = new BitSet();
    Thread feeder = new Thread(this::feed);
    feeder.start();
    try (var consumer = broker.consumer(output, true)) {
      for (long due = IntStream.range(0, millis.length).filter(feed::isAnswered).count(); due > 0; ) {
        engine.requireAlive();
        if (engine.ageSeconds() > WARM_SECONDS + MEASURED_SECONDS + feed.options().patienceSeconds) throw new Race.Failure("it cannot keep up");
        var records = consumer.poll(Duration.ofMillis(50));
        long now = System.nanoTime();
        for (var record : records) {
          int number = feed.cause(record);
          if (number < 0) continue;
          if (seen.get(number)) throw new Race.Failure("record " + number + " came twice");
          seen.set(number);
          double took = (now - due(number)) / 1e6;
          if (first == Integer.MAX_VALUE && took < CAUGHT_UP_MILLIS) first = number + rate * WARM_SECONDS;
          if (number >= first && number - first < millis.length) {
            millis[number - first] = took;
            due--;
          }
        }
      }
    } finally {
      isOver = true;
      feeder.join();
    }
    double[] sorted = Arrays.stream(millis).filter(took -> took > 0).sorted().toArray();
    figures.put(Figure.P50_MS, sorted[sorted.length / 2]);
    figures.put(Figure.P99_MS, sorted[(int) (sorted.length * 0.99)]);
    return figures;
  }

  private void feed() {
    double engineBefore = 0;
    double brokerBefore = 0;
    try (var producer = broker.promptProducer()) {
      for (int number = 0; !isOver; number++) {
        // A record that goes out late keeps the time at which it was due, so a stall cannot hide.
        while (System.nanoTime() < due(number)) LockSupport.parkNanos(1_000_000);
        producer.send(feed.record(number));
        if (number == first) {
          engineBefore = engine.usage().cpuSeconds();
          brokerBefore = broker.cpuSeconds();
        } else if (number - first == rate * MEASURED_SECONDS - 1) {
          figures.put(Figure.ENGINE_CPU_S, engine.usage().cpuSeconds() - engineBefore);
          figures.put(Figure.BROKER_CPU_S, broker.cpuSeconds() - brokerBefore);
          figures.put(Figure.BOTH_CPU_PERCENT, (figures.get(Figure.ENGINE_CPU_S) + figures.get(Figure.BROKER_CPU_S)) * 100 / MEASURED_SECONDS);
        }
      }
    }
  }

  private long due(int number) {
    return start + number * 1_000_000_000L / rate;
  }
}
