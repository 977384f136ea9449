import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.nio.ByteBuffer;
import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The workloads with shuffles, windows and joins. */
final class Operators {
  static final TypeInformation<byte[]> BYTES = TypeInformation.of(byte[].class);
  static final TypeInformation<Tuple2<byte[], byte[]>> PAIR = Types.TUPLE(BYTES, BYTES);

  /** keyBy would add a shuffle and a second thread. Leaving it out is sound at parallelism 1 only. */
  static KeyedStream<Tuple2<byte[], byte[]>, String> keyed(DataStream<Tuple2<byte[], byte[]>> pairs) {
    return DataStreamUtils.reinterpretAsKeyedStream(pairs, pair -> new String(pair.f0, ISO_8859_1), Types.STRING);
  }

  static byte[] bigEndian(long count) {
    return ByteBuffer.allocate(Long.BYTES).putLong(count).array();
  }

  static DataStream<Tuple2<byte[], byte[]>> words(DataStream<Tuple2<byte[], byte[]>> lines) {
    DataStream<Tuple2<String, Long>> words = lines.flatMap((line, out) -> {
      for (String word : new String(line.f1, ISO_8859_1).split(" ")) out.collect(Tuple2.of(word, 1L));
    }, Types.TUPLE(Types.STRING, Types.LONG));
    return words.keyBy(word -> word.f0, Types.STRING).reduce((sum, one) -> Tuple2.of(sum.f0, sum.f1 + one.f1))
        .map(sum -> Tuple2.of(sum.f0.getBytes(ISO_8859_1), bigEndian(sum.f1)), PAIR);
  }

  static DataStream<Tuple2<byte[], byte[]>> hopping(DataStream<Tuple2<byte[], byte[]>> input) {
    return countIn(input, SlidingEventTimeWindows.of(Duration.ofSeconds(60), Duration.ofSeconds(12)));
  }

  static DataStream<Tuple2<byte[], byte[]>> session(DataStream<Tuple2<byte[], byte[]>> input) {
    return countIn(input, EventTimeSessionWindows.withGap(Duration.ofMillis(5001)));
  }

  private static DataStream<Tuple2<byte[], byte[]>> countIn(DataStream<Tuple2<byte[], byte[]>> input, WindowAssigner<Object, TimeWindow> windows) {
    return keyed(input).window(windows).aggregate(new Counting<>(), (key, window, count, out) -> {
      ByteBuffer windowed = ByteBuffer.allocate(16 + key.length()).putLong(window.getStart()).putLong(window.getEnd());
      out.collect(Tuple2.of(windowed.put(key.getBytes(ISO_8859_1)).array(), bigEndian(count.iterator().next())));
    }, Types.LONG, PAIR);
  }

  static final class Counting<T> implements AggregateFunction<T, Long, Long> {
    @Override
    public Long createAccumulator() {
      return 0L;
    }

    @Override
    public Long add(T value, Long count) {
      return count + 1;
    }

    @Override
    public Long getResult(Long count) {
      return count;
    }

    @Override
    public Long merge(Long a, Long b) {
      return a + b;
    }
  }

  private static Tuple2<byte[], byte[]> joined(byte[] key, byte[] left, byte[] right) {
    return Tuple2.of(key, ByteBuffer.allocate(8 + left.length + right.length).putInt(left.length).put(left).putInt(right.length).put(right).array());
  }

  static DataStream<Tuple2<byte[], byte[]>> tableJoin(DataStream<Tuple2<byte[], byte[]>> input, DataStream<Tuple2<byte[], byte[]>> table) {
    return keyed(input).connect(keyed(table))
        .process(new Enrich<>(PAIR, PAIR, (record, row) -> joined(record.f0, record.f1, row.f1)), PAIR);
  }

  interface Joiner<L, R> extends java.io.Serializable {
    Tuple2<byte[], byte[]> join(L record, R row);
  }

  /** Gives each record its key's row. Records that come before the row wait for it. */
  static final class Enrich<K, L, R> extends KeyedCoProcessFunction<K, L, R, Tuple2<byte[], byte[]>> {
    private final TypeInformation<L> recordType;
    private final TypeInformation<R> rowType;
    private final Joiner<L, R> joiner;
    private transient ValueState<R> row;
    private transient ListState<L> waiting;

    Enrich(TypeInformation<L> recordType, TypeInformation<R> rowType, Joiner<L, R> joiner) {
      this.recordType = recordType;
      this.rowType = rowType;
      this.joiner = joiner;
    }

    @Override
    public void open(OpenContext context) {
      row = getRuntimeContext().getState(new ValueStateDescriptor<>("row", rowType));
      waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", recordType));
    }

    @Override
    public void processElement1(L record, Context context, Collector<Tuple2<byte[], byte[]>> out) throws Exception {
      R known = row.value();
      if (known == null) waiting.add(record);
      else out.collect(joiner.join(record, known));
    }

    @Override
    public void processElement2(R newRow, Context context, Collector<Tuple2<byte[], byte[]>> out) throws Exception {
      row.update(newRow);
      Iterable<L> records = waiting.get();
      if (records != null) records.forEach(record -> out.collect(joiner.join(record, newRow)));
      waiting.clear();
    }
  }

  static DataStream<Tuple2<byte[], byte[]>> streamJoin(DataStream<Tuple2<byte[], byte[]>> lefts, DataStream<Tuple2<byte[], byte[]>> rights) {
    return within(keyed(lefts), keyed(rights), Duration.ofSeconds(5), PAIR, (left, right, out) -> out.collect(joined(left.f0, left.f1, right.f1)));
  }

  interface Pairing<L, R, T> extends java.io.Serializable {
    void pair(L left, R right, Collector<T> out);
  }

  static <K, L, R, T> DataStream<T> within(KeyedStream<L, K> lefts, KeyedStream<R, K> rights, Duration span, TypeInformation<T> type, Pairing<L, R, T> pairing) {
    return lefts.intervalJoin(rights).between(span.negated(), span).process(new ProcessJoinFunction<L, R, T>() {
      @Override
      public void processElement(L left, R right, Context context, Collector<T> out) {
        pairing.pair(left, right, out);
      }
    }, type);
  }
}
