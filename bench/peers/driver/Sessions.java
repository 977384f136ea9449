import java.util.HashMap;
import java.util.Map;
import java.util.function.BiConsumer;

/** A model of session windows, for records in the order of their times. A session keeps the greatest of their values. */
final class Sessions<K> {
  static final class Session {
    long start;
    long end;
    long count;
    long greatest;
  }

  private final Map<K, Session> open = new HashMap<>();
  private final long gap;
  private final BiConsumer<K, Session> onClose;

  Sessions(long gap, BiConsumer<K, Session> onClose) {
    this.gap = gap;
    this.onClose = onClose;
  }

  void add(K key, long time, long value) {
    Session session = open.get(key);
    if (session == null || time >= session.end) {
      if (session != null) onClose.accept(key, session);
      session = new Session();
      session.start = time;
      open.put(key, session);
    }
    session.end = time + gap;
    session.count++;
    session.greatest = Math.max(session.greatest, value);
  }

  void closeAll() {
    open.forEach(onClose);
  }
}
