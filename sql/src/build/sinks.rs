//! Writes rows, as the inserts, changes or upserts that their table takes.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;

use grete_core::{Error, Result};
use grete_operators::relation::{Coalescer, Operator, materialize, settle};
use grete_task::codec::Raw;
use grete_task::engine::Updating;
use grete_task::{Context, Stage, Topic};

use super::Builder;
use super::flow::{Consumer, Delta, Flow, Outlet, Packing, Route};
use crate::bind::catalog::table::Sink;
use crate::connectors::{Changes, PartitionCommit, Written};
use crate::data::row;
use crate::fingerprint::fingerprint;
use crate::formats::Sign;
use crate::need::Need;
use crate::plan::Plan;
use crate::problem::{Checked, problem};
use crate::script::Insert;

fn check_nulls(sink: &Sink, delta: Delta<'_>) -> Result<()> {
    match sink.not_null.iter().find(|at| delta.row[**at].is_null()) {
        Some(at) => Err(Error::permanent(format!("the column {} of {} cannot be null", sink.columns[*at].0, sink.id))
            .remedy("filter such rows out, or give it a default with COALESCE")),
        None => Ok(()),
    }
}

fn writer(sink: Rc<Sink>, stage: &Stage, prints_in_place: bool) -> Consumer {
    let topic = Topic::<Option<Raw>, Option<Raw>>::named(sink.id.clone())
        .with_format(sink.connection.layout.describe(&sink.columns));
    let output = (!prints_in_place).then(|| stage.output(topic));
    let written = RefCell::new(Written::default());
    Box::new(move |delta, cx| {
        if delta.sign.weight > 0 {
            check_nulls(&sink, delta)?;
        }
        let written = &mut *written.borrow_mut();
        let record = sink.connection.layout.write(delta.row, delta.sign, delta.arena, written)?;
        let copies = if sink.connection.changes == Changes::Upserts { 1 } else { delta.sign.weight.abs() };
        for _ in 0..copies {
            match (output, record.timestamp) {
                (None, _) => std::io::stdout().write_all(&[record.value.unwrap_or_default(), b"\n"].concat())?,
                (Some(output), -1) if record.headers.is_empty() => cx.out.send(output, record.key, record.value)?,
                (Some(output), given) => {
                    cx.out.send_parts(
                        output,
                        (&record.key, &record.value),
                        if given == -1 { cx.now() } else { given },
                        record.headers,
                    )?;
                }
            }
        }
        Ok(())
    })
}

/// Stands for the rows that a query gives a table, and for their keys. It is stored, so it must not change.
fn query_fingerprint(sink: &Sink, plan: &Plan) -> String {
    let names = Vec::from_iter(sink.columns.iter().map(|(name, _)| name));
    let format = sink.connection.layout.describe(&sink.columns);
    let text = format!("{:x} {} {names:?} {:?} {format}", plan.id, plan.describe(&plan.columns()), sink.key);
    format!("{:08x}", fingerprint(text) >> 32)
}

/// Makes rows again of what an operator has kept of them.
fn unpacker(outlet: &Outlet) -> impl Fn(&[u8], i64, &mut Context) -> Result<()> + use<> {
    let next = outlet.clone();
    move |bytes, weight, cx| {
        next.with_arena(|arena| next.emit(row::take_all(bytes, arena)?, Sign::of(weight), arena, cx))
    }
}

