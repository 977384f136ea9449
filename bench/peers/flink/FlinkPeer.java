import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The workloads as one chain of Flink operators in a local MiniCluster. Records are (key, value) pairs. */
public final class FlinkPeer {
  public static void main(String[] arguments) {
    try {
      run(Job.parse(arguments));
    } catch (Exception error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }

  private static void run(Job job) throws Exception {
    var environment = StreamExecutionEnvironment.createLocalEnvironment(1, settings(job));
    DataStream<Tuple2<byte[], byte[]>> input = read(environment, job, job.input());
    DataStream<Tuple2<byte[], byte[]>> output = switch (job.workload()) {
      case "copy" -> input;
      case "json" -> input.flatMap(new Json());
      case "count" -> Operators.keyed(input).map(new Count());
      case "words" -> Operators.words(input);
      case "hopping" -> Operators.hopping(input);
      case "session" -> Operators.session(input);
      case "table-join" -> Operators.tableJoin(input, read(environment, job, job.input() + "-right"));
      case "stream-join" -> Operators.streamJoin(input, read(environment, job, job.input() + "-right"));
      default -> Queries.of(job.workload(), input);
    };
    output.sinkTo(sink(job));
    environment.execute(job.output());
  }

  private static DataStream<Tuple2<byte[], byte[]>> read(StreamExecutionEnvironment environment, Job job, String topic) {
    boolean timed = List.of("hopping", "session", "stream-join", "q4", "q5", "q7", "q8", "q11").contains(job.workload());
    return environment.fromSource(source(job, topic), timed ? WatermarkStrategy.forMonotonousTimestamps() : WatermarkStrategy.noWatermarks(), topic);
  }

  static Configuration settings(Job job) throws IOException {
    Path checkpoints = Files.createDirectories(job.stateDir().resolve("durable"));
    Map<String, String> settings = new HashMap<>();
    for (String key : new String[] {"jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host",
        "taskmanager.bind-host", "rest.address", "rest.bind-address"}) {
      settings.put(key, "127.0.0.1");
    }
    settings.put("rest.bind-port", "0");
    settings.put("pipeline.object-reuse", "true");
    // Event time runs far ahead of the clock in a backlog, so the usual 200 ms would keep many windows open.
    settings.put("pipeline.auto-watermark-interval", "20 ms");
    settings.put("restart-strategy.type", "none");
    settings.put("execution.checkpointing.interval", Job.COMMIT_MILLIS + " ms");
    settings.put("execution.checkpointing.mode", job.exactlyOnce() ? "EXACTLY_ONCE" : "AT_LEAST_ONCE");
    settings.put("execution.checkpointing.dir", checkpoints.toUri().toString());
    settings.put("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    newestCheckpoint(checkpoints).ifPresent(path -> settings.put("execution.state-recovery.path", path.toUri().toString()));
    if (job.engine().equals("flink-rocksdb")) {
      settings.put("state.backend.type", "rocksdb");
      settings.put("execution.checkpointing.incremental", "true");
      settings.put("taskmanager.memory.managed.size", Job.MEMORY_MB / 2 + "m");
      settings.put("state.backend.rocksdb.use-bloom-filter", "true");
      settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
    }
    settings.putAll(Job.overrides());
    return Configuration.fromMap(settings);
  }

  private static Optional<Path> newestCheckpoint(Path checkpoints) throws IOException {
    try (var paths = Files.walk(checkpoints)) {
      return paths.filter(path -> path.endsWith("_metadata")).max(Comparator.comparingLong(path -> path.toFile().lastModified()));
    }
  }

  private static KafkaSource<Tuple2<byte[], byte[]>> source(Job job, String topic) {
    Properties settings = new Properties();
    settings.putAll(Job.CONSUMER);
    settings.put("register.consumer.metrics", "false");
    return KafkaSource.<Tuple2<byte[], byte[]>>builder().setBootstrapServers(job.bootstrap()).setTopics(topic)
        .setGroupId(job.output()).setStartingOffsets(OffsetsInitializer.earliest()).setDeserializer(new Pairs())
        .setProperties(settings).build();
  }

  private static KafkaSink<Tuple2<byte[], byte[]>> sink(Job job) {
    Properties settings = new Properties();
    settings.putAll(Job.PRODUCER);
    settings.put("register.producer.metrics", "false");
    // Flink's default of an hour exceeds what a stock broker allows.
    settings.put("transaction.timeout.ms", "120000");
    KafkaRecordSerializationSchema<Tuple2<byte[], byte[]>> records = KafkaRecordSerializationSchema.<Tuple2<byte[], byte[]>>builder()
        .setTopic(job.output()).setKeySerializationSchema(new Field(0)).setValueSerializationSchema(new Field(1)).build();
    return KafkaSink.<Tuple2<byte[], byte[]>>builder().setBootstrapServers(job.bootstrap()).setRecordSerializer(records)
        .setDeliveryGuarantee(job.exactlyOnce() ? DeliveryGuarantee.EXACTLY_ONCE : DeliveryGuarantee.AT_LEAST_ONCE)
        .setTransactionalIdPrefix(job.output()).setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
        .setKafkaProducerConfig(settings).build();
  }

  private static final class Pairs implements KafkaRecordDeserializationSchema<Tuple2<byte[], byte[]>> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple2<byte[], byte[]>> out) {
      out.collect(Tuple2.of(record.key(), record.value()));
    }

    @Override
    public TypeInformation<Tuple2<byte[], byte[]>> getProducedType() {
      return Operators.PAIR;
    }
  }

  private static final class Field implements SerializationSchema<Tuple2<byte[], byte[]>> {
    private final int position;

    Field(int position) {
      this.position = position;
    }

    @Override
    public byte[] serialize(Tuple2<byte[], byte[]> pair) {
      return pair.getField(position);
    }
  }

  private static final class Json implements FlatMapFunction<Tuple2<byte[], byte[]>, Tuple2<byte[], byte[]>> {
    @Override
    public void flatMap(Tuple2<byte[], byte[]> pair, Collector<Tuple2<byte[], byte[]>> out) {
      pair.f1 = Cents.convert(pair.f1);
      if (pair.f1 != null) out.collect(pair);
    }
  }

  private static final class Count extends RichMapFunction<Tuple2<byte[], byte[]>, Tuple2<byte[], byte[]>> {
    private transient ValueState<Long> count;

    @Override
    public void open(OpenContext context) {
      count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    }

    @Override
    public Tuple2<byte[], byte[]> map(Tuple2<byte[], byte[]> pair) throws IOException {
      Long before = count.value();
      long after = before == null ? 1 : before + 1;
      count.update(after);
      pair.f1 = Operators.bigEndian(after);
      return pair;
    }
  }
}
