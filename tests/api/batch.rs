//! Sorted groups, edges between stages, and supersteps.

use std::collections::BTreeMap;

use grete::prelude::*;
use grete::{Aggregator, Vertex, VertexProgram};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::scenario::{assert_empty, check, sorted};

#[test]
fn groups_come_sorted_by_bytes_with_their_values_in_order() {
    const VALUES: Topic<Raw, U64> = Topic::new("values");
    const GROUPS: Topic<Raw, List<U64>> = Topic::new("groups");
    let keys = vec(vec(prop_oneof![Just(0u8), Just(1), Just(255)], 0..8), 0..3000);
    check((keys, 1..2000usize), |(keys, wanted)| {
        let mut job = TestJob::new(move |job| {
            let groups = job.read(VALUES).reduce_groups("groups", move |key, group| {
                let values =
                    std::iter::from_fn(|| group.next_value().transpose()).take(wanted).collect::<Result<_>>()?;
                group.send(*key, values)
            });
            groups.write(GROUPS);
        })
        .bounded();
        let mut expected = BTreeMap::<&[u8], Vec<u64>>::new();
        for (key, number) in keys.iter().zip(0..) {
            job.send(VALUES, key, number);
            let values = expected.entry(key).or_default();
            values.extend((values.len() < wanted).then_some(number));
        }
        job.crash_and_restart();
        job.end();
        assert_eq!(job.output(GROUPS).pairs(), Vec::from_iter(expected));
    });
}

#[test]
fn stages_have_their_own_parallelism_and_one_to_one_edges_keep_it() {
    const KEYS: Topic<U64, Unit> = Topic::new("keys");
    const PLACES: Topic<U64, (U32, U32)> = Topic::new("places");
    let mut job = TestJob::new(|job| {
        let wide = job.read(KEYS).repartition("wide").parallelism(5);
        let tagged = wide.flat_map::<U64, U32>(|_, (), out| out.send(0, out.cx.partition())).one_to_one("twin");
        let places = tagged.flat_map(|_, from, out| out.send(out.cx.partitions().into(), (*from, out.cx.partition())));
        places.write(PLACES);
    })
    .partitions(2);
    (0..100).for_each(|key| job.send(KEYS, key, ()));
    let mut places = sorted(job.output(PLACES).pairs());
    places.dedup();
    assert_eq!(places, Vec::from_iter((0..5).map(|task| (5, (task, task)))));
}

/// For three supersteps, each vertex adds up what it hears and what everyone had, and tells its neighbours.
struct Gossip;

const EVERYONE: Aggregator = Aggregator::Sum("everyone");

impl VertexProgram for Gossip {
    type Id = U64;
    type Edge = Unit;
    type Value = U64;
    type Message = U64;

    fn compute(&self, vertex: &mut Vertex<Self>, heard: Vec<u64>) -> Result<()> {
        vertex.value += vertex.id + heard.iter().sum::<u64>() + vertex.aggregated(EVERYONE)?.unwrap_or(0.0) as u64;
        if vertex.superstep == 3 {
            vertex.vote_to_halt();
            return Ok(());
        }
        vertex.aggregate(EVERYONE, vertex.value as f64)?;
        vertex.edges()?.iter().try_for_each(|(to, ())| vertex.send(to, vertex.value))
    }
}

#[test]
fn a_superstep_sees_exactly_the_messages_and_aggregates_of_the_one_before() {
    const EDGES: Topic<U64, (U64, Unit)> = Topic::new("edges");
    const VALUES: Topic<U64, U64> = Topic::new("values");
    check((1..5u32, vec((0..12u64, 0..12u64), 0..30)), |(partitions, edges)| {
        let mut job = TestJob::new(|job| job.read(EDGES).supersteps("gossip", Gossip).write(VALUES));
        job = job.partitions(partitions).bounded();
        edges.iter().for_each(|&(from, to)| job.send(EDGES, from, (to, ())));
        job.end();

        let mut values: BTreeMap<u64, u64> = edges.iter().flat_map(|&(from, to)| [(from, 0), (to, 0)]).collect();
        for _ in 0..=3 {
            let (before, everyone) = (values.clone(), values.values().sum::<u64>());
            for (id, value) in &mut values {
                *value +=
                    id + everyone + edges.iter().filter(|(_, to)| to == id).map(|(from, _)| before[from]).sum::<u64>();
            }
        }
        assert_eq!(sorted(job.output(VALUES).pairs()), sorted(values));
        assert_empty(&mut job, &["gossip-inbox", "gossip-timers"]);
    });
}
