//! Word count, MapReduce, the DAG and the graph programs.

use std::collections::BTreeMap;

use petgraph::algo::dijkstra;
use petgraph::graph::DiGraph;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Trial, here_and_on_yarn, on_processes, sorted, text, word_counts};
use crate::support::sandbox::{GRETE, Sandbox, example};
use crate::support::streams::seed;

here_and_on_yarn!(
    map_reduce_groups_anagrams,
    a_dag_brings_each_count_together_with_the_total,
    shortest_paths_agree_with_petgraph,
    page_rank_agrees_with_an_independent_library
);

/// Runs a job on the sandbox's `text` calmly and on trial, and gives its result, which must be the same.
fn run_twice(trial: Trial, sandbox: &Sandbox, program: &str, job: &str) -> Vec<String> {
    let printed = sorted(sandbox.run(&format!("run {job} --input text")).lines());
    assert_eq!(trial(sandbox, program, job), printed);
    printed
}

fn with_text(program: impl Into<std::path::PathBuf>) -> (Sandbox, Vec<(String, u64)>) {
    let sandbox = Sandbox::new(program);
    sandbox.write("text", text(10_000));
    let count = |line: &String| line.split_once('\t').map(|(word, count)| (word.into(), count.parse().unwrap()));
    let counts = word_counts(&sandbox).iter().filter_map(count).collect();
    (sandbox, counts)
}

#[test]
fn word_count_agrees_with_the_coreutils() {
    let (sandbox, _) = with_text(GRETE);
    assert_eq!(run_twice(on_processes, &sandbox, "grete", "word-count"), word_counts(&sandbox));
}

fn map_reduce_groups_anagrams(trial: Trial) {
    let (sandbox, counts) = with_text(example("map-reduce"));
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for (word, count) in counts.iter().map(|(word, count)| (word.to_lowercase(), count)).collect::<BTreeMap<_, _>>() {
        groups.entry(sorted(word.chars()).concat()).or_default().push(format!("{word}:{count}"));
    }
    groups.retain(|_, words| words.len() > 1);
    let expected = sorted(groups.iter().map(|(letters, words)| format!("{letters}\t{}", words.join(" "))));
    assert_eq!(run_twice(trial, &sandbox, "map-reduce", ""), expected);
}

fn a_dag_brings_each_count_together_with_the_total(trial: Trial) {
    let (sandbox, counts) = with_text(example("dag"));
    let drawing = "lines ×1\n├─ shuffle ─▶ by-word-shuffle ×4\n│  └─ one to one ─▶ counts ×4\n\
                   └─ shuffle ─▶ all-words-shuffle ×1\n   └─ broadcast ─▶ counts (above)\n";
    assert!(sandbox.run("plan --input text").contains(drawing));
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    let expected = sorted(counts.iter().map(|(word, count)| format!("{word}\t{}", count * 1_000_000 / total)));
    assert_eq!(run_twice(trial, &sandbox, "dag", ""), expected);
}

/// Each vertex has three edges, except for some that have none.
fn with_graph() -> (Sandbox, DiGraph<(), u64>) {
    const VERTICES: u32 = 150;
    let (sandbox, mut random) = (Sandbox::new(example("graphs")), SmallRng::seed_from_u64(seed()));
    let mut edges = Vec::new();
    for from in (0..VERTICES).filter(|from| from % 10 != 9) {
        for step in [1, random.random_range(2..20), random.random_range(20..VERTICES)] {
            edges.push((from, (from + step) % VERTICES, random.random_range(1..100)));
        }
    }
    let rows = String::from_iter(edges.iter().map(|(from, to, length)| format!("{from},{to},{length}\n")));
    sandbox.write("text", format!("from,to,length\n{rows}"));
    (sandbox, DiGraph::from_edges(edges))
}

fn shortest_paths_agree_with_petgraph(trial: Trial) {
    let (sandbox, graph) = with_graph();
    let distances = dijkstra(&graph, 0.into(), None, |edge| *edge.weight());
    let expected = sorted(distances.iter().map(|(vertex, distance)| format!("{}\t{distance}", vertex.index())));
    assert_eq!(run_twice(trial, &sandbox, "graphs", "shortest-paths"), expected);
}

fn page_rank_agrees_with_an_independent_library(trial: Trial) {
    let (sandbox, graph) = with_graph();
    let mut library = simple_pagerank::Pagerank::new();
    graph.raw_edges().iter().for_each(|edge| library.add_edge(edge.source().index(), edge.target().index()));
    library.calculate_with_convergence(1e-12);
    // It lets the rank of vertices without edges drain away, which only scales the result.
    let scores = Vec::from_iter((0..graph.node_count()).map(|vertex| library.get_score(vertex).unwrap()));
    let expected = Vec::from_iter(scores.iter().map(|score| score / scores.iter().sum::<f64>()));
    let ranks = trial(&sandbox, "graphs", "page-rank --config ranks.tolerance=1e-6");
    assert_eq!(ranks.len(), expected.len());
    for (vertex, rank) in ranks.iter().filter_map(|line| line.split_once('\t')) {
        let (rank, expected) = (rank.parse::<f64>().unwrap(), expected[vertex.parse::<usize>().unwrap()]);
        assert!((rank - expected).abs() < 1e-6, "vertex {vertex}: {rank}, not {expected}");
    }
}
