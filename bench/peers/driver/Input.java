import java.util.function.Consumer;

/** The records of one input topic. If there is a closer, each partition ends with it, far ahead in time, so that windows close. */
record Input(long records, Source source, Message closer) {
  static final long START = 1_700_000_000_000L;
  static final long HOUR = 3_600_000;

  record Message(byte[] key, byte[] value, long timestamp) {}

  interface Source {
    void forEach(Consumer<Message> action);
  }

  long total(Shape shape) {
    return records + (closer == null ? 0 : shape.partitions());
  }
}
