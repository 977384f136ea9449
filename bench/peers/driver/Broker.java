import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/** The local Kafka broker, as the driver uses it. */
final class Broker implements AutoCloseable {
  final String address;
  private final Path pidFile;
  private final Admin admin;
  private final Shape shape;

  Broker(Path grid, int port, Shape shape) {
    this.shape = shape;
    address = "127.0.0.1:" + port;
    pidFile = grid.resolve("kafka-" + port).resolve("pid");
    admin = Admin.create(Map.of("bootstrap.servers", address, "request.timeout.ms", 15_000, "default.api.timeout.ms", 15_000));
  }

  void requireUp() throws Exception {
    admin.describeCluster().nodes().get();
  }

  /** NaN when the broker's process is unknown. */
  double cpuSeconds() {
    try {
      return Engine.cpuSeconds(Long.parseLong(Files.readString(pidFile).trim()));
    } catch (IOException unknown) {
      return Double.NaN;
    }
  }

  /** Fills the topic with the input, unless it is already complete. */
  void provide(String topic, Input input) throws Exception {
    if (admin.listTopics().names().get().contains(topic)) {
      if (written(topic) == input.total(shape)) return;
      admin.deleteTopics(List.of(topic)).all().get();
    }
    System.err.println("generating " + topic);
    create(topic);
    try (var producer = producer()) {
      long[] sent = {0};
      input.source().forEach(message -> {
        Integer partition = message.key() == null ? (Integer) (int) (sent[0]++ % shape.partitions()) : null;
        producer.send(new ProducerRecord<>(topic, partition, message.timestamp(), message.key(), message.value()));
      });
      Input.Message closer = input.closer();
      for (int partition = 0; closer != null && partition < shape.partitions(); partition++) {
        producer.send(new ProducerRecord<>(topic, partition, closer.timestamp(), keyIn(partition, closer.key()), closer.value()));
      }
    }
    if (written(topic) != input.total(shape)) throw new Race.Failure("could not write all of " + topic);
  }

  /** A key that starts like this one, and that Java's producer would put in the partition. */
  private byte[] keyIn(int partition, byte[] start) {
    if (start == null) return null;
    for (int number = 0; ; number++) {
      byte[] key = (new String(start, US_ASCII) + number).getBytes(US_ASCII);
      if (Utils.toPositive(Utils.murmur2(key)) % shape.partitions() == partition) return key;
    }
  }

  void create(String topic) throws Exception {
    NewTopic request = new NewTopic(topic, shape.partitions(), (short) 1).configs(Map.of("retention.ms", "-1"));
    admin.createTopics(List.of(request)).all().get();
    // The broker learns of the new partitions a little after the controller has answered.
    for (int attempt = 0; ; attempt++) {
      try {
        written(topic);
        return;
      } catch (ExecutionException error) {
        if (attempt == 100 || !(error.getCause() instanceof RetriableException)) throw error;
        Thread.sleep(100);
      }
    }
  }

  /** Deletes every topic whose name contains the text, and every such group that has no members left. */
  void forget(String text) throws Exception {
    admin.deleteTopics(admin.listTopics().names().get().stream().filter(name -> name.contains(text)).toList()).all().get();
    var groups = admin.listGroups().all().get().stream().map(GroupListing::groupId).filter(name -> name.contains(text));
    admin.deleteConsumerGroups(groups.toList()).all().toCompletionStage().exceptionally(stillInUse -> null)
        .toCompletableFuture().get(20, TimeUnit.SECONDS);
  }

  /** The sum of the end offsets. It includes transaction markers and uncommitted records. */
  long written(String topic) throws Exception {
    return endOffsets(topic, IsolationLevel.READ_UNCOMMITTED);
  }

  /** The sum of the offsets below which no transaction is open. */
  long stable(String topic) throws Exception {
    return endOffsets(topic, IsolationLevel.READ_COMMITTED);
  }

  private long endOffsets(String topic, IsolationLevel level) throws Exception {
    var latest = partitions(topic).stream().collect(Collectors.toMap(partition -> partition, partition -> OffsetSpec.latest()));
    return admin.listOffsets(latest, new ListOffsetsOptions(level)).all().get().values().stream().mapToLong(end -> end.offset()).sum();
  }

  KafkaProducer<byte[], byte[]> producer() {
    return producer(Map.of("batch.size", shape.singles() ? 0 : 256 << 10, "linger.ms", 1000, "compression.type", shape.compression(),
        "buffer.memory", 128 << 20));
  }

  KafkaProducer<byte[], byte[]> promptProducer() {
    return producer(Map.of("batch.size", 256 << 10, "linger.ms", 2));
  }

  private KafkaProducer<byte[], byte[]> producer(Map<String, Object> tuning) {
    Map<String, Object> settings = new HashMap<>(tuning);
    settings.put("bootstrap.servers", address);
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  /** Reads the topic's records from the start. */
  KafkaConsumer<byte[], byte[]> consumer(String topic, boolean committed) {
    var consumer = new KafkaConsumer<>(Map.of("bootstrap.servers", address, "isolation.level", committed ? "read_committed" : "read_uncommitted",
        "auto.offset.reset", "earliest", "max.poll.records", 20_000, "max.partition.fetch.bytes", 4 << 20,
        "receive.buffer.bytes", -1, "fetch.max.wait.ms", 50), new ByteArrayDeserializer(), new ByteArrayDeserializer());
    consumer.assign(partitions(topic));
    return consumer;
  }

  private List<TopicPartition> partitions(String topic) {
    return IntStream.range(0, shape.partitions()).mapToObj(number -> new TopicPartition(topic, number)).toList();
  }

  @Override
  public void close() {
    admin.close(Duration.ZERO);
  }
}
