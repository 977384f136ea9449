import static java.nio.charset.StandardCharsets.US_ASCII;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Consumer;

/** A workload's inputs, of which the second may be null, and what a correct engine makes of them, by a plain model. */
record Workload(String name, String topic, Input input, Input right, Digest expected) {
  static final List<String> MAIN = List.of("copy", "json", "count");
  static final List<String> OPERATORS = List.of("words", "hopping", "session", "table-join", "stream-join");
  private static final int WORDS_PER_LINE = 10;
  private static final long HOP_SIZE = 60_000;
  private static final long HOP_STEP = 12_000;
  private static final long SESSION_GAP = 5001;
  private static final long JOIN_WITHIN = 5000;

  static Workload of(String name, Shape shape) {
    if (Nexmark.QUERIES.contains(name)) return Nexmark.workload(name, shape);
    Digest expected = new Digest();
    Input events = input(shape);
    Input closed = new Input(events.records(), events.source(),
        new Input.Message("closer".getBytes(US_ASCII), new byte[0], Event.time(shape.records()) + Input.HOUR));
    switch (name) {
      case "copy" -> events(shape, event -> expected.add(event.key(), event.value(shape.valueBytes())));
      case "json" -> events(shape, event -> {
        if (event.amount() % 2 == 0) expected.add(event.key(), event.centsValue());
      });
      case "count" -> {
        int[] counts = new int[shape.keys()];
        events(shape, event -> expected.add(event.key(shape), Digest.bigEndian(++counts[event.keyNumber()])));
      }
      case "words" -> {
        return words(shape);
      }
      case "hopping", "session" -> {
        return new Workload(name, shape.topic("closed"), closed, null, name.equals("hopping") ? hopping(shape) : sessions(shape));
      }
      case "table-join" -> {
        return tableJoin(shape, events);
      }
      default -> {
        return streamJoin(shape, events);
      }
    }
    return new Workload(name, shape.topic("events"), events, null, expected);
  }

  static Input input(Shape shape) {
    return new Input(shape.records(), action -> events(shape, event -> action.accept(event.message(shape))), null);
  }

  static void events(Shape shape, Consumer<Event> action) {
    Event.forEach(Event.SEED, shape.records(), shape.keys(), action);
  }

  String rightTopic() {
    return topic + "-right";
  }

  /** Whether the output is so small that transaction markers would distort a count of its offsets. */
  boolean isSparse() {
    return expected.records < input.records() / 5;
  }

  /** As in real text, a word's frequency falls with its rank. */
  static String word(SplittableRandom random, int words) {
    return "w" + (int) Math.pow(words, random.nextDouble());
  }

  private static Workload words(Shape shape) {
    Input.Source lines = action -> {
      SplittableRandom random = new SplittableRandom(Event.SEED);
      for (long id = 0; id < shape.records(); id++) {
        StringBuilder line = new StringBuilder();
        for (int word = 0; word < WORDS_PER_LINE; word++) line.append(' ').append(word(random, shape.keys()));
        action.accept(new Input.Message(null, line.substring(1).getBytes(US_ASCII), Event.time(id)));
      }
    };
    Digest expected = new Digest();
    Map<String, Long> counts = new HashMap<>();
    lines.forEach(line -> {
      for (String word : new String(line.value(), US_ASCII).split(" ")) {
        expected.add(word.getBytes(US_ASCII), Digest.bigEndian(counts.merge(word, 1L, Long::sum)));
      }
    });
    return new Workload("words", shape.topic("lines"), new Input(shape.records(), lines, null), null, expected);
  }

  private static void addWindow(Digest digest, long start, long end, int key, long count) {
    if (count > 0) digest.add(ByteBuffer.allocate(26).putLong(start).putLong(end).put(Event.key(key)).array(), Digest.bigEndian(count));
  }

  private static Digest hopping(Shape shape) {
    Map<Long, int[]> windows = new HashMap<>();
    events(shape, event -> {
      long time = Event.time(event.id());
      for (long start = time - time % HOP_STEP; start > time - HOP_SIZE; start -= HOP_STEP) {
        windows.computeIfAbsent(start, unused -> new int[shape.keys()])[event.keyNumber()]++;
      }
    });
    Digest expected = new Digest();
    windows.forEach((start, counts) -> {
      for (int key = 0; key < counts.length; key++) addWindow(expected, start, start + HOP_SIZE, key, counts[key]);
    });
    return expected;
  }

  private static Digest sessions(Shape shape) {
    Digest expected = new Digest();
    Sessions<Integer> sessions = new Sessions<>(SESSION_GAP, (key, done) -> addWindow(expected, done.start, done.end, key, done.count));
    events(shape, event -> sessions.add(event.keyNumber(), Event.time(event.id()), 0));
    sessions.closeAll();
    return expected;
  }

  /** Two values, each after its length. */
  private static byte[] pair(byte[] left, byte[] right) {
    return ByteBuffer.allocate(8 + left.length + right.length).putInt(left.length).put(left).putInt(right.length).put(right).array();
  }

  private static Workload tableJoin(Shape shape, Input events) {
    List<byte[]> rows = new ArrayList<>();
    Event.forEach(Event.SEED + 1, shape.keys(), shape.keys(), event -> rows.add(event.centsValue()));
    Input.Source table = action -> {
      for (int key = 0; key < shape.keys(); key++) action.accept(new Input.Message(Event.key(key), rows.get(key), Input.START - 1));
    };
    Digest expected = new Digest();
    events(shape, event -> expected.add(event.key(), pair(event.value(shape.valueBytes()), rows.get(event.keyNumber()))));
    return new Workload("table-join", shape.topic("events"), events, new Input(shape.keys(), table, null), expected);
  }

  /** Events with even ids are the left side, and the others the right. */
  private static Workload streamJoin(Shape shape, Input events) {
    List<Input> sides = new ArrayList<>();
    for (int side : new int[] {0, 1}) {
      sides.add(new Input((events.records() + 1 - side) / 2, action -> events(shape, event -> {
        if (event.id() % 2 == side) action.accept(event.message(shape));
      }), null));
    }
    Digest expected = new Digest();
    Map<Integer, ArrayDeque<Event>> recent = new HashMap<>();
    events(shape, event -> {
      var earlier = recent.computeIfAbsent(event.keyNumber(), unused -> new ArrayDeque<>());
      earlier.removeIf(other -> Event.time(other.id()) < Event.time(event.id()) - JOIN_WITHIN);
      for (Event other : earlier) {
        if (other.id() % 2 == event.id() % 2) continue;
        Event left = event.id() % 2 == 0 ? event : other;
        expected.add(event.key(), pair(left.value(shape.valueBytes()), (left == event ? other : event).value(shape.valueBytes())));
      }
      earlier.add(event);
    });
    return new Workload("stream-join", shape.topic("halves"), sides.get(0), sides.get(1), expected);
  }
}
