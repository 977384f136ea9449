//! Lookup joins that ask a database for each key. Rows keep their order.
//!
//! The database narrows the rows down, and the condition is checked here, so that it means what it does in any join. Only
//! text is left for the database to compare, because there it may be a `char(n)`, a `uuid` or the like.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use bumpalo::Bump;
use grete_connector::lookup::{self, Finder, Found};
use grete_core::batch::RawRecord;
use grete_core::{Config, Error, Result};
use grete_operators::relation::{JoinKind, Side};
use grete_task::Context;

use super::cache::{Answer, Cache};
use crate::build::Builder;
use crate::build::flow::{Delta, Flow, Outlet, Packing};
use crate::connectors::{Caching, Source};
use crate::data::spelling::{Spelt, Style};
use crate::data::{Type, row};
use crate::expr::{Env, Expr, holds};
use crate::need::Need;
use crate::plan::join::{Join, JoinKey};
use crate::plan::{Op, Plan};
use crate::problem::{Checked, problem, unsupported};

/// What a join's right side makes of a table's stored rows.
struct View {
    source: Rc<Source>,
    filter: Vec<Expr>,
    columns: Vec<Expr>,
}

impl View {
    fn of(node: &Plan) -> Self {
        match &node.op {
            Op::Scan(source) => {
                let stored = source.columns.iter().enumerate().map(|(at, (_, of))| Expr::column(at, of.clone()));
                let columns = stored.chain(source.time.iter().map(|(time, _)| time.clone())).collect();
                Self { source: source.clone(), filter: Vec::new(), columns }
            }
            Op::Calc { filter, columns, .. } => {
                let inner = Self::of(&node.inputs[0]);
                let filter = inner.filter.iter().cloned().chain(filter.iter().map(|it| inner.over_stored(it)));
                let columns = columns.iter().map(|it| inner.over_stored(it));
                Self { source: inner.source.clone(), filter: filter.collect(), columns: columns.collect() }
            }
            _ => unreachable!("a lookup is in a table that is only filtered and projected"),
        }
    }

    fn over_stored(&self, expr: &Expr) -> Expr {
        expr.rewrite(&mut |part| Some(self.columns[part.as_column()?].clone()))
    }

    /// The name of the stored column that the database can compare for a key.
    fn column_for(&self, key: &JoinKey) -> Option<&str> {
        let (name, of) = &self.source.columns[self.over_stored(&key.sides[1]).as_column()?];
        let is_spelt_alike = matches!(
            of,
            Type::Boolean
                | Type::Int(_)
                | Type::Decimal(..)
                | Type::Text
                | Type::Date
                | Type::Timestamp(_)
                | Type::Instant(_)
        );
        (is_spelt_alike && !key.matches_null).then_some(name)
    }
}

struct Remote {
    id: String,
    config: Config,
    /// The config names the table only once the job has been built for the first time.
    finder: OnceCell<Rc<dyn Finder>>,
    view: View,
    needs: [Need; 3],
    /// Over the left row.
    key: Vec<Expr>,
    key_bytes: RefCell<Vec<u8>>,
    cache: RefCell<Cache>,
    kind: JoinKind,
    conditions: Vec<Expr>,
    packings: [Packing; 2],
    left_width: usize,
}

impl Remote {
    fn take(self: &Rc<Self>, delta: Delta<'_>, next: &Outlet, cx: &mut Context) -> Result<()> {
        let key = &mut *self.key_bytes.borrow_mut();
        key.clear();
        let mut has_null = false;
        for part in &self.key {
            let value = part.eval(delta.row, delta.env(cx))?;
            has_null |= value.is_null();
            row::put(&value, key);
        }
        let cached = self.cache.borrow_mut().get(key, cx.now());
        let is_known = has_null || cached.is_some();
        if is_known && !cx.is_calling() {
            return self.emit(delta, cached.as_deref().unwrap_or_default(), next, cx);
        }

        // A row whose answer is known also waits its turn behind earlier calls.
        let question = (!is_known).then(|| self.ask(key, delta.arena)).transpose()?;
        let mut left = Vec::new();
        self.packings[0].0.iter().for_each(|at| row::put(&delta.row[*at], &mut left));
        let key = Box::from(&key[..]);
        let sign = delta.sign;
        let remote = self.clone();
        let next = next.clone();
        let call = async move {
            match question {
                Some(question) => question.await.map(Some),
                None => Ok(None),
            }
        };
        cx.call(call, move |found, cx| {
            next.with_arena(|arena| {
                let fresh = found?.map(|rows| remote.pack(&rows, Env { arena, now: cx.now() })).transpose()?;
                if let Some(answer) = &fresh {
                    remote.cache.borrow_mut().put(key, answer, cx.now());
                }
                let row = remote.packings[0].row(&left, remote.left_width, arena)?;
                remote.emit(Delta { row, sign, arena }, fresh.or(cached).as_deref().unwrap_or_default(), &next, cx)
            })
        });
        Ok(())
    }

