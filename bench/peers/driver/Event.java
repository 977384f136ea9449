import static java.nio.charset.StandardCharsets.US_ASCII;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.Consumer;

/** One of the seeded events that all workloads but Nexmark read. */
record Event(long id, int keyNumber, int userNumber, String kind, int amount) {
  static final long SEED = 0x6772657465L;
  private static final String[] KINDS = {"view", "click", "buy", "share"};

  static void forEach(long seed, long records, int keys, Consumer<Event> action) {
    SplittableRandom random = new SplittableRandom(seed);
    for (long id = 0; id < records; id++) {
      action.accept(new Event(id, random.nextInt(keys), random.nextInt(1_000_000),
          KINDS[random.nextInt(KINDS.length)], random.nextInt(10_000)));
    }
  }

  static byte[] key(int number) {
    byte[] key = new byte[Shape.USUAL_KEY_BYTES];
    key[0] = 'k';
    for (int at = 9, rest = number; at > 0; at--, rest /= 10) key[at] = (byte) ('0' + rest % 10);
    return key;
  }

  /** 10,000 events a second. Times are even and session gaps odd, because engines differ on a pause of exactly the gap. */
  static long time(long id) {
    return Input.START + id / 20 * 2;
  }

  byte[] key() {
    return key(keyNumber);
  }

  /** Padded with bytes that do not compress. */
  byte[] key(Shape shape) {
    byte[] key = new byte[shape.keyBytes()];
    if (key.length > Shape.USUAL_KEY_BYTES) new SplittableRandom(keyNumber).nextBytes(key);
    System.arraycopy(key(), 0, key, 0, Shape.USUAL_KEY_BYTES);
    return key;
  }

  /** JSON, padded to the size. If that is too small, only its end. */
  byte[] value(int bytes) {
    StringBuilder json = idAndUser().append(",\"kind\":\"").append(kind).append("\",\"amount\":").append(amount)
        .append(",\"ts\":").append(Input.START + id).append(",\"pad\":\"");
    byte[] value = json.append("x".repeat(Math.max(0, bytes - 2 - json.length()))).append("\"}").toString().getBytes(US_ASCII);
    return value.length == bytes ? value : Arrays.copyOfRange(value, value.length - 10 - bytes, value.length - 10);
  }

  byte[] centsValue() {
    return idAndUser().append(",\"cents\":").append(amount * 100L).append('}').toString().getBytes(US_ASCII);
  }

  Input.Message message(Shape shape) {
    return new Input.Message(key(shape), value(shape.valueBytes()), time(id));
  }

  private StringBuilder idAndUser() {
    return new StringBuilder(Shape.USUAL_VALUE_BYTES).append("{\"id\":").append(id).append(",\"user\":\"u").append(userNumber).append('"');
  }
}
