import java.nio.ByteBuffer;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;

/** A record count and a checksum of keys and values that ignores their order. */
final class Digest {
  private final CRC32 high = new CRC32();
  private final CRC32C low = new CRC32C();
  long records;
  long checksum;

  static byte[] bigEndian(long count) {
    return ByteBuffer.allocate(Long.BYTES).putLong(count).array();
  }

  void add(byte[] key, byte[] value) {
    records++;
    checksum += of(key, value);
  }

  /** Takes back a record that was added. */
  void remove(byte[] key, byte[] value) {
    records--;
    checksum -= of(key, value);
  }

  private long of(byte[] key, byte[] value) {
    return scramble(scramble(hash(key)) + hash(value));
  }

  boolean matches(Digest other) {
    return records == other.records && checksum == other.checksum;
  }

  private long hash(byte[] bytes) {
    if (bytes == null) return -1;
    high.reset();
    high.update(bytes);
    low.reset();
    low.update(bytes);
    return high.getValue() << 32 | low.getValue();
  }

  /** Not linear, so that two records which trade values change the sum. */
  private static long scramble(long bits) {
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >>> 31) * 0x9e3779b97f4a7c15L;
    return bits;
  }

  @Override
  public String toString() {
    return "%d records with checksum %016x".formatted(records, checksum);
  }
}
