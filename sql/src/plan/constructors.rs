//! Makes the steps, other than filters and joins.

use std::rc::Rc;

use grete_operators::relation::{Reach, Sessions, Shape, Windowing};
use grete_task::Clock;
use jiff::tz::TimeZone;

use super::{Closing, Field, GroupWindows, Key, Node, Op, Order, Over, Plan, Rank, Role, Site, Spans, Time, Unique};
use crate::connectors::{Changes, Source};
use crate::data::calendar::MILLI;
use crate::data::{Type, Value};
use crate::expr::Expr;
use crate::fingerprint::fingerprint;
use crate::functions::aggregates::Aggregate;
use crate::functions::{cast, zone_name};
use crate::problem::{At, Checked, unsupported};

const WINDOW_COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];
const BOUND: Type = Type::Timestamp(3);

impl Field {
    pub(super) fn plain(&self) -> Self {
        Self { role: Role::Plain, ..self.clone() }
    }
}

fn describe_windows(windowing: &Windowing) -> String {
    let Windowing { shape, size, step, offset, zone } = windowing;
    format!("{} {size} {step} {offset} {}", *shape == Shape::Hopping, zone.as_ref().map(zone_name).unwrap_or_default())
}

fn describe_calls(input: &Node, calls: &[Aggregate]) -> String {
    calls.iter().map(|call| call.describe() + &input.describe(call.exprs())).collect()
}

