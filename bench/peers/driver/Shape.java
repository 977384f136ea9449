/** What the input is like. The same shape always gives the same records. */
record Shape(int records, int keys, int keyBytes, int partitions, int valueBytes, String compression, boolean singles) {
  static final int USUAL_KEY_BYTES = 10;
  static final int USUAL_VALUE_BYTES = 100;

  /** Input topics outlive a race, so a change to their records needs a new version here. */
  String topic(String kind) {
    return "input-v3-%s-%d-%d-%d-%d-%s%s".formatted(kind, records, keys, partitions, valueBytes, compression, singles ? "-singles" : "")
        + (keyBytes == USUAL_KEY_BYTES ? "" : "-keys" + keyBytes);
  }
}
