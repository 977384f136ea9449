import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** A running engine: a process and its descendants, measured through /proc. */
final class Engine {
  private static final double TICKS_PER_SECOND = 100;
  private static final int SAMPLES_PER_SEARCH = 10;
  private static final int OWN_TIMES = 11;
  private static final int REAPED_TIMES = 13;
  private final long startNanos = System.nanoTime();
  final Process root;
  private List<ProcessHandle> sampled;
  private int samples;

  Engine(List<String> command, Options options, Path log) throws IOException {
    this(new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile())), options);
  }

  Engine(ProcessBuilder builder, Options options) throws IOException {
    builder.environment().put("RACE_MEMORY_MB", "" + options.memoryMb);
    builder.environment().put("RACE_PROMPT", "" + options.prompt);
    root = builder.start();
  }

  double ageSeconds() {
    return (System.nanoTime() - startNanos) / 1e9;
  }

  void requireAlive() {
    if (!root.isAlive()) throw new Race.Failure("the engine exited with status " + root.exitValue());
  }

  record Usage(double cpuSeconds, double peakRssMib) {}

  Usage usage() {
    // Finding descendants reads all of /proc, which costs too much to do for every sample.
    if (samples++ % SAMPLES_PER_SEARCH == 0) sampled = tree();
    double cpuSeconds = 0;
    double peakRssMib = 0;
    for (ProcessHandle process : sampled) {
      try {
        cpuSeconds += cpuSeconds(process.pid());
        peakRssMib += peakRssMib(process.pid());
      } catch (IOException exited) {
        // Its CPU time now counts towards its parent.
      }
    }
    return new Usage(cpuSeconds, peakRssMib);
  }

  /** Sends SIGKILL to the whole tree. */
  void kill() {
    tree().forEach(ProcessHandle::destroyForcibly);
    root.onExit().join();
  }

  private List<ProcessHandle> tree() {
    return Stream.concat(Stream.of(root.toHandle()), root.descendants()).toList();
  }

  /** User and system time of a process and of the children it has reaped. */
  static double cpuSeconds(long pid) throws IOException {
    return seconds(Path.of("/proc/" + pid), OWN_TIMES) + seconds(Path.of("/proc/" + pid), REAPED_TIMES);
  }

  /** That of all the driver's children that have ended. */
  static double reapedCpuSeconds() throws IOException {
    return seconds(Path.of("/proc/self"), REAPED_TIMES);
  }

  /** What a JVM has spent on compiling its byte code. */
  double compilerCpuSeconds() throws IOException {
    double sum = 0;
    try (var threads = Files.list(Path.of("/proc/" + root.pid() + "/task"))) {
      for (Path thread : threads.toList()) {
        try {
          if (Files.readString(thread.resolve("comm")).contains(" CompilerThre")) sum += seconds(thread, OWN_TIMES);
        } catch (IOException exited) {
          // The compiler's threads never do.
        }
      }
    }
    return sum;
  }

  private static double seconds(Path task, int firstField) throws IOException {
    String stat = Files.readString(task.resolve("stat"));
    String[] afterName = stat.substring(stat.lastIndexOf(')') + 2).split(" ");
    return Stream.of(afterName).skip(firstField).limit(2).mapToLong(Long::parseLong).sum() / TICKS_PER_SECOND;
  }

  private static double peakRssMib(long pid) throws IOException {
    return Files.readAllLines(Path.of("/proc/" + pid + "/status")).stream().filter(line -> line.startsWith("VmHWM:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", ""))).sum() / 1024.0;
  }
}
