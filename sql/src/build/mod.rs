//! Declares a plan's stages. Steps without state run where their rows are, and each of the others is an operator.

mod flow;
mod groups;
mod joins;
mod ranks;
mod shown;
mod sinks;
mod sources;
mod steps;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use grete_operators::relation::Operator;
use grete_task::Job;

use crate::connectors::Binding;
use crate::expr::Expr;
use crate::fingerprint::fingerprint;
use crate::need::Need;
use crate::plan::{Node, Op, Plan};
use crate::problem::{Checked, unsupported};
use crate::script::Insert;
use flow::Flow;
pub use flow::put_order;

pub struct Builder<'a> {
    job: &'a Job,
    /// Whether all inputs end.
    is_bounded: bool,
    /// Whether what is printed goes straight to the container's own output.
    prints_in_place: bool,
    sources: Vec<sources::Reading>,
    /// The ids of those whose times some operator goes by.
    timed: BTreeSet<String>,
    built: HashMap<(*const Node, Need), (Plan, Flow)>,
    /// By name, each operator with the ids of the columns that it gives, where it does.
    operators: HashMap<String, (Flow, Vec<Option<u64>>)>,
    bindings: Vec<(String, Binding)>,
}

/// Declares the stages, and gives the place of each stream by its id.
pub fn build(
    job: &Job,
    inserts: Vec<Insert>,
    is_bounded: bool,
    prints_in_place: bool,
) -> Checked<Vec<(String, Binding)>> {
    let mut builder = Builder {
        job,
        is_bounded,
        prints_in_place,
        sources: Vec::new(),
        timed: BTreeSet::new(),
        built: HashMap::new(),
        operators: HashMap::new(),
        bindings: Vec::new(),
    };
    let written = Vec::from_iter(inserts.iter().map(|insert| (insert.sink.id.clone(), insert.at)));
    inserts.into_iter().try_for_each(|insert| builder.insert(insert))?;
    if let Some((id, at)) = written.iter().find(|(id, _)| builder.sources.iter().any(|source| source.id == *id)) {
        return Err(unsupported(*at, format!("reading and writing {id} in one script"), "use a view, or two scripts"));
    }
    builder.declare_sources();
    Ok(builder.bindings)
}

impl Builder<'_> {
    /// A step's rows, in which the columns that are not needed may be null.
    fn flow(&mut self, node: &Plan, need: &Need) -> Checked<Flow> {
        let key = (Rc::as_ptr(node), need.picked(0..node.fields.len()));
        if let Some((_, flow)) = self.built.get(&key) {
            return Ok(flow.clone());
        }
        let flow = match &node.op {
            Op::Scan(source) => self.scan(source, need),
            Op::Values(rows) => self.values(node, rows),
            Op::Calc { .. } => steps::calc(node, need, |need| self.flow(&node.inputs[0], need))?,
            Op::Union => Flow::union(node.inputs.iter().map(|part| self.flow(part, need)).collect::<Checked<_>>()?),
            Op::Unnest { list, width, is_outer } => self.unnest(node, need, list, *width, *is_outer)?,
            Op::Windows { local, windowing } => self.windows(node, need, local, windowing)?,
            Op::Latest { key } => self.latest(node, need, key)?,
            Op::Sessions { key, time, gap, zone } => self.sessions(node, need, key, time, *gap, zone)?,
            Op::Group { keys, calls, windows } => self.group(node, keys, calls, windows.as_ref())?,
            Op::Over(over) => self.over(node, need, over)?,
            Op::Rank(rank) => self.rank(node, need, rank)?,
            Op::Join(join) => self.join(node, need, join)?,
        };
        self.built.insert(key, (node.clone(), flow.clone()));
        Ok(flow)
    }

    /// The rows for an operator, with all that it stores and all that some expressions need.
    fn input<'e>(&mut self, node: &Plan, stored: &[usize], exprs: impl IntoIterator<Item = &'e Expr>) -> Checked<Flow> {
        let exprs = Vec::from_iter(exprs);
        let need =
            Need::Nothing.with(&Vec::from_iter(stored.iter().map(|at| node.column(*at)))).with(exprs.iter().copied());
        let flow = self.flow(node, &need)?;
        let unsteady = flow
            .unsteady_at
            .or((node.is_updating && exprs.iter().any(|expr| expr.is_volatile)).then_some(node.site.at));
        unsteady.map_or(Ok(flow), |at| {
            let what = "keeping rows that change together with a value such as NOW() or RAND(), which would differ when a row is taken back,";
            Err(unsupported(at, what, "compute it before the rows can change, or leave it out"))
        })
    }

    /// Has the event times of all that a step reads move the watermark.
    fn needs_time(&mut self, node: &Node) {
        let mut tables = Vec::new();
        node.tables(&mut tables);
        self.timed.extend(tables.into_iter().map(String::from));
    }

    /// An operator's name: what it does, to which tables, and a fingerprint of all that its state depends on.
    fn name(&self, title: &str, node: &Node, detail: impl std::fmt::Debug) -> String {
        let mut tables = Vec::new();
        node.tables(&mut tables);
        let name = [&[title], &tables[..]].concat().join("-");
        let print = fingerprint(format!("{title} {:x} {} {detail:?}", node.id, node.site.time_to_live.is_some()));
        format!("{}-{:08x}", &name[..name.floor_char_boundary(60)], print >> 32)
    }

    /// Declares a step's operator, unless an equal one is there. `stored` are the step's columns that it keeps.
    fn operator(
        &mut self,
        node: &Plan,
        stored: &[usize],
        detail: impl std::fmt::Debug,
        declare: impl FnOnce(&mut Self, &Operator) -> Checked<Flow>,
    ) -> Checked<Flow> {
        let ids =
            Vec::from_iter(node.fields.iter().enumerate().map(|(at, field)| stored.contains(&at).then_some(field.id)));
        let name = self.name(node.title().unwrap_or("step"), node, (Vec::from_iter(ids.iter().flatten()), detail));
        if let Some((flow, known)) = self.operators.get(&name) {
            let places = ids.iter().map(|id| id.and_then(|_| known.iter().position(|known| known == id)));
            return Ok(if *known == ids { flow.clone() } else { steps::rearrange(flow, places.collect()) });
        }
        let flow = declare(self, &Operator { time_to_live: node.site.time_to_live, ..Operator::new(self.job, &name) })?;
        self.operators.insert(name, (flow.clone(), ids));
        Ok(flow)
    }
}
