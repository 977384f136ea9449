import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs scripts in turn, in one JVM, so that it is warm. Each line of its input is a script's path, or `cancel`.
 * It prints `started` once a script is planned and its cluster is up, and then `ended` or `failed`.
 */
public final class FlinkSqlPeer {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = FlinkPeer.settings(Job.parse(arguments));
    settings.setString("parallelism.default", "1");
    var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    JobClient job = null;
    for (String command; (command = commands.readLine()) != null; ) {
      try {
        if (command.equals("cancel")) {
          job.cancel();
          continue;
        }
        // No script pays for the garbage of the one before it.
        System.gc();
        job = submit(Files.readString(Path.of(command)), new Configuration(settings));
        System.out.println("started");
        job.getJobExecutionResult().whenComplete((result, error) -> report(error));
      } catch (Exception error) {
        report(error);
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private static JobClient submit(String script, Configuration settings) {
    TableEnvironment flink = TableEnvironment.create(settings);
    TableResult result = null;
    for (String statement : script.replace("-- flink:", "").split(";\n")) {
      String[] quoted = statement.split("'");
      if (statement.strip().startsWith("SET ")) flink.getConfig().set(quoted[1], quoted[3]);
      else if (!statement.isBlank()) result = flink.executeSql(statement);
    }
    return result.getJobClient().orElseThrow();
  }

  private static void report(Throwable error) {
    if (error != null) error.printStackTrace();
    System.out.println(error == null ? "ended" : "failed");
  }
}
