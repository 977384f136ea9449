import static java.nio.charset.StandardCharsets.US_ASCII;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.SplittableRandom;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Numbered input for a workload that is fed at a rate, in which an output record tells which input has caused it. */
record Feed(String workload, String topic, Options options, SplittableRandom random) {
  static final List<String> WORKLOADS = List.of("copy", "words", "stream-join");
  private static final int COMMON_WORDS = 9;

  /** Each line ends in a word of its own. A record on the right of a join matches the one before it, on the left. */
  ProducerRecord<byte[], byte[]> record(int number) {
    byte[] value = ByteBuffer.allocate(options.valueBytes).putInt(number).array();
    if (workload.equals("copy")) return new ProducerRecord<>(topic, Event.key(number % options.keys), value);
    if (workload.equals("stream-join")) return new ProducerRecord<>(number % 2 == 0 ? topic : topic + "-right", Event.key(number / 2), value);
    StringBuilder line = new StringBuilder();
    for (int word = 0; word < COMMON_WORDS; word++) line.append(Workload.word(random, options.keys)).append(' ');
    return new ProducerRecord<>(topic, number % options.partitions, null, line.append('n').append(number).toString().getBytes(US_ASCII));
  }

  /** Whether an input has an output of its own. */
  boolean isAnswered(int number) {
    return !workload.equals("stream-join") || number % 2 == 1;
  }

  /** The input whose own output this is, or -1. */
  int cause(ConsumerRecord<byte[], byte[]> output) {
    byte[] key = output.key();
    return switch (workload) {
      case "copy" -> ByteBuffer.wrap(output.value()).getInt();
      case "words" -> key[0] == 'n' ? Integer.parseInt(new String(key, 1, key.length - 1, US_ASCII)) : -1;
      default -> ByteBuffer.wrap(output.value()).getInt(2 * Integer.BYTES + options.valueBytes);
    };
  }
}
