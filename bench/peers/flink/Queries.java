import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/**
 * The Nexmark queries. Rows in between are arrays of numbers with the key first. Flink shuffles where Grete repartitions
 * every record, and is spared the shuffle where Grete combines records first.
 */
final class Queries {
  private static final TypeInformation<long[]> NUMBERS = TypeInformation.of(long[].class);
  private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
  private static final Duration LONGEST_AUCTION = Duration.ofMillis(1001);

  static DataStream<Tuple2<byte[], byte[]>> of(String query, DataStream<Tuple2<byte[], byte[]>> input) {
    boolean withExtra = query.equals("q0") || query.equals("q1");
    DataStream<NexmarkEvent> events = input.map(pair -> NexmarkEvent.parse(pair.f1, withExtra), Types.POJO(NexmarkEvent.class));
    return switch (query) {
      case "q0" -> convert(events, 1000);
      case "q1" -> convert(events, 908);
      case "q2" -> select(events, Operators.PAIR, e -> e.Bid != null && e.Bid.auction % 123 == 0 ? row(e.Bid.auction, e.Bid.price) : null);
      case "q3" -> localItems(events);
      case "q4" -> categoryPrices(events);
      case "q5" -> hotItems(events);
      case "q7" -> highestBid(events);
      case "q8" -> newSellers(events);
      case "q11" -> userSessions(events);
      default -> throw new IllegalArgumentException("there is no workload named " + query);
    };
  }

  private static Tuple2<byte[], byte[]> row(Object... cells) {
    return Tuple2.of(null, NexmarkEvent.row(cells));
  }

  /** Maps events, and drops those that become null. */
  private static <T> DataStream<T> select(DataStream<NexmarkEvent> events, TypeInformation<T> type, MapFunction<NexmarkEvent, T> map) {
    return events.flatMap((event, out) -> {
      T result = map.map(event);
      if (result != null) out.collect(result);
    }, type);
  }

  private static KeyedStream<long[], Long> shuffled(DataStream<long[]> rows) {
    return rows.keyBy(row -> row[0], Types.LONG);
  }

  private static KeyedStream<long[], Long> inPlace(DataStream<long[]> rows) {
    return DataStreamUtils.reinterpretAsKeyedStream(rows, row -> row[0], Types.LONG);
  }

  private static long[] greater(long[] a, long[] b) {
    return Arrays.compare(a, b) > 0 ? a : b;
  }

  private static DataStream<Tuple2<byte[], byte[]>> convert(DataStream<NexmarkEvent> events, long perMille) {
    return select(events, Operators.PAIR,
        e -> e.Bid == null ? null : row(e.Bid.auction, e.Bid.bidder, e.Bid.price * perMille / 1000, e.Bid.date_time, e.Bid.extra));
  }

  private static DataStream<Tuple2<byte[], byte[]>> localItems(DataStream<NexmarkEvent> events) {
    TypeInformation<Tuple4<Long, String, String, String>> sellerType = Types.TUPLE(Types.LONG, Types.STRING, Types.STRING, Types.STRING);
    var sellers = select(events, sellerType,
        e -> e.Person != null && e.Person.isLocal() ? Tuple4.of(e.Person.id, e.Person.name, e.Person.city, e.Person.state) : null);
    var items = select(events, NUMBERS, e -> e.Auction != null && e.Auction.category == 10 ? new long[] {e.Auction.seller, e.Auction.id} : null);
    return shuffled(items).connect(sellers.keyBy(seller -> seller.f0, Types.LONG))
        .process(new Operators.Enrich<>(NUMBERS, sellerType, (item, seller) -> row(seller.f1, seller.f2, seller.f3, item[1])), Operators.PAIR);
  }