    fn ask(&self, key: &[u8], arena: &Bump) -> Result<Found> {
        let finder = match self.finder.get() {
            Some(finder) => finder,
            None => lookup::open(&self.id, &self.config).map(|finder| self.finder.get_or_init(|| finder))?,
        };
        let values = row::take_all(key, arena)?.iter().zip(&self.key);
        Ok(finder.find(values.map(|(value, part)| Spelt(*value, &part.of, Style::Data(' ')).to_string()).collect()))
    }

    fn pack(&self, found: &[String], env: Env<'_>) -> Result<Answer> {
        let View { source, filter, columns } = &self.view;
        let unreadable = |error: Error| error.private().context(format!("table {}", source.id));
        let mut packed = Vec::new();
        for json in found {
            let record = RawRecord { value: Some(json.as_bytes()), ..RawRecord::default() };
            for (stored, _) in source.connection.layout.read(&record, &self.needs, env.arena).map_err(unreadable)? {
                if holds(filter, stored, env)? {
                    let bytes = packed.push_mut(Vec::new());
                    for at in &self.packings[1].0 {
                        row::put(&columns[*at].eval(stored, env)?, bytes);
                    }
                }
            }
        }
        Ok(packed.into())
    }

    #[inline]
    fn emit(&self, left: Delta<'_>, rights: &[Vec<u8>], next: &Outlet, cx: &mut Context) -> Result<()> {
        let padded = || {
            let row = row::blank(self.left_width + self.view.columns.len(), left.arena);
            row[..self.left_width].copy_from_slice(left.row);
            row
        };
        let mut is_matched = false;
        for right in rights {
            let row = padded();
            self.packings[1].unpack(right, &mut row[self.left_width..], left.arena)?;
            if holds(&self.conditions, row, left.env(cx))? {
                is_matched = true;
                next.emit(row, left.sign, left.arena, cx)?;
            }
        }
        if self.kind.gives_alone(Side::Left, is_matched) {
            next.emit(padded(), left.sign, left.arena, cx)
        } else {
            Ok(())
        }
    }
}

impl Builder<'_> {
    pub(super) fn look_up_remotely(
        &mut self,
        node: &Plan,
        need: &Need,
        asked: &Join,
        keys: &[JoinKey],
        caching: Caching,
    ) -> Checked<Flow> {
        if node.is_updating {
            let what =
                "a lookup in a database for rows that change, which may find another row when one is taken back,";
            return Err(unsupported(
                node.site.at,
                what,
                "look up before the rows can change, or join as of an event time",
            ));
        }
        let view = View::of(&node.inputs[1]);
        let usable = keys.iter().filter_map(|key| Some((view.column_for(key)?, key.sides[0].clone())));
        let (by, key): (Vec<_>, Vec<_>) = usable.unzip();
        if key.is_empty() {
            let what = format!("this lookup has no key that {} can be searched by", view.source.id);
            return Err(problem(node.site.at, what, "compare one of its columns, as it is, with ="));
        }
        let id = self.name("lookup", node, &by);
        let mut binding = view.source.connection.binding.clone().expect("a database has a place");
        binding.stream.push(("lookup.by", by.join(",")));
        binding.stream.push(("lookup.columns", Vec::from_iter(view.source.columns.iter().map(|it| &*it.0)).join(",")));
        self.bindings.push((id.clone(), binding));

        let left_width = node.inputs[0].fields.len();
        let need = need.picked(0..node.fields.len()).with(&asked.conditions);
        let packings = [0..left_width, left_width..node.fields.len()]
            .map(|columns| Packing(need.picked(columns.clone()).columns(columns.len())));
        let stored = Need::Nothing.with(&view.filter).with(packings[1].0.iter().map(|at| &view.columns[*at]));
        let left = self.flow(&node.inputs[0], &need.picked(0..left_width))?;
        let is_settled = |condition: &Expr| {
            let is_text_key = |key: &&JoinKey| key.sides[1].of == Type::Text && view.column_for(key).is_some();
            keys.iter().filter(is_text_key).any(|key| key.condition.same(condition))
        };
        let conditions = asked.conditions.iter().filter(|condition| !is_settled(condition)).cloned().collect();
        let remote = Rc::new(Remote {
            id,
            config: self.job.config().clone(),
            finder: OnceCell::new(),
            needs: view.source.connection.layout.needs(&stored),
            view,
            key,
            key_bytes: RefCell::default(),
            cache: Cache::new(caching).into(),
            kind: asked.kind,
            conditions,
            packings,
            left_width,
        });
        Ok(left.then(move |delta, next, cx| remote.take(delta, next, cx)))
    }
}
