import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Each engine's medians on one workload, and how the engines that are not peers compare with the best peer. */
final class Summary {
  private final Map<Options.Entrant, List<Map<Figure, Double>>> rounds = new LinkedHashMap<>();

  void add(Options.Entrant entrant, Map<Figure, Double> figures) {
    rounds.computeIfAbsent(entrant, unused -> new ArrayList<>()).add(figures);
  }

  Map<Figure, Double> medians(Options.Entrant entrant) {
    Map<Figure, Double> medians = new LinkedHashMap<>();
    for (Figure figure : Figure.values()) {
      var values = rounds.getOrDefault(entrant, List.of()).stream().map(round -> round.get(figure)).filter(Figure::known).sorted().toList();
      if (!values.isEmpty()) medians.put(figure, (values.get((values.size() - 1) / 2) + values.get(values.size() / 2)) / 2);
    }
    return medians;
  }

  /** How many times better than the best peer. For `whole/cpu-s` the peer is granted its steady rate, if that is higher. */
  Map<Figure, Double> lead(Options.Entrant entrant) {
    Map<Figure, Double> leads = new LinkedHashMap<>();
    medians(entrant).forEach((figure, own) -> rounds.keySet().stream().filter(Options.Entrant::isPeer).map(this::medians).forEach(peer -> {
      Double theirs = peer.get(figure);
      if (theirs == null || figure == Figure.STEADY_WINDOW_S) return;
      if (figure == Figure.WHOLE_PER_CPU_S) theirs = Math.max(theirs, peer.getOrDefault(Figure.STEADY_PER_CPU_S, 0.0));
      leads.merge(figure, figure.isRate() ? own / theirs : theirs / own, Math::min);
    }));
    return leads;
  }
}