impl Builder<'_> {
    pub(super) fn insert(&mut self, Insert { at, sink, plan }: Insert) -> Checked<()> {
        let flow = match sink.connection.changes {
            Changes::Upserts if plan.is_updating => self.upserts(&sink, &plan)?,
            Changes::Inserts if plan.is_updating && self.is_bounded => self.settled(&sink, &plan)?,
            Changes::Inserts if plan.is_updating => {
                let remedy =
                    "write to upsert-kafka or in debezium-json, group by a window's start and end, or pass --bounded";
                return Err(problem(
                    at,
                    format!("this query changes rows that it has given, but {} only takes new ones", sink.id),
                    remedy,
                ));
            }
            Changes::Retractions if sink.connection.layout.value.format.name() != "print" => {
                self.input(&plan, &[], &plan.columns())?
            }
            _ => self.flow(&plan, &Need::All)?,
        };
        let Some(mut binding) = sink.connection.binding.clone() else { return Ok(()) };
        if let Some(commit) = &sink.connection.partition_commit {
            binding.stream.extend(self.commit_partitions(commit, &plan)?);
        }
        let revises_rows = match sink.connection.changes {
            Changes::Inserts => false,
            Changes::Retractions => plan.is_updating && binding.url != "-",
            Changes::Upserts => true,
        };
        if revises_rows {
            self.job.keep_up_to_date(&sink.id, query_fingerprint(&sink, &plan));
        }
        let prints_in_place = self.prints_in_place && binding.url == "-";
        if !prints_in_place {
            self.bindings.push((sink.id.clone(), binding));
        }
        let sink = Rc::new(sink);
        flow.consume(|stage| writer(sink.clone(), stage, prints_in_place));
        Ok(())
    }

    fn commit_partitions(&mut self, commit: &PartitionCommit, plan: &Plan) -> Checked<Vec<(&'static str, String)>> {
        if self.is_bounded {
            return Ok(commit.at_end());
        }
        let Some(at) = commit.event_time_at else { return Ok(commit.while_running(0)) };
        self.needs_time(plan);
        if let Some(source) =
            plan.sources().iter().find(|source| source.time.is_none() && !source.connection.is_bounded)
        {
            let what = format!("'partition-time' goes by event time, and {} has none", source.id);
            return Err(problem(at, what, "give that table a WATERMARK, or use 'process-time'"));
        }
        let disorder_ms = plan.steps().flat_map(|node| &node.fields).map(|field| field.role.delay()).fold(0, i64::max);
        Ok(commit.while_running(disorder_ms))
    }

    fn sink_operator(&self, title: &str, sink: &Sink, plan: &Plan) -> Operator {
        let name = self.name(title, plan, (&sink.id, &sink.key, plan.describe(&plan.columns())));
        Operator { time_to_live: plan.site.time_to_live, ..Operator::new(self.job, &name) }
    }

    fn upserts(&mut self, sink: &Sink, plan: &Plan) -> Checked<Flow> {
        let key = sink.key.iter().map(|at| plan.column(*at)).collect();
        let route = Rc::new(Route { key, packing: Packing((0..plan.fields.len()).collect()), ..Route::default() });
        let outlet = Outlet::default();
        let unpack = unpacker(&outlet);
        let emit = move |_: &[u8], row: &[u8], is_there: bool, cx: &mut Context| {
            unpack(row, if is_there { 1 } else { -1 }, cx)
        };
        if plan
            .unique
            .as_ref()
            .is_some_and(|unique| unique.is_in_one_task && unique.columns.iter().all(|at| sink.key.contains(at)))
        {
            let flow = self.flow(plan, &Need::All)?;
            let stage = &flow.parts[0].0;
            let coalescer = Rc::new(Coalescer::new(stage, emit));
            flow.consume(|_| {
                let (route, coalescer) = (route.clone(), coalescer.clone());
                Box::new(move |delta, cx| route.with_change(delta, cx, |change, cx| coalescer.apply(change, cx)))
            });
            return Ok(Flow::of(stage, &outlet));
        }
        let materializer = materialize(&self.sink_operator("upserts", sink, plan), emit);
        self.input(plan, &route.packing.0, [])?.consume(|stage| {
            let (route, send) = (route.clone(), materializer.sender(stage));
            Box::new(move |delta, cx| route.with_change(delta, cx, &send))
        });
        Ok(Flow::of(materializer.stage(), &outlet))
    }

    /// The rows that are left when the input has ended.
    fn settled(&mut self, sink: &Sink, plan: &Plan) -> Checked<Flow> {
        let outlet = Outlet::default();
        let exchange =
            settle(&Operator { time_to_live: None, ..self.sink_operator("final", sink, plan) }, unpacker(&outlet));
        self.send(plan, &exchange, Route { packing: Packing((0..plan.fields.len()).collect()), ..Route::default() })?;
        Ok(Flow::of(exchange.stage(), &outlet))
    }
}
