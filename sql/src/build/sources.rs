//! Reads each table once, and of its records only what any query needs.

use std::rc::Rc;

use grete_core::batch::RawRecord;
use grete_core::{Error, Result};
use grete_operators::relation::latest;
use grete_task::codec::Raw;
use grete_task::engine::{Admission, StageTiming};
use grete_task::{Input, Record, Stage, Topic};

use super::Builder;
use super::flow::{Flow, Outlet, Packing, Route};
use super::shown::Shown;
use crate::connectors::{Binding, ONE_ROW, Source};
use crate::data::calendar::MILLI;
use crate::data::{Value, row};
use crate::expr::{Env, Expr};
use crate::formats::{Rows, Sign};
use crate::need::Need;
use crate::plan::Plan;
use crate::problem::Checked;

type Bytes = Option<Raw>;

/// A table that a stage reads.
pub struct Reading {
    pub id: String,
    source: Rc<Source>,
    stage: Stage,
    outlet: Outlet,
    need: Need,
    /// Whether each task reads all of it first.
    is_looked_up: bool,
}

struct Decoder {
    source: Rc<Source>,
    needs: [Need; 3],
    /// The event time, if it is needed.
    time: Option<Expr>,
}

impl Decoder {
    #[inline(always)]
    fn rows<'a, 'r: 'a>(&'a self, record: &Record<'r, Bytes, Bytes>, env: Env<'a>) -> Result<Rows<'a>> {
        let raw = RawRecord {
            offset: 0,
            timestamp: record.timestamp,
            key: record.key,
            value: record.value,
            headers: record.headers,
        };
        let unreadable = |error: Error| error.private().context(format!("table {}", self.source.id));
        let mut rows = self.source.connection.layout.read(&raw, &self.needs, env.arena).map_err(unreadable)?;
        for (values, _) in rows.iter_mut().filter(|_| self.source.time.is_some()) {
            let row = row::blank(values.len() + 1, env.arena);
            row[..values.len()].copy_from_slice(values);
            if let Some(time) = &self.time {
                time.eval_into(values, env, &mut row[values.len()])?;
            }
            *values = row;
        }
        Ok(rows)
    }
}

/// The newest time in a record's rows. A record without rows moves nothing.
#[inline(always)]
fn event_time(rows: &Rows<'_>) -> Result<i64> {
    let mut newest = None;
    for (row, sign) in rows {
        match &row[row.len() - 1] {
            Value::Null if sign.weight > 0 => {
                let remedy = "give it a default with COALESCE, in a computed column";
                return Err(Admission::no_time(Error::permanent("it is null").remedy(remedy)));
            }
            Value::Null => {}
            time => newest = newest.max(Some(time.int().div_euclid(MILLI))),
        }
    }
    Ok(newest.unwrap_or(0))
}

impl Reading {
    fn declare(self, is_timed: bool) {
        let Self { id, source, stage, outlet, need, is_looked_up } = self;
        let width = source.columns.len();
        let is_timed = is_timed && source.time.is_some() && !is_looked_up;
        let time = source.time.as_ref().filter(|_| is_timed || need.of(width).is_any()).map(|(time, _)| time.clone());
        let key = Vec::from_iter(
            source
                .key
                .iter()
                .filter(|_| source.connection.layout.has_tombstones)
                .map(|at| Expr::column(*at, source.columns[*at].1.clone())),
        );
        let layout = &source.connection.layout;
        let decoder =
            Rc::new(Decoder { needs: layout.needs(&need.with(&time).with(&key)), time, source: source.clone() });
        // Of a Parquet file, only the columns in the schema are read.
        let mut format = layout.describe(&source.columns);
        let mut is_used = (0..).map(|at| decoder.needs[1].of(at).is_any());
        format.value.schema.iter_mut().for_each(|schema| schema.columns.retain(|_| is_used.next() == Some(true)));
        let input = Input::new(Topic::<Bytes, Bytes>::named(id).with_format(format));
        if is_timed {
            return stage.on_timed_record(input, move |record, admission, cx| {
                outlet.with_arena(|arena| {
                    let rows = decoder.rows(&record, Env { arena, now: cx.now() })?;
                    if admission.admit(event_time(&rows)?, cx)? { outlet.emit_all(&rows, arena, cx) } else { Ok(()) }
                })
            });
        }
        stage.on_record(if is_looked_up { input.broadcast().bootstrap() } else { input }, move |record, cx| {
            outlet.with_arena(|arena| outlet.emit_all(&decoder.rows(&record, Env { arena, now: cx.now() })?, arena, cx))
        });
    }
}

