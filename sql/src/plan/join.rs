//! Finds a join's keys, and which operator it takes.

use std::ops::RangeInclusive;
use std::time::Duration;

use grete_operators::relation::{JoinKind, Side, Timing};
use grete_task::Clock;
use jiff::tz::TimeZone;

use super::{Field, Node, Op, Plan, RankMethod, Role, Site, Time};
use crate::data::Type;
use crate::data::calendar::MILLI;
use crate::expr::{Comparison, Expr, Kind};
use crate::fingerprint::fingerprint;
use crate::functions::cast;
use crate::problem::{Checked, problem, unsupported};

/// A join as it was asked for. Its conditions see the left columns, and then the right ones.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    /// The left time that `FOR SYSTEM_TIME AS OF` names.
    pub as_of: Option<Time>,
    /// Each side's time to live.
    pub lives: [Option<Duration>; 2],
}

/// How it is done.
pub struct Strategy {
    pub keys: Vec<JoinKey>,
    /// What is checked for each pair with equal keys.
    pub rest: Vec<Expr>,
    pub method: Method,
}

pub struct JoinKey {
    /// Each over its own side's columns.
    pub sides: [Expr; 2],
    pub matches_null: bool,
    /// The part of the join's condition that it stands for.
    pub condition: Expr,
}

pub enum Method {
    Regular,
    Interval {
        times: [Time; 2],
        timing: Timing,
        bounds: RangeInclusive<i64>,
    },
    /// The right side is replaced by its upserts.
    Temporal {
        times: [Time; 2],
        upserts: Plan,
    },
    Lookup,
}

impl Node {
    pub fn join([left, right]: [Plan; 2], mut join: Join, site: &Site) -> Checked<Plan> {
        let width = left.fields.len();
        let kind = join.kind;
        let mut take = |may: bool, test: &dyn Fn(usize) -> bool| {
            Vec::from_iter(join.conditions.extract_if(.., |it| may && !it.is_volatile && it.reads_only(&test)))
        };
        let left = left.filter(take(!kind.gives_alone(Side::Left, false), &|at| at < width))?;
        let for_right = take(!kind.gives_alone(Side::Right, false) && join.as_of.is_none(), &|at| at >= width);
        let right = right.filter(for_right.iter().map(|it| it.moved(|at| at - width)).collect())?;

        let all = Vec::from_iter(left.fields.iter().chain(&right.fields).map(|field| field.id));
        let mut what = format!("join {} {:?}", kind as u8, join.as_of.as_ref().map(|time| all[time.column]));
        join.conditions.iter().for_each(|it| it.describe(&|at| all[at] ^ u64::from(at >= width), &mut what));
        let sides = [left, right];
        let strategy = join.strategy(&sides, site)?;
        let mut node = Self::new(Op::Join(join), sides.to_vec(), what, site);
        node.fields.clear();
        for side in [Side::Left, Side::Right].into_iter().take(1 + usize::from(kind.gives_pairs())) {
            for (at, field) in sides[side as usize].fields.iter().enumerate() {
                let role = match &strategy.method {
                    _ if kind.gives_alone(if side == Side::Left { Side::Right } else { Side::Left }, false) => {
                        Role::Plain
                    }
                    Method::Interval { times, timing, bounds } if strategy.keeps(&times[side as usize], at, field) => {
                        field.role.with_delay(timing.held_for(side, bounds))
                    }
                    Method::Temporal { times, .. } if side == Side::Left && at == times[0].column => {
                        field.role.with_delay(times[0].role.delay().max(times[1].role.delay()) + 1)
                    }
                    Method::Lookup if side == Side::Left => field.role.clone(),
                    _ if field.role == Role::Processing && !matches!(strategy.method, Method::Regular) => {
                        Role::Processing
                    }
                    _ => Role::Plain,
                };
                node.fields.push(Field {
                    role,
                    id: fingerprint(format!("{} {:x}", side as u8, field.id)),
                    ..field.clone()
                });
            }
        }
        node.is_updating = match strategy.method {
            Method::Regular => node.is_updating || !matches!(kind, JoinKind::Inner | JoinKind::Semi),
            Method::Interval { .. } => false,
            Method::Temporal { .. } | Method::Lookup => sides[0].is_updating,
        };
        Ok(node.into())
    }