impl Node {
    /// A step with its first input's columns, which takes rows back if any input does.
    pub(super) fn new(op: Op, inputs: Vec<Plan>, what: String, site: &Site) -> Self {
        let ids = Vec::from_iter(inputs.iter().map(|input| format!("{:x}", input.id)));
        Self {
            op,
            fields: inputs.first().map(|input| input.fields.clone()).unwrap_or_default(),
            is_updating: inputs.iter().any(|input| input.is_updating),
            unique: None,
            id: fingerprint(format!("{what} of {}", ids.join(" "))),
            size: inputs.iter().fold(1_usize, |size, input| size.saturating_add(input.size)),
            depth: 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0),
            inputs,
            site: site.clone(),
        }
    }

    /// Adds a column, which `what` tells from the others that the step adds.
    fn add(&mut self, name: &str, of: Type, role: Role, what: impl std::fmt::Display) {
        self.fields.push(Field {
            name: name.into(),
            id: fingerprint(format!("{what} {of} in {:x}", self.id)),
            of,
            role,
        });
    }

    fn add_window(&mut self, part: usize, closing: &Closing) {
        let time = if closing.zone.is_some() { Type::Instant(3) } else { BOUND };
        let (of, role) = match part {
            0 => (BOUND, Role::WindowStart(closing.clone())),
            1 => (BOUND, Role::WindowEnd(closing.clone())),
            _ => (time, if closing.clock == Clock::Event { Role::Event(closing.delay) } else { Role::Processing }),
        };
        self.add(WINDOW_COLUMNS[part], of, role, WINDOW_COLUMNS[part]);
    }

    /// A source's stored columns, and then its event time if it has one.
    pub fn scan(source: Rc<Source>, site: &Site) -> Plan {
        let mut node = Self::new(Op::Scan(source.clone()), Vec::new(), format!("scan {}", source.id), site);
        source.columns.iter().for_each(|(name, of)| node.add(name, of.clone(), Role::Plain, name));
        if let Some((time, delay)) = &source.time {
            node.add("", time.of.clone(), Role::Event(*delay), node.describe([time]));
        }
        node.is_updating = source.changes != Changes::Inserts;
        node.unique =
            Some(Unique { columns: source.key.clone(), is_in_one_task: false }).filter(|_| !source.key.is_empty());
        if source.changes != Changes::Upserts {
            return node.into();
        }
        let what = format!("latest {}", node.describe(&Vec::from_iter(source.key.iter().map(|at| node.column(*at)))));
        let unique = Some(Unique { columns: source.key.clone(), is_in_one_task: true });
        Self { unique, ..Self::new(Op::Latest { key: source.key.clone() }, vec![node.into()], what, site) }.into()
    }

    /// There is at least one row, and all have the same types.
    pub fn values(rows: Vec<Vec<Expr>>, site: &Site) -> Plan {
        let mut what = String::from("values");
        rows.iter().flatten().for_each(|value| value.describe(&|_| 0, &mut what));
        let rows = Rc::new(rows);
        let mut node = Self::new(Op::Values(rows.clone()), Vec::new(), what, site);
        rows[0]
            .iter()
            .enumerate()
            .for_each(|(at, value)| node.add(&format!("EXPR${at}"), value.of.clone(), Role::Plain, at));
        node.into()
    }

    pub fn project(self: &Plan, columns: Vec<(String, Expr)>) -> Plan {
        self.calc(Vec::new(), columns, false)
    }

    /// The same columns, by these names.
    pub fn named(&self, columns: Vec<Expr>) -> Vec<(String, Expr)> {
        self.fields
            .iter()
            .map(|field| field.name.clone())
            .chain(std::iter::repeat(String::new()))
            .zip(columns)
            .collect()
    }

    pub(super) fn calc(self: &Plan, filter: Vec<Expr>, columns: Vec<(String, Expr)>, deletes: bool) -> Plan {
        let field = |(name, expr): &(String, Expr)| match expr.as_column() {
            Some(index) => Field { name: name.clone(), ..self.fields[index].clone() },
            None => {
                let role = if expr.calls("PROCTIME") { Role::Processing } else { Role::Plain };
                Field { name: name.clone(), of: expr.of.clone(), role, id: fingerprint(self.describe([expr])) }
            }
        };
        let fields = columns.iter().map(field).collect();
        let columns = Vec::from_iter(columns.into_iter().map(|(_, expr)| expr));
        let unique = self.unique.as_ref().and_then(|unique| {
            let places = unique.columns.iter().map(|at| columns.iter().position(|expr| expr.as_column() == Some(*at)));
            Some(Unique { columns: places.collect::<Option<_>>()?, ..*unique })
        });
        let keeps_all = filter.is_empty();
        let what = format!("filter {deletes} {}", self.describe(&filter));
        let node = Self::new(Op::Calc { filter, columns, deletes }, vec![self.clone()], what, &self.site);
        Self { fields, unique, id: if keeps_all { self.id } else { node.id }, ..node }.into()
    }

    /// All parts have the same types.
    pub fn union(parts: Vec<Plan>, site: &Site) -> Plan {
        let mut node = Self::new(Op::Union, parts, "union".into(), site);
        for (at, field) in node.fields.iter_mut().enumerate() {
            let all = || node.inputs.iter().map(|part| &part.fields[at]);
            let delay = all().map(|field| field.role.delay()).max().unwrap_or(0);
            let role = field.role.with_delay(delay);
            field.role = if all().all(|field| field.role.with_delay(delay) == role) { role } else { Role::Plain };
            field.id = fingerprint(all().map(|field| format!("{:x} ", field.id)).collect::<String>());
        }
        node.into()
    }

    pub fn unnest(self: &Plan, list: Expr, columns: Vec<(String, Type)>, is_outer: bool, site: &Site) -> Plan {
        let what = format!("unnest {is_outer} {}", self.describe([&list]));
        let mut node = Self::new(Op::Unnest { list, width: columns.len(), is_outer }, vec![self.clone()], what, site);
        columns.into_iter().enumerate().for_each(|(at, (name, of))| node.add(&name, of, Role::Plain, at));
        node.into()
    }

    pub fn windows(self: &Plan, time: &Time, windowing: Windowing, site: &Site) -> Checked<Plan> {
        let zone = windowing.zone.clone();
        let local = cast::cast(self.column(time.column), &BOUND, zone.as_ref().unwrap_or(&TimeZone::UTC)).at(site.at)?;
        let what = format!("windows {} {}", describe_windows(&windowing), self.describe([&local]));
        let mut node = Self::new(Op::Windows { local, windowing }, vec![self.clone()], what, site);
        let closing = Closing { clock: time.timing().clock, delay: time.role.delay(), zone };
        (0..3).for_each(|part| node.add_window(part, &closing));
        Ok(node.into())
    }

    pub fn sessions(
        self: &Plan,
        key: Vec<Expr>,
        time: Time,
        gap: i64,
        zone: Option<TimeZone>,
        site: &Site,
    ) -> Checked<Plan> {
        if time.role == Role::Processing || self.is_updating {
            let what = "SESSION in processing time, or over rows that change,";
            return Err(unsupported(site.at, what, "use it on a table that only grows, with a WATERMARK"));
        }
        let closing = Closing { clock: Clock::Event, delay: time.role.delay() + 2, zone: zone.clone() };
        let exprs = self.describe(key.iter().chain([&self.column(time.column)]));
        let what = format!("sessions {gap} {exprs} {}", zone.as_ref().map(zone_name).unwrap_or_default());
        let mut node = Self::new(Op::Sessions { key, time, gap, zone }, vec![self.clone()], what, site);
        node.fields = self.fields.iter().map(Field::plain).collect();
        (0..3).for_each(|part| node.add_window(part, &closing));
        Ok(node.into())
    }

    /// Its columns are the keys, and then the results. With a window's bounds among the keys, each result is final.
    pub fn group(self: &Plan, keys: Vec<Expr>, calls: Vec<Aggregate>, site: &Site) -> Checked<Plan> {
        let calls =
            Vec::from_iter(calls.into_iter().map(|call| if self.is_updating { call.retracting() } else { call }));
        let (input, shown, windows) = match self.window_among(&keys) {
            None => (self.clone(), keys.iter().cloned().map(Key::Value).collect(), None),
            Some((end, closing)) => {
                let found = self
                    .group_in_slices(&keys, &calls, &closing)
                    .or_else(|| self.group_in_sessions(&keys, &calls, &closing));
                let (input, shown, windows) = found.map_or_else(|| self.group_by_end(&keys, end, closing, site), Ok)?;
                (input, shown, Some(windows))
            }
        };
        let in_windows = windows.as_ref().map(|it| match &it.spans {
            Spans::Windows(windowing) => describe_windows(windowing) + &input.describe([&it.local]),
            Spans::Sessions(sessions) => format!("sessions {} {}", sessions.gap, input.describe([&it.local])),
        });
        let what = format!(
            "group {} {} {}",
            self.describe(&keys),
            describe_calls(self, &calls),
            in_windows.unwrap_or_default()
        );
        let is_updating = windows.is_none();
        let mut node = Self::new(Op::Group { keys: shown, calls: calls.clone(), windows }, vec![input], what, site);
        node.fields.clear();
        for (at, key) in keys.iter().enumerate() {
            let field = key.as_column().map(|index| &self.fields[index]);
            let is_of_window = |field: &&Field| !is_updating && (!field.role.is_time() || self.is_window_time(field));
            let role =
                field.filter(is_of_window).map_or(Role::Plain, |field| field.role.with_delay(field.role.delay() + 1));
            node.add(field.map_or("", |field| &field.name), key.of.clone(), role, at);
        }
        calls.iter().enumerate().for_each(|(at, call)| node.add("", call.of.clone(), Role::Plain, keys.len() + at));
        let unique = Some(Unique { columns: (0..keys.len()).collect(), is_in_one_task: true });
        Ok(Self { is_updating, unique, ..node }.into())
    }

    /// Whether a column is some window's time, and not that of a row in it.
    fn is_window_time(&self, field: &Field) -> bool {
        match (&self.op, self.fields.iter().position(|known| known.id == field.id)) {
            (Op::Windows { .. } | Op::Sessions { .. }, Some(at)) => at + 1 == self.fields.len(),
            (Op::Group { .. }, _) => true,
            _ => self
                .inputs
                .iter()
                .any(|input| input.fields.iter().any(|it| it.id == field.id) && input.is_window_time(field)),
        }
    }

    /// Lets the operator spread rows over their windows after they are combined, if nothing but the keys needs those.
    fn group_in_slices(
        self: &Plan,
        keys: &[Expr],
        calls: &[Aggregate],
        closing: &Closing,
    ) -> Option<(Plan, Vec<Key>, GroupWindows)> {
        let (input, parts, windowing) = self.without_windows()?;
        let is_plain = |expr: &Expr| expr.reads_only(&|index| parts[index].is_none());
        let key = |key: &Expr| match key.as_column().and_then(|index| parts[index]) {
            Some(part) => Some(Key::Window(part)),
            None => is_plain(key).then(|| Key::Value(key.clone())),
        };
        let shown = keys.iter().map(key).collect::<Option<_>>()?;
        let local = keys.iter().find(|key| key.as_column().is_some_and(|index| parts[index] == Some(0)))?.clone();
        let windows = GroupWindows { spans: Spans::Windows(windowing), closing: closing.clone(), local };
        calls.iter().flat_map(Aggregate::exprs).all(is_plain).then_some((input, shown, windows))
    }

    /// Lets the operator keep each session's sum in place of its rows, if sums can be merged in any order.
    fn group_in_sessions(
        self: &Plan,
        keys: &[Expr],
        calls: &[Aggregate],
        closing: &Closing,
    ) -> Option<(Plan, Vec<Key>, GroupWindows)> {
        let Op::Sessions { key: own, time, gap, .. } = &self.op else { return None };
        let input = &self.inputs[0];
        let width = input.fields.len();
        let key = |key: &Expr| match key.as_column().and_then(|index| index.checked_sub(width)) {
            Some(part) => Some(Key::Window(part)),
            None => own.iter().any(|own| own.same(key)).then(|| Key::Value(key.clone())),
        };
        let shown = keys.iter().map(key).collect::<Option<_>>()?;
        let has_own_key = own.iter().all(|own| keys.iter().any(|key| key.same(own)));
        let can_merge =
            |call: &Aggregate| call.ignores_order() && call.exprs().all(|it| it.reads_only(&|index| index < width));
        let spans = Spans::Sessions(Sessions { gap: *gap, delay: time.role.delay() });
        let windows = GroupWindows { spans, closing: closing.clone(), local: input.column(time.column) };
        (has_own_key && calls.iter().all(can_merge)).then(|| (input.clone(), shown, windows))
    }

    /// The rows once each, with their own time in place of the start, and by column which part of a window it was.
    fn without_windows(self: &Plan) -> Option<(Plan, Vec<Option<usize>>, Windowing)> {
        match &self.op {
            Op::Windows { local, windowing } => {
                let input = &self.inputs[0];
                let unused = self.fields[input.fields.len() + 1..].iter().map(|field| Expr::null(field.of.clone()));
                let columns = input.columns().into_iter().chain([local.clone()]).chain(unused).collect();
                let parts = input.fields.iter().map(|_| None).chain((0..3).map(Some)).collect();
                Some((input.project(self.named(columns)), parts, windowing.clone()))
            }
            Op::Calc { filter, columns, .. } => {
                let (input, parts, windowing) = self.inputs[0].without_windows()?;
                let mut computed = filter.iter().chain(columns.iter().filter(|expr| expr.as_column().is_none()));
                computed.all(|expr| expr.reads_only(&|index| parts[index].is_none())).then(|| {
                    let parts = columns.iter().map(|expr| parts[expr.as_column()?]).collect();
                    (input.calc(filter.clone(), self.named(columns.clone()), false), parts, windowing)
                })
            }
            _ => None,
        }
    }

    /// Takes each row to be in a window of one millisecond, the last of its own.
    fn group_by_end(
        self: &Plan,
        keys: &[Expr],
        end: usize,
        closing: Closing,
        site: &Site,
    ) -> Checked<(Plan, Vec<Key>, GroupWindows)> {
        if closing.clock == Clock::Processing {
            let remedy = "group the rows of the window function directly, or use event time";
            return Err(unsupported(site.at, "this use of windows in processing time", remedy));
        }
        let local =
            Expr::strict("LAST MOMENT", vec![self.column(end)], BOUND, |a, _| Ok(Value::Timestamp(a[0].int() - MILLI)));
        let windowing = Windowing::by_the_millisecond(closing.zone.clone());
        Ok((
            self.clone(),
            keys.iter().cloned().map(Key::Value).collect(),
            GroupWindows { spans: Spans::Windows(windowing), closing, local },
        ))
    }

    pub fn over(self: &Plan, over: Over, site: &Site) -> Checked<Plan> {
        if self.is_updating {
            let what = "OVER, or ORDER BY a time, on rows that change";
            return Err(unsupported(site.at, what, "use it on a table that only grows"));
        }
        let Over { key, time, order, reach, has_peers, calls } = &over;
        let reach = match reach {
            Some(Reach::Rows(count)) => format!("{count} rows"),
            Some(Reach::Millis(span)) => format!("{span} ms"),
            None => String::new(),
        };
        let exprs = self.describe(key.iter().chain([&self.column(time.column)]));
        let what =
            format!("over {exprs} {} {reach} {has_peers} {}", self.describe_order(order), describe_calls(self, calls));
        let mut node = Self::new(Op::Over(over.clone()), vec![self.clone()], what, site);
        node.fields = self.fields.iter().map(Field::plain).collect();
        node.fields[time.column].role = time.role.with_delay(time.role.delay() + 1);
        calls.iter().enumerate().for_each(|(at, call)| node.add("", call.of.clone(), Role::Plain, at));
        Ok(node.into())
    }

    pub fn rank(self: &Plan, rank: Rank, site: &Site) -> Plan {
        let places = rank.places.as_ref().map(|places| format!("{} {}", places.start, places.end)).unwrap_or_default();
        let what = format!("rank {} {} {places}", self.describe(&rank.key), self.describe_order(&rank.order));
        let mut node = Self::new(Op::Rank(rank.clone()), vec![self.clone()], what, site);
        node.fields = self.fields.iter().map(Field::plain).collect();
        node.is_updating = true;
        match rank.method(self) {
            RankMethod::InWindows(_) => {
                node.is_updating = false;
                for (field, given) in node.fields.iter_mut().zip(&self.fields) {
                    if !given.role.is_time() || self.is_window_time(given) {
                        field.role = given.role.with_delay(given.role.delay() + 1);
                    }
                }
            }
            RankMethod::Counting(time) => {
                node.is_updating = false;
                node.fields[time.column].role = time.role.with_delay(time.role.delay() + 1);
            }
            RankMethod::Newest(time) => node.fields[time.column].role = time.role,
            RankMethod::Sorting => {}
        }
        let number = (rank.places != Some(0..1)).then_some(Some(self.fields.len()));
        let columns = rank.key.iter().map(Expr::as_column).chain(number).collect::<Option<_>>();
        node.unique = columns.map(|columns| Unique { columns, is_in_one_task: true });
        node.add("", Type::BIGINT, Role::Plain, "number");
        node.into()
    }
}

/// How rows get their numbers.
pub enum RankMethod {
    /// Once, when their window closes.
    InWindows(Time),
    /// As they come, in the order of time.
    Counting(Time),
    /// Only each key's last row in time is wanted.
    Newest(Time),
    Sorting,
}

impl Rank {
    pub fn method(&self, input: &Node) -> RankMethod {
        let time = self.order.first().and_then(|order| input.time_of(&order.expr)).filter(|time| time.role.is_time());
        let window = input.window_among(&self.key).filter(|(_, closing)| closing.clock == Clock::Event);
        match (window, time.filter(|_| !input.is_updating), &self.order[..]) {
            (Some((column, closing)), ..) if self.places.is_some() => {
                RankMethod::InWindows(Time { column, role: Role::WindowEnd(closing) })
            }
            (_, Some(time), [Order { descending: false, .. }, ..]) => RankMethod::Counting(time),
            (_, Some(time), [_]) if self.places == Some(0..1) => RankMethod::Newest(time),
            _ => RankMethod::Sorting,
        }
    }
}
