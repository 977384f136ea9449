//! PageRank and shortest paths, in supersteps. The input is CSV with the columns `from`, `to` and `length`.
//!
//! ```sh
//! cargo run --release --example graphs -- run shortest-paths --input edges.csv --config paths.from=0
//! ```

use grete::prelude::*;
use grete::{Aggregator, Vertex, VertexProgram};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Edge {
    from: u64,
    to: u64,
    length: u64,
}

fn edges(job: &Job) -> Stream<U64, (U64, U64)> {
    job.read(Input::<Unit, Csv<Edge>>::new(Topic::new("edges")).columns("from,to,length"))
        .flat_map(|(), edge, out| out.send(edge.from, (edge.to, edge.length)))
}

struct PageRank {
    /// It stops once a superstep changes all ranks together by less than this.
    tolerance: f64,
}

const DAMPING: f64 = 0.85;
const VERTICES: Aggregator = Aggregator::Sum("vertices");
const CHANGE: Aggregator = Aggregator::Sum("change");
/// The rank of vertices without edges, which goes to everyone.
const STRANDED: Aggregator = Aggregator::Sum("stranded");

impl VertexProgram for PageRank {
    type Id = U64;
    type Edge = U64;
    type Value = F64;
    type Message = F64;

    const COMBINE: Option<fn(f64, f64) -> f64> = Some(|a, b| a + b);

    fn compute(&self, vertex: &mut Vertex<Self>, shares: Vec<f64>) -> Result<()> {
        if vertex.aggregated(CHANGE)?.is_some_and(|change| change < self.tolerance) {
            vertex.vote_to_halt();
            return Ok(());
        }
        vertex.aggregate(VERTICES, 1.0)?;
        let Some(vertices) = vertex.aggregated(VERTICES)? else { return Ok(()) };
        let stranded = vertex.aggregated(STRANDED)?.unwrap_or(0.0);
        let rank = match vertex.superstep {
            1 => 1.0 / vertices,
            _ => (1.0 - DAMPING) / vertices + DAMPING * (shares.iter().sum::<f64>() + stranded / vertices),
        };
        vertex.aggregate(CHANGE, (rank - vertex.value).abs())?;
        vertex.value = rank;

        let edges = vertex.edges()?;
        if edges.is_empty() {
            return vertex.aggregate(STRANDED, rank);
        }
        edges.iter().try_for_each(|(to, _)| vertex.send(to, rank / edges.len() as f64))
    }
}

fn page_rank(job: &Job) {
    let program = PageRank { tolerance: job.setting("ranks.tolerance", 1e-9) };
    edges(job)
        .supersteps("ranks", program)
        .flat_map::<Text<u64>, Utf8>(|id, rank, out| out.send(*id, &format!("{rank:.8}")))
        .write(Topic::new("results"));
}

struct ShortestPaths {
    from: u64,
}

impl VertexProgram for ShortestPaths {
    type Id = U64;
    type Edge = U64;
    type Value = Json<Option<u64>>;
    type Message = U64;

    const COMBINE: Option<fn(u64, u64) -> u64> = Some(u64::min);

    fn compute(&self, vertex: &mut Vertex<Self>, distances: Vec<u64>) -> Result<()> {
        vertex.vote_to_halt();
        let best = distances.into_iter().chain((vertex.id == self.from).then_some(0)).min();
        let Some(best) = best.filter(|best| vertex.value.is_none_or(|known| *best < known)) else { return Ok(()) };
        vertex.value = Some(best);
        vertex.edges()?.iter().try_for_each(|(to, length)| vertex.send(to, best + length))
    }
}

/// Vertices that cannot be reached are left out.
fn shortest_paths(job: &Job) {
    edges(job)
        .supersteps("paths", ShortestPaths { from: job.setting("paths.from", 0) })
        .flat_map::<Text<u64>, Text<u64>>(|id, distance, out| {
            distance.map_or(Ok(()), |distance| out.send(*id, distance))
        })
        .write(Topic::new("results"));
}

fn main() -> std::process::ExitCode {
    grete::App::new().job("page-rank", page_rank).job("shortest-paths", shortest_paths).main()
}
