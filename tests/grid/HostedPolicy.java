import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as hosted clusters do: most settings for those named serverless, and small segments for the rest. */
public final class HostedPolicy implements CreateTopicPolicy {
  private static final Set<String> SERVERLESS =
      Set.of("cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms");
  private static final Map<String, Long> LEAST = Map.of("segment.bytes", 50L << 20, "segment.ms", 14_400_000L);

  @Override
  public void validate(RequestMetadata topic) {
    if (topic.topic().startsWith("__")) {
      return;
    }
    topic.configs().forEach((name, value) -> {
      boolean isFixed = topic.topic().contains("serverless") && !SERVERLESS.contains(name);
      if (isFixed || LEAST.containsKey(name) && Long.parseLong(value) < LEAST.get(name)) {
        throw new PolicyViolationException(name + " cannot be " + value);
      }
    });
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
