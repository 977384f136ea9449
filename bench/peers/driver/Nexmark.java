import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/** Plain models of the Nexmark queries. One pass over the events serves them all. */
final class Nexmark {
  static final List<String> QUERIES = List.of("q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11");
  private static final long WINDOW = 10_000;
  private static final long HOP = 2000;
  private static final long LONGEST_AUCTION = 1001;
  private static final long USER_GAP = 10_001;
  private static final Map<Integer, Nexmark> MODELS = new HashMap<>();

  private record Windowed(long start, long key) {}

  private final Map<String, Digest> results = new HashMap<>();
  private final Map<Long, NexmarkEvent.Person> localPersons = new HashMap<>();
  private final List<NexmarkEvent.Auction> localItems = new ArrayList<>();
  private final Map<Long, NexmarkEvent.Auction> auctions = new HashMap<>();
  private final Map<Long, List<NexmarkEvent.Bid>> earlyBids = new HashMap<>();
  private final Map<Windowed, long[]> categorySums = new HashMap<>();
  private final Sessions<Long> winners = new Sessions<>(LONGEST_AUCTION, this::win);
  private final Map<Long, Map<Long, Long>> bidsPerWindow = new HashMap<>();
  private final Map<Long, long[]> highest = new HashMap<>();
  private final Map<Windowed, String> newPersons = new HashMap<>();
  private final Set<Windowed> sellers = new HashSet<>();
  private final Sessions<Long> users = new Sessions<>(USER_GAP, (bidder, done) -> emit("q11", bidder, done.count, done.start, done.end));
  private long lastTime;

  static Workload workload(String query, Shape shape) {
    Nexmark model = MODELS.computeIfAbsent(shape.records(), Nexmark::new);
    // No query makes anything of a person who lives nowhere and sells nothing.
    byte[] nobody = "{\"Person\":{\"id\":0,\"name\":\"\",\"city\":\"\",\"state\":\"\"}}".getBytes(UTF_8);
    Input.Source source = action -> generate(shape.records(),
        json -> action.accept(new Input.Message(null, json, NexmarkEvent.parse(json, false).time())));
    Input input = new Input(shape.records(), source, new Input.Message(null, nobody, model.lastTime + Input.HOUR));
    return new Workload(query, shape.topic("nexmark"), input, null, model.results.get(query));
  }

  /** The same events as rows of the suite's table. */
  static Input rows(Shape shape) {
    Input.Source source = action -> printed(List.of("" + shape.records(), "--suite"), line -> {
      int tab = line.indexOf('\t');
      action.accept(new Input.Message(null, line.substring(tab + 1).getBytes(UTF_8), Long.parseLong(line, 0, tab, 10)));
    });
    long end = Input.START + shape.records() + Input.HOUR;
    String time = "%1$tF %1$tT".formatted(Instant.ofEpochMilli(end).atZone(ZoneOffset.UTC));
    byte[] nobody = ("{\"event_type\":0,\"person\":{\"id\":0,\"dateTime\":\"" + time + "\"}}").getBytes(UTF_8);
    return new Input(shape.records(), source, new Input.Message(null, nobody, end));
  }

  /** Of each 50 events, the last 46 are bids. */
  static long bids(long records) {
    return records / 50 * 46 + Math.max(0, records % 50 - 4);
  }

  private static void generate(int records, Consumer<byte[]> action) {
    printed(List.of("" + records), line -> action.accept(line.getBytes(UTF_8)));
  }

  private static void printed(List<String> arguments, Consumer<String> action) {
    List<String> command = new ArrayList<>(arguments);
    command.add(0, Race.PROGRAMS.resolve("nexmark-events").toString());
    try (var lines = new ProcessBuilder(command).start().inputReader(UTF_8)) {
      lines.lines().forEach(action);
    } catch (IOException error) {
      throw new UncheckedIOException("build the generator with `cargo build --release -p grete-bench`", error);
    }
  }

  private Nexmark(int records) {
    generate(records, json -> {
      NexmarkEvent event = NexmarkEvent.parse(json, true);
      lastTime = event.time();
      if (event.Person != null) add(event.Person);
      if (event.Auction != null) add(event.Auction);
      if (event.Bid != null) add(event.Bid);
    });
    finish();
  }

  private void emit(String query, Object... cells) {
    results.computeIfAbsent(query, unused -> new Digest()).add(null, NexmarkEvent.row(cells));
  }

  private static long startOf(long time) {
    return time - time % WINDOW;
  }

  private void add(NexmarkEvent.Person person) {
    if (person.isLocal()) localPersons.put(person.id, person);
    newPersons.put(new Windowed(startOf(lastTime), person.id), person.name);
  }

  private void add(NexmarkEvent.Auction auction) {
    if (auction.category == 10) localItems.add(auction);
    sellers.add(new Windowed(startOf(lastTime), auction.seller));
    auctions.put(auction.id, auction);
    List<NexmarkEvent.Bid> waiting = earlyBids.remove(auction.id);
    if (waiting != null) waiting.forEach(this::offer);
  }

  private void add(NexmarkEvent.Bid bid) {
    emit("q0", bid.auction, bid.bidder, bid.price, bid.date_time, bid.extra);
    emit("q1", bid.auction, bid.bidder, bid.price * 908 / 1000, bid.date_time, bid.extra);
    if (bid.auction % 123 == 0) emit("q2", bid.auction, bid.price);
    offer(bid);
    for (long start = lastTime - lastTime % HOP; start > lastTime - WINDOW; start -= HOP) {
      bidsPerWindow.computeIfAbsent(start, unused -> new HashMap<>()).merge(bid.auction, 1L, Long::sum);
    }
    highest.merge(startOf(lastTime), new long[] {bid.price, bid.auction, bid.bidder}, (a, b) -> Arrays.compare(a, b) > 0 ? a : b);
    users.add(bid.bidder, lastTime, 0);
  }

  private void offer(NexmarkEvent.Bid bid) {
    NexmarkEvent.Auction auction = auctions.get(bid.auction);
    if (auction == null) {
      earlyBids.computeIfAbsent(bid.auction, unused -> new ArrayList<>()).add(bid);
    } else if (auction.date_time <= bid.date_time && bid.date_time <= auction.expires) {
      winners.add(auction.id, lastTime, bid.price);
    }
  }

  private void win(Long auction, Sessions.Session bids) {
    long[] sum = categorySums.computeIfAbsent(new Windowed(startOf(bids.end - 1), auctions.get(auction).category), unused -> new long[2]);
    sum[0] += bids.greatest;
    sum[1]++;
  }

  private void finish() {
    for (var item : localItems) {
      var seller = localPersons.get(item.seller);
      if (seller != null) emit("q3", seller.name, seller.city, seller.state, item.id);
    }
    winners.closeAll();
    categorySums.forEach((category, sum) -> emit("q4", category.start, category.key, sum[0] / sum[1]));
    var hotter = Map.Entry.<Long, Long>comparingByValue().thenComparing(Map.Entry.comparingByKey(Comparator.reverseOrder()));
    bidsPerWindow.forEach((start, bids) -> {
      var hottest = Collections.max(bids.entrySet(), hotter);
      emit("q5", start, hottest.getKey(), hottest.getValue());
    });
    highest.forEach((start, bid) -> emit("q7", start, bid[0], bid[1], bid[2]));
    newPersons.forEach((person, name) -> {
      if (sellers.contains(person)) emit("q8", person.key, name, person.start);
    });
    users.closeAll();
  }
}
