import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.ScalarFunction;

/** The function that Nexmark's q14 calls. It works on bytes, so that Flink need not decode the text. */
public final class CountChar extends ScalarFunction {
  public long eval(@DataTypeHint("STRING") StringData text, @DataTypeHint("STRING") StringData letter) {
    if (text == null) return 0;
    byte wanted = letter.toBytes()[0];
    long count = 0;
    for (byte found : text.toBytes()) count += found == wanted ? 1 : 0;
    return count;
  }
}