  private static DataStream<Tuple2<byte[], byte[]>> categoryPrices(DataStream<NexmarkEvent> events) {
    var auctions = select(events, NUMBERS,
        e -> e.Auction == null ? null : new long[] {e.Auction.id, e.Auction.category, e.Auction.date_time, e.Auction.expires});
    var bids = select(events, NUMBERS, e -> e.Bid == null ? null : new long[] {e.Bid.auction, e.Bid.date_time, e.Bid.price});
    DataStream<long[]> valid = Operators.within(shuffled(auctions), shuffled(bids), LONGEST_AUCTION, NUMBERS, (auction, bid, out) -> {
      if (auction[2] <= bid[1] && bid[1] <= auction[3]) out.collect(new long[] {auction[0], auction[1], bid[2]});
    });
    var winners = inPlace(valid).window(EventTimeSessionWindows.withGap(LONGEST_AUCTION)).reduce(Queries::greater)
        .map(winner -> new long[] {winner[1], winner[2], 1}, NUMBERS);
    return inPlace(winners).window(TumblingEventTimeWindows.of(TEN_SECONDS)).reduce((a, b) -> new long[] {a[0], a[1] + b[1], a[2] + b[2]},
        (category, window, sums, out) -> sums.forEach(sum -> out.collect(row(window.getStart(), category, sum[1] / sum[2]))), Operators.PAIR);
  }

  private static DataStream<Tuple2<byte[], byte[]>> hotItems(DataStream<NexmarkEvent> events) {
    Duration step = Duration.ofSeconds(2);
    DataStream<long[]> counts = inPlace(select(events, NUMBERS, e -> e.Bid == null ? null : new long[] {e.Bid.auction}))
        .window(SlidingEventTimeWindows.of(TEN_SECONDS, step)).aggregate(new Operators.Counting<>(),
            (auction, window, bids, out) -> out.collect(new long[] {window.getStart(), bids.iterator().next(), -auction}), Types.LONG, NUMBERS);
    return inPlace(counts).window(TumblingEventTimeWindows.of(step)).reduce(Queries::greater)
        .map(hottest -> row(hottest[0], -hottest[2], hottest[1]), Operators.PAIR);
  }

  private static DataStream<Tuple2<byte[], byte[]>> highestBid(DataStream<NexmarkEvent> events) {
    return inPlace(select(events, NUMBERS, e -> e.Bid == null ? null : new long[] {0, e.Bid.price, e.Bid.auction, e.Bid.bidder}))
        .window(TumblingEventTimeWindows.of(TEN_SECONDS)).reduce(Queries::greater,
            (all, window, bids, out) -> bids.forEach(bid -> out.collect(row(window.getStart(), bid[1], bid[2], bid[3]))), Operators.PAIR);
  }

  private static DataStream<Tuple2<byte[], byte[]>> newSellers(DataStream<NexmarkEvent> events) {
    TypeInformation<Tuple3<Long, String, Integer>> type = Types.TUPLE(Types.LONG, Types.STRING, Types.INT);
    var seen = select(events, type,
        e -> e.Person != null ? Tuple3.of(e.Person.id, e.Person.name, 0) : e.Auction != null ? Tuple3.of(e.Auction.seller, (String) null, 1) : null);
    return DataStreamUtils.reinterpretAsKeyedStream(seen, one -> one.f0, Types.LONG).window(TumblingEventTimeWindows.of(TEN_SECONDS))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 != null ? a.f1 : b.f1, a.f2 + b.f2), (id, window, sums, out) -> sums.forEach(sum -> {
          if (sum.f1 != null && sum.f2 > 0) out.collect(row(id, sum.f1, window.getStart()));
        }), Operators.PAIR);
  }

  private static DataStream<Tuple2<byte[], byte[]>> userSessions(DataStream<NexmarkEvent> events) {
    return shuffled(select(events, NUMBERS, e -> e.Bid == null ? null : new long[] {e.Bid.bidder}))
        .window(EventTimeSessionWindows.withGap(Duration.ofMillis(10_001))).aggregate(new Operators.Counting<>(),
            (bidder, window, bids, out) -> out.collect(row(bidder, bids.iterator().next(), window.getStart(), window.getEnd())), Types.LONG, Operators.PAIR);
  }
}
