import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** An engine that runs one script at a time. */
interface ScriptEngine {
  void start(Script script, Path file, String name) throws Exception;

  /** Fails if the script has. */
  boolean hasEnded() throws Exception;

  /** Ends the script if it still runs, and gives what it has cost. */
  Engine.Usage finish() throws Exception;

  Path log();

  void close();

  /** A process for each script, all of whose time counts. */
  final class Grete implements ScriptEngine {
    private final Options options;
    private Engine engine;
    private Path log;
    private double cpuBefore;
    private double peakRssMib;

    Grete(Options options) {
      this.options = options;
    }

    @Override
    public void start(Script script, Path file, String name) throws IOException {
      String program = script.template().contains("CREATE FUNCTION") ? "grete-count-char" : "grete";
      List<String> command = new ArrayList<>(List.of(Race.PROGRAMS.resolve(program).toString(), "run", file.toString(), "--name=" + name,
          "--config=yarn.container.memory.mb=" + options.memoryMb));
      if (!script.outlastsItsInput()) command.add("--until-caught-up");
      log = file.getParent().resolveSibling(name + ".log");
      cpuBefore = Engine.reapedCpuSeconds();
      peakRssMib = 0;
      engine = new Engine(new ProcessBuilder(command).directory(file.getParent().toFile()).redirectErrorStream(true).redirectOutput(log.toFile()), options);
    }

    @Override
    public boolean hasEnded() {
      peakRssMib = Math.max(peakRssMib, engine.usage().peakRssMib());
      if (engine.root.isAlive()) return false;
      if (engine.root.exitValue() != 0) engine.requireAlive();
      return true;
    }

    @Override
    public Engine.Usage finish() throws IOException {
      engine.kill();
      return new Engine.Usage(Engine.reapedCpuSeconds() - cpuBefore, peakRssMib);
    }

    @Override
    public Path log() {
      return log;
    }

    @Override
    public void close() {
      if (engine != null) engine.kill();
    }
  }

  /** One JVM for all scripts. Its start, each script's planning and the start of its cluster do not count, nor does the JIT compiler. */
  final class Flink implements ScriptEngine {
    private final Path stateDir = Race.GRID.resolve("race").resolve(Run.newName());
    private final Engine engine;
    private final BufferedReader answers;
    private boolean isRunning;
    private double cpuBefore;

    Flink(Options.Entrant entrant, Options options, Broker broker) throws IOException {
      Files.createDirectories(stateDir);
      List<String> command = new ArrayList<>(entrant.commandPrefix());
      command.addAll(List.of("sql", options.guarantee, broker.address, "-", "-", stateDir.toString()));
      engine = new Engine(new ProcessBuilder(command).redirectError(log().toFile()), options);
      answers = engine.root.inputReader(UTF_8);
    }

    @Override
    public void start(Script script, Path file, String name) throws IOException {
      tell(file.toString());
      expect("started");
      isRunning = true;
      cpuBefore = cpuSeconds();
    }

    @Override
    public boolean hasEnded() throws IOException {
      engine.requireAlive();
      if (isRunning && answers.ready()) {
        isRunning = false;
        expect("ended");
      }
      return !isRunning;
    }

    @Override
    public Engine.Usage finish() throws IOException {
      var usage = new Engine.Usage(cpuSeconds() - cpuBefore, engine.usage().peakRssMib());
      if (isRunning) {
        isRunning = false;
        tell("cancel");
        answers.readLine();
      }
      return usage;
    }

    private double cpuSeconds() throws IOException {
      return Engine.cpuSeconds(engine.root.pid()) - engine.compilerCpuSeconds();
    }

    private void tell(String line) throws IOException {
      engine.root.outputWriter(UTF_8).append(line).append('\n').flush();
    }

    private void expect(String answer) throws IOException {
      if (!answer.equals(answers.readLine())) throw new Race.Failure("the script failed");
    }

    @Override
    public Path log() {
      return stateDir.resolveSibling(stateDir.getFileName() + ".log");
    }

    @Override
    public void close() {
      engine.kill();
      try {
        Run.delete(stateDir);
      } catch (IOException error) {
        System.err.println("race: could not delete " + stateDir + ": " + error);
      }
    }
  }
}
