import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Feeds `copy` at a fixed rate, and times each record from when it was due to be sent until it is read as committed. */
final class Latency {
  private static final int WARM_SECONDS = 10;
  private static final int MEASURED_SECONDS = 10;

  /** The times in milliseconds, sorted. */
  static double[] measure(Broker broker, Engine engine, Options options, String input, String output) throws Exception {
    int rate = options.rate;
    int total = rate * (WARM_SECONDS + MEASURED_SECONDS);
    double[] millis = new double[total];
    long start = System.nanoTime();
    Thread feeder = new Thread(() -> {
      try (var producer = broker.promptProducer()) {
        for (int number = 0; number < total; number++) {
          // A record that goes out late keeps the time at which it was due, so a stall cannot hide.
          while (System.nanoTime() < due(start, number, rate)) LockSupport.parkNanos(1_000_000);
          byte[] value = ByteBuffer.allocate(options.valueBytes).putInt(number).array();
          producer.send(new ProducerRecord<>(input, Event.key(number % options.keys), value));
        }
      }
    });
    feeder.start();
    try (var consumer = broker.consumer(output, true)) {
      for (int seen = 0; seen < total; ) {
        engine.requireAlive();
        if (engine.ageSeconds() > WARM_SECONDS + MEASURED_SECONDS + options.patienceSeconds) throw new Race.Failure("it cannot keep up");
        var records = consumer.poll(Duration.ofMillis(50));
        long now = System.nanoTime();
        for (var record : records) {
          int number = ByteBuffer.wrap(record.value()).getInt();
          if (millis[number] != 0) throw new Race.Failure("record " + number + " came twice");
          millis[number] = (now - due(start, number, rate)) / 1e6;
          seen++;
        }
      }
    } finally {
      feeder.join();
    }
    return Arrays.stream(millis).skip((long) rate * WARM_SECONDS).sorted().toArray();
  }

  private static long due(long start, int number, int rate) {
    return start + number * 1_000_000_000L / rate;
  }
}