    /// A versioned table's upserts.
    fn upserts(self: &Plan) -> Option<Plan> {
        match &self.op {
            Op::Scan(_) => Some(self.clone()),
            Op::Latest { .. } => Some(self.inputs[0].clone()),
            Op::Calc { filter, columns, .. } => {
                Some(self.inputs[0].upserts()?.calc(filter.clone(), self.named(columns.clone()), true))
            }
            Op::Rank(rank) if matches!(rank.method(&self.inputs[0]), RankMethod::Newest(_)) => {
                let input = &self.inputs[0];
                Some(input.project(self.named([input.columns(), vec![Expr::bigint(1)]].concat())))
            }
            _ => None,
        }
    }

    /// The scan that it only filters and projects.
    pub fn plain_scan(&self) -> Option<&crate::connectors::Source> {
        match &self.op {
            Op::Scan(source) => Some(source),
            Op::Calc { .. } => self.inputs[0].plain_scan(),
            _ => None,
        }
    }
}

impl Strategy {
    /// Whether a column still tells the time after an interval join by some time of its side.
    fn keeps(&self, time: &Time, column: usize, field: &Field) -> bool {
        column == time.column || !time.role.is_time() && matches!(field.role, Role::WindowStart(_) | Role::WindowEnd(_))
    }
}

impl Join {
    pub fn strategy(&self, sides: &[Plan; 2], site: &Site) -> Checked<Strategy> {
        let width = sides[0].fields.len();
        let mut strategy = Strategy { keys: Vec::new(), rest: self.conditions.clone(), method: Method::Regular };
        let only_grows = !sides[0].is_updating && !sides[1].is_updating;
        if only_grows && self.as_of.is_none() {
            strategy.method = take_interval(&mut strategy.rest, sides).unwrap_or(Method::Regular);
        }
        let right_key = sides[1].unique.as_ref().map(|unique| &unique.columns[..]).unwrap_or_default();
        let is_temporal = self.as_of.as_ref().is_some_and(|time| time.role != Role::Processing);
        let mut covered = Vec::new();
        strategy.rest.retain(|condition| {
            let Some((key, right)) = key_of(condition, width) else { return true };
            // A version is found by its whole key, and by nothing else.
            let is_key = !is_temporal || right.is_some_and(|at| right_key.contains(&at) && !covered.contains(&at));
            if is_key {
                covered.extend(right);
                strategy.keys.push(key);
            }
            !is_key
        });
        match &self.as_of {
            Some(_) if !matches!(self.kind, JoinKind::Inner | JoinKind::Left) => {
                return Err(unsupported(
                    site.at,
                    "a RIGHT or FULL join with FOR SYSTEM_TIME AS OF",
                    "use JOIN or LEFT JOIN",
                ));
            }
            Some(left) if is_temporal => strategy.method = temporal(left, &sides[1], covered.len(), site)?,
            Some(_) if sides[1].plain_scan().is_some_and(|source| source.connection.can_look_up) => {
                strategy.method = Method::Lookup
            }
            Some(_) => {
                let remedy = "look up in a filesystem or jdbc table, or join as of a time with a WATERMARK";
                return Err(unsupported(site.at, "a lookup in this table", remedy));
            }
            None if only_grows && matches!(strategy.method, Method::Regular) => {
                strategy.method = in_windows(&strategy.keys, sides).unwrap_or(Method::Regular);
            }
            None => {}
        }
        Ok(strategy)
    }
}

/// The key that a condition is, and the right column that it is made of, if it is just one.
fn key_of(condition: &Expr, width: usize) -> Option<(JoinKey, Option<usize>)> {
    let Kind::Compare(comparison @ (Comparison::Equal | Comparison::Same)) = condition.kind else { return None };
    let orders = [[0, 1], [1, 0]].into_iter().map(|order| order.map(|at| &condition.args[at]));
    let is_key = |[left, right]: &[&Expr; 2]| left.reads_only(&|at| at < width) && right.reads_only(&|at| at >= width);
    let [left, right] = orders.into_iter().find(is_key).filter(|_| !condition.is_volatile)?;
    let right = right.moved(|at| at - width);
    let column = right.as_column();
    let of = left.of.common(&right.of)?;
    let convert = |side: Expr| match of {
        Type::Int(_) | Type::Timestamp(_) | Type::Instant(_) => Some(side),
        _ => cast::cast(side, &of, &TimeZone::UTC).ok(),
    };
    Some((
        JoinKey {
            sides: [convert(left.clone())?, convert(right)?],
            matches_null: comparison == Comparison::Same,
            condition: condition.clone(),
        },
        column,
    ))
}