impl Builder<'_> {
    pub(super) fn scan(&mut self, source: &Rc<Source>, need: &Need) -> Flow {
        match self.sources.iter_mut().find(|reading| reading.id == source.id) {
            Some(reading) => {
                reading.need.add(need);
                Flow::of(&reading.stage, &reading.outlet)
            }
            None => self.read(source, need, source.id.clone(), self.job.stage(), false),
        }
    }

    pub(super) fn read(
        &mut self,
        source: &Rc<Source>,
        need: &Need,
        id: String,
        stage: Stage,
        is_looked_up: bool,
    ) -> Flow {
        let outlet = Outlet::default();
        let flow = Flow::of(&stage, &outlet);
        self.bindings.extend(source.connection.binding.clone().map(|binding| (id.clone(), binding)));
        self.sources.push(Reading { id, source: source.clone(), stage, outlet, need: need.clone(), is_looked_up });
        flow
    }

    /// A stage is named after its first input, so what is only looked up in goes last.
    pub(super) fn declare_sources(&mut self) {
        self.sources.sort_by_key(|reading| reading.is_looked_up);
        for reading in std::mem::take(&mut self.sources) {
            let is_timed = self.timed.contains(&reading.id);
            reading.declare(is_timed);
        }
    }

    pub(super) fn values(&mut self, node: &Plan, rows: &Rc<Vec<Vec<Expr>>>) -> Flow {
        let id = self.name("values", node, ());
        if let Some((flow, _)) = self.operators.get(&id) {
            return flow.clone();
        }
        let stage = self.job.stage();
        let outlet = Outlet::default();
        let flow = Flow::of(&stage, &outlet);
        self.bindings.push((id.clone(), Binding { url: ONE_ROW.into(), ..Binding::default() }));
        self.operators.insert(id.clone(), (flow.clone(), Vec::new()));
        let rows = rows.clone();
        stage.on_record(Topic::<Bytes, Bytes>::named(id), move |_, cx| {
            rows.iter().try_for_each(|exprs| {
                outlet.with_arena(|arena| {
                    let row = exprs
                        .iter()
                        .map(|expr| expr.eval(&[], Env { arena, now: cx.now() }))
                        .collect::<Result<Vec<_>>>()?;
                    outlet.emit(&row, Sign::INSERT, arena, cx)
                })
            })
        });
        flow
    }

    pub(super) fn latest(&mut self, node: &Plan, need: &Need, key: &[usize]) -> Checked<Flow> {
        let width = node.fields.len();
        let packing = Packing(need.columns(width));
        self.operator(node, &packing.0.clone(), (), |builder, operator| {
            let outlet = Outlet::default();
            let (next, unpacking) = (outlet.clone(), packing.clone());
            let exchange = latest::<Shown, Shown>(operator, move |_, rows, cx| {
                let is_update = rows.iter().all(Option::is_some);
                let mut changes =
                    rows.into_iter().zip([-1, 1]).filter_map(|(row, weight)| Some((row?, Sign { weight, is_update })));
                next.with_arena(|arena| {
                    changes.try_for_each(|(row, sign)| next.emit(unpacking.row(row, width, arena)?, sign, arena, cx))
                })
            });
            let key = key.iter().map(|at| node.column(*at)).collect();
            builder.send(&node.inputs[0], &exchange, Route { key, packing, ..Route::default() })?;
            Ok(Flow::of(exchange.stage(), &outlet))
        })
    }
}
