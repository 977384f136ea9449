//! Bulk synchronous processing of a graph, as in Pregel and Hama. A superstep is a round of a stage with feedback.
//!
//! A vertex has a timer for each superstep in which it is active or gets messages.

use std::rc::Rc;

use grete_task::codec::{self, Codec, F64, Owned, Raw};
use grete_task::{At, Clock, Context, Input, Output, Result, Stage, Store, Timers, Topic};

use crate::Stream;
use crate::frame::Frame;
use crate::keys::{Bytes, KeyBytes, Tagged, decode, pack, unpack};
use crate::list_state::ListState;
use crate::stream::{Partitioning, shuffle_of};

/// What each vertex of a graph does in a superstep.
pub trait VertexProgram: Sized + 'static {
    /// The codec of a vertex's id.
    type Id: Owned;
    /// The codec of an edge's value.
    type Edge: Owned;
    /// The codec of a vertex's value, which starts as its default.
    type Value: Owned<Value: Default>;
    /// The codec of messages.
    type Message: Owned;

    /// Joins two messages for one vertex, if they can be joined in any order. Far fewer are then sent and stored.
    const COMBINE: Option<Combine<Self::Message>> = None;

    /// Runs for every vertex in superstep 0, and later for those that have messages or have not voted to halt.
    fn compute(&self, vertex: &mut Vertex<Self>, messages: Vec<Of<Self::Message>>) -> Result<()>;
}

type Of<C> = <C as Owned>::Value;
type Combine<C> = fn(Of<C>, Of<C>) -> Of<C>;