/// A time column, and the milliseconds that are added to it.
fn shifted(expr: &Expr) -> Option<(usize, i64)> {
    let Some(sign) = [("+", 1), ("-", -1)].into_iter().find_map(|(name, sign)| expr.calls(name).then_some(sign)) else {
        return Some((expr.as_column()?, 0));
    };
    let by = expr.args[1]
        .value()
        .filter(|by| expr.args[1].of == Type::Interval && !by.is_null() && by.int() % MILLI == 0)?;
    shifted(&expr.args[0]).map(|(column, more)| (column, more + sign * (by.int() / MILLI)))
}

/// Removes the conditions that bound the right time from both sides by the left one, if there are such.
fn take_interval(conditions: &mut Vec<Expr>, sides: &[Plan; 2]) -> Option<Method> {
    let width = sides[0].fields.len();
    let bound = |condition: &Expr| {
        let Kind::Compare(comparison) = condition.kind else { return None };
        let (a, b) = (shifted(&condition.args[0])?, shifted(&condition.args[1])?);
        let (right, left, comparison) = if a.0 >= width { (a, b, comparison) } else { (b, a, comparison.flipped()) };
        let times = [(0, left.0), (1, right.0.checked_sub(width)?)]
            .map(|(side, column)| Some(Time { column, role: sides[side].fields.get(column)?.role.clone() }));
        let [Some(left_time), Some(right_time)] = times else { return None };
        let are_alike = left_time.role.is_time() && left_time.role.with_delay(0) == right_time.role.with_delay(0);
        let gap = left.1 - right.1;
        let range = match comparison {
            Comparison::Equal => gap..=gap,
            Comparison::AtLeast => gap..=i64::MAX,
            Comparison::Greater => gap + 1..=i64::MAX,
            Comparison::AtMost => i64::MIN..=gap,
            Comparison::Less => i64::MIN..=gap - 1,
            _ => return None,
        };
        are_alike.then_some(([left_time, right_time], range))
    };
    let (times, _) = conditions.iter().find_map(bound)?;
    let columns = |times: &[Time; 2]| [times[0].column, times[1].column];
    let range = |condition: &Expr| {
        bound(condition).filter(|(found, _)| columns(found) == columns(&times)).map(|(_, range)| range)
    };
    let bounds =
        conditions.iter().filter_map(range).reduce(|a, b| *a.start().max(b.start())..=*a.end().min(b.end()))?;
    if *bounds.start() == i64::MIN || *bounds.end() == i64::MAX {
        return None;
    }
    conditions.retain(|condition| range(condition).is_none());
    Some(interval(times, bounds))
}

fn interval(times: [Time; 2], bounds: RangeInclusive<i64>) -> Method {
    let timing = Timing { delays: [times[0].role.delay(), times[1].role.delay()], ..times[0].timing() };
    Method::Interval { times, timing, bounds }
}

/// Rows of equal windows are rows of one time.
fn in_windows(keys: &[JoinKey], sides: &[Plan; 2]) -> Option<Method> {
    let is_alike = |key: &&JoinKey| {
        let role = |side: usize| sides[side].time_of(&key.sides[side]).map(|time| time.role.with_delay(0));
        role(0) == role(1)
    };
    let end = |side: usize| {
        let exprs = Vec::from_iter(keys.iter().filter(is_alike).map(|key| key.sides[side].clone()));
        let (column, closing) = sides[side].window_among(&exprs)?;
        (closing.clock == Clock::Event).then_some(Time { column, role: Role::WindowEnd(closing) })
    };
    Some(interval([end(0)?, end(1)?], 0..=0))
}

fn temporal(left: &Time, right: &Plan, covered: usize, site: &Site) -> Checked<Method> {
    let column = right.fields.iter().position(|field| matches!(field.role, Role::Event(_)));
    let (Some(column), Some(upserts), Some(unique)) = (column, right.upserts(), &right.unique) else {
        let remedy = "give it a PRIMARY KEY and a WATERMARK, or make it a view of each key's last row by such a time";
        return Err(problem(site.at, "the table after FOR SYSTEM_TIME AS OF has no versions", remedy));
    };
    if covered < unique.columns.len() {
        return Err(problem(
            site.at,
            "this join does not name the table's whole primary key",
            "compare each of its columns with =",
        ));
    }
    Ok(Method::Temporal { times: [left.clone(), Time { column, role: right.fields[column].role.clone() }], upserts })
}
