import static java.nio.charset.StandardCharsets.US_ASCII;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Trickle BOOTSTRAP INPUT OUTPUT: creates both topics and feeds INPUT 500 records a second over 1000 keys. Whenever
 * committed output arrives, it prints the epoch milliseconds and the partition.
 */
public final class Trickle {
  private static final int PARTITIONS = 4;

  public static void main(String[] arguments) throws Exception {
    Map<String, Object> broker = Map.of("bootstrap.servers", arguments[0], "isolation.level", "read_committed");
    String input = arguments[1];
    String output = arguments[2];
    try (Admin admin = Admin.create(broker)) {
      admin.createTopics(List.of(topic(input), topic(output))).all().get();
    }

    var producer = new KafkaProducer<>(broker, new ByteArraySerializer(), new ByteArraySerializer());
    Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> {
      byte[] key = "k%09d".formatted(ThreadLocalRandom.current().nextInt(1000)).getBytes(US_ASCII);
      producer.send(new ProducerRecord<>(input, key, new byte[100]));
    }, 0, 2, TimeUnit.MILLISECONDS);

    var consumer = new KafkaConsumer<>(broker, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    consumer.assign(IntStream.range(0, PARTITIONS).mapToObj(number -> new TopicPartition(output, number)).toList());
    consumer.seekToBeginning(List.of());
    while (true) {
      for (TopicPartition partition : consumer.poll(Duration.ofSeconds(1)).partitions()) {
        System.out.println(System.currentTimeMillis() + " " + partition.partition());
      }
    }
  }

  private static NewTopic topic(String name) {
    return new NewTopic(name, PARTITIONS, (short) 1);
  }
}