/// A number that vertices contribute to in one superstep, and can all read in the next.
#[derive(Clone, Copy, Debug)]
pub enum Aggregator {
    /// The sum, under this name.
    Sum(&'static str),
    /// The least.
    Min(&'static str),
    /// The greatest.
    Max(&'static str),
}

impl Aggregator {
    /// Its kind, the superstep that reads it, and its name.
    fn key(self, superstep: i64) -> Vec<u8> {
        let (kind, name) = match self {
            Self::Sum(name) => (b'+', name),
            Self::Min(name) => (b'<', name),
            Self::Max(name) => (b'>', name),
        };
        [&[kind][..], &superstep.to_be_bytes(), name.as_bytes()].concat()
    }

    fn contribute(totals: Store<Raw, F64>, key: &[u8], number: f64, cx: &mut Context) -> Result<()> {
        let join = |total: f64| match key.first() {
            Some(b'<') => total.min(number),
            Some(b'>') => total.max(number),
            _ => total + number,
        };
        cx.state.replace(totals, key, |total| Ok(total.map_or(number, join))).map(drop)
    }
}

/// One task's share of the graph.
struct Shard<P: VertexProgram> {
    values: Store<Bytes<P::Id>, P::Value>,
    edges: ListState<P::Id, (P::Id, P::Edge)>,
    /// By vertex and the superstep that reads them.
    inbox: ListState<P::Id, P::Message>,
    timers: Timers<Bytes<P::Id>>,
    totals: Store<Raw, F64>,
    /// What is combined before the next commit sends it.
    outbox: Store<At<Bytes<P::Id>>, P::Message>,
    contributions: Store<Raw, F64>,
    /// Each message with the superstep that reads it.
    to_vertices: Output<Bytes<P::Id>, Tagged<P::Message>>,
}

/// A vertex during a superstep.
pub struct Vertex<'a, 'c, P: VertexProgram> {
    /// Its id.
    pub id: Of<P::Id>,
    /// Its value, which is kept from one superstep to the next, and is its result at the end.
    pub value: Of<P::Value>,
    /// The superstep, counted from 0.
    pub superstep: i64,
    /// The task's counters and config.
    pub cx: &'a mut Context<'c>,
    key: &'a [u8],
    shard: &'a Shard<P>,
    halted: bool,
}

impl<P: VertexProgram> Vertex<'_, '_, P> {
    /// The targets and values of the edges that start at it.
    pub fn edges(&mut self) -> Result<Vec<Of<(P::Id, P::Edge)>>> {
        let mut edges = Vec::new();
        self.shard.edges.visit((0, self.key), self.cx, |_, edge, _| {
            edges.push(<(P::Id, P::Edge)>::decode(unpack(edge))?);
            Ok(())
        })?;
        Ok(edges)
    }

    /// Sends a message, which the vertex gets in the next superstep. If there is no such vertex, that makes it.
    pub fn send(&mut self, to: &Of<P::Id>, message: Of<P::Message>) -> Result<()> {
        let (mut scratch, next) = (Vec::new(), self.superstep + 1);
        let to = codec::encode::<P::Id>(to, &mut scratch)?.unwrap_or_default();
        let Some(combine) = P::COMBINE else { return self.cx.out.send(self.shard.to_vertices, to, (next, message)) };
        let add = |earlier| Ok(crate::aggregate::merged(earlier, message, &combine));
        self.cx.state.replace(self.shard.outbox, (next, to), add).map(drop)
    }

    /// Contributes to an aggregator.
    pub fn aggregate(&mut self, aggregator: Aggregator, number: f64) -> Result<()> {
        Aggregator::contribute(self.shard.contributions, &aggregator.key(self.superstep + 1), number, self.cx)
    }

    /// What all vertices contributed to an aggregator in the superstep before, if any did.
    pub fn aggregated(&mut self, aggregator: Aggregator) -> Result<Option<f64>> {
        self.cx.state.get(self.shard.totals, &aggregator.key(self.superstep))
    }

    /// Makes it rest until it gets a message. When all vertices rest and no message is under way, the work is done.
    pub fn vote_to_halt(&mut self) {
        self.halted = true;
    }
}

impl<P: VertexProgram> Shard<P> {
    fn new(stage: &Stage, name: &str) -> Rc<Self> {
        let part = |part: &str| format!("{name}-{part}");
        let messages = Topic::repartition_named(part("messages"));
        let aggregates: Topic<Raw, F64> = Topic::repartition_named(part("aggregates"));
        let shard = Rc::new(Self {
            values: stage.store(name),
            edges: ListState(stage.store(&part("edges"))),
            inbox: ListState(stage.store(&part("inbox"))),
            timers: stage.timers(&part("timers"), Clock::Event),
            totals: stage.store(&part("totals")),
            outbox: stage.buffer(),
            contributions: stage.buffer(),
            to_vertices: stage.output(messages.clone()),
        });

        let (totals, to_all, this) = (shard.totals, stage.output(aggregates.clone()), shard.clone());
        stage.on_flush(move |cx| {
            cx.empty(this.contributions, |key, number, cx| cx.out.send(to_all, key, number))?;
            cx.empty(this.outbox, |(superstep, to), message, cx| {
                cx.out.send(this.to_vertices, to, (superstep, message))
            })
        });
        stage.on_record(Input::new(aggregates).broadcast().feedback(), move |part, cx| {
            Aggregator::contribute(totals, part.key, part.value, cx)
        });
        let this = shard.clone();
        stage.on_record(Input::new(messages).feedback(), move |mail, cx| this.receive(mail.key, mail.value, cx));
        shard
    }

    fn receive(&self, vertex: &[u8], (superstep, message): (i64, Of<P::Message>), cx: &mut Context) -> Result<()> {
        let (list, mut packed) = ((superstep, vertex), Vec::new());
        if let Some(combine) = P::COMBINE
            && let Some(earlier) = self.inbox.get(list, 0, cx)?
        {
            pack::<P::Message>(Some(&combine(P::Message::decode(unpack(&earlier))?, message)), &mut packed)?;
            return self.inbox.set(list, 0, &packed, cx);
        }
        pack::<P::Message>(Some(&message), &mut packed)?;
        self.inbox.push(list, &packed, cx)?;
        cx.state.set_timer(self.timers, vertex, superstep)
    }

    fn compute(&self, program: &P, key: &[u8], superstep: i64, cx: &mut Context) -> Result<()> {
        let (list, mut messages) = ((superstep, key), Vec::new());
        self.inbox
            .visit(list, cx, |_, message, _| P::Message::decode(unpack(message)).map(|one| messages.push(one)))?;
        self.inbox.remove(list, cx)?;
        let (id, value) = (decode::<P::Id>(key)?, cx.state.get(self.values, key)?.unwrap_or_default());
        let mut vertex = Vertex { id, value, superstep, cx, key, shard: self, halted: false };
        program.compute(&mut vertex, messages)?;
        let Vertex { value, halted, .. } = vertex;
        cx.state.put(self.values, key, value)?;
        if halted { Ok(()) } else { cx.state.set_timer(self.timers, key, superstep + 1) }
    }
}

impl<I: Owned, E: Owned> Stream<I, (I, E)> {
    /// Takes each record as an edge from its key, with a target and a value. When they have ended, runs a program
    /// for their vertices, superstep by superstep, and then gives each vertex's value.
    pub fn supersteps<P: VertexProgram<Id = I, Edge = E>>(&self, name: &str, program: P) -> Stream<I, P::Value> {
        // A null value says only that the vertex exists.
        let (loads, keys) =
            (Topic::<Bytes<I>, Option<Bytes<(I, E)>>>::repartition_named(shuffle_of(name)), KeyBytes::default());
        let to_graph = self.stage.output(loads.clone());
        self.consume(move |from, edge: &Of<(I, E)>, _, cx| {
            let mut packed = Vec::new();
            pack::<(I, E)>(Some(edge), &mut packed)?;
            keys.with::<I, _>(from, |from| cx.out.send(to_graph, from, Some(&packed)))?;
            keys.with::<I, _>(&edge.0, |target| cx.out.send(to_graph, target, None))
        });

        let loaded = Stream::start(self.stage.job(), loads.into(), Partitioning::ByKey);
        let (stage, shard) = (&loaded.stage, Shard::<P>::new(&loaded.stage, name));
        let (edges, timers, values) = (shard.edges, shard.timers, shard.values);
        loaded.sink(move |vertex, edge, cx| {
            edge.map(|edge| edges.push((0, vertex), edge, cx)).transpose()?;
            cx.state.set_timer(timers, vertex, 0)
        });
        stage.on_timer(timers, move |vertex, superstep, cx| shard.compute(&program, vertex, superstep, cx));

        // Timers count rounds in this stage, so operators that keep time need one of their own.
        let results: Stream<I, P::Value> = loaded.follower().placed(Partitioning::Scattered);
        let outlet = results.outlet.clone();
        stage.on_end(move |cx| {
            cx.visit(values, |vertex, value, cx| outlet.emit(&decode::<I>(vertex)?, &value, &Frame::at(cx.now()), cx))
        });
        results
    }
}
