import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** The PostgreSQL server that psql's variables name. */
final class Database {
  static String url() {
    return "jdbc:postgresql://%s:%s/%s".formatted(System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"));
  }

  static String login() {
    return "'username' = '%s', 'password' = '%s'".formatted(System.getenv("PGUSER"), System.getenv("PGPASSWORD"));
  }

  /** Makes the table anew, and leaves the server no work from earlier runs. */
  static void prepare() throws Exception {
    ask("SET client_min_messages = warning; DROP TABLE IF EXISTS sink;"
        + "CREATE TABLE sink (k text PRIMARY KEY, id bigint, who text, kind text, amount int, ts bigint); CHECKPOINT", row -> {});
  }

  static void ask(String statements, Consumer<String> eachRow) throws Exception {
    FinalTable.printed(List.of("psql", "-XAtq", "-c", statements), eachRow);
  }

  /** That of all the server's processes, present and past. */
  static double cpuSeconds() throws Exception {
    List<String> pidFile = new ArrayList<>();
    ask("SELECT pg_read_file('postmaster.pid')", pidFile::add);
    ProcessHandle server = ProcessHandle.of(Long.parseLong(pidFile.get(0))).orElseThrow();
    while (true) {
      // A session that ends meanwhile moves its time to the server's own process.
      List<ProcessHandle> children = server.children().toList();
      try {
        double sum = Engine.cpuSeconds(server.pid());
        for (ProcessHandle child : children) sum += Engine.cpuSeconds(child.pid());
        return sum;
      } catch (IOException ended) {
        if (!server.isAlive()) throw ended;
      }
    }
  }
}
