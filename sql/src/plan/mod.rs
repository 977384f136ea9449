//! What a query computes, as a tree of steps. The constructors push filters down, and work out what each step gives:
//! its columns, whether it takes rows back, and which of its columns tell the time.

mod constructors;
mod explain;
mod filter;
pub mod join;

use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use grete_operators::relation::{Reach, Sessions, Timing, Windowing};
use grete_task::Clock;
use jiff::tz::TimeZone;

pub use self::constructors::RankMethod;
use crate::connectors::Source;
use crate::data::Type;
use crate::expr::Expr;
use crate::functions::aggregates::Aggregate;

pub type Plan = Rc<Node>;

pub struct Node {
    pub op: Op,
    pub inputs: Vec<Plan>,
    pub fields: Vec<Field>,
    pub is_updating: bool,
    pub unique: Option<Unique>,
    /// Stands for which rows it has. It follows from what they are made of, and from no name or place in the script.
    pub id: u64,
    /// How many steps it has, and how many follow one another.
    pub size: usize,
    pub depth: usize,
    pub site: Site,
}

/// Where a step stands in the script, and what holds there.
#[derive(Clone, Default)]
pub struct Site {
    pub at: usize,
    pub time_to_live: Option<Duration>,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub of: Type,
    pub role: Role,
    /// Stands for what it holds, as the node's does for its rows.
    pub id: u64,
}

/// Columns that no two rows share.
#[derive(Clone)]
pub struct Unique {
    pub columns: Vec<usize>,
    /// Whether all changes to a key's row come from one task.
    pub is_in_one_task: bool,
}

/// What a column has to do with time.
#[derive(Clone, PartialEq)]
pub enum Role {
    Plain,
    /// Rows may be so many milliseconds behind the stream time, by this column.
    Event(i64),
    Processing,
    WindowStart(Closing),
    WindowEnd(Closing),
}

/// When the rows of a window are all there.
#[derive(Clone, PartialEq)]
pub struct Closing {
    pub clock: Clock,
    pub delay: i64,
    pub zone: Option<TimeZone>,
}

/// Where an operator finds a row's time.
#[derive(Clone)]
pub struct Time {
    pub column: usize,
    pub role: Role,
}

#[derive(Clone)]
pub enum Op {
    Scan(Rc<Source>),
    Values(Rc<Vec<Vec<Expr>>>),
    /// With `deletes`, a row that fails the filter is not dropped, but deletes its key.
    Calc {
        filter: Vec<Expr>,
        columns: Vec<Expr>,
        deletes: bool,
    },
    /// Makes changes of upserts.
    Latest {
        key: Vec<usize>,
    },
    Union,
    /// Adds each element of a list, as so many columns.
    Unnest {
        list: Expr,
        width: usize,
        is_outer: bool,
    },
    /// Adds each window's start, end and time. `local` is the row's time on the windows' clocks.
    Windows {
        local: Expr,
        windowing: Windowing,
    },
    Sessions {
        key: Vec<Expr>,
        time: Time,
        gap: i64,
        zone: Option<TimeZone>,
    },
    Group {
        keys: Vec<Key>,
        calls: Vec<Aggregate>,
        windows: Option<GroupWindows>,
    },
    /// Adds a column for each call. Without calls it only sorts.
    Over(Over),
    /// Adds each row's number.
    Rank(Rank),
    Join(join::Join),
}

#[derive(Clone)]
pub enum Key {
    Value(Expr),
    /// The start, end or time of the window, by its place among those.
    Window(usize),
}

#[derive(Clone)]
pub struct GroupWindows {
    pub spans: Spans,
    pub closing: Closing,
    /// A local time in the row's windows, or for sessions its event time.
    pub local: Expr,
}

#[derive(Clone)]
pub enum Spans {
    Windows(Windowing),
    Sessions(Sessions),
}

#[derive(Clone)]
pub struct Over {
    pub key: Vec<Expr>,
    pub time: Time,
    /// Among rows of one time.
    pub order: Vec<Order>,
    /// How far back the frame reaches, if not to the start.
    pub reach: Option<Reach>,
    /// Whether rows of one time are in each other's frames.
    pub has_peers: bool,
    pub calls: Vec<Aggregate>,
}

#[derive(Clone)]
pub struct Rank {
    pub key: Vec<Expr>,
    pub order: Vec<Order>,
    /// The places that are wanted, from 0, once a filter has said so.
    pub places: Option<Range<usize>>,
}

#[derive(Clone)]
pub struct Order {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Role {
    pub fn is_time(&self) -> bool {
        matches!(self, Self::Event(_) | Self::Processing)
    }

    pub fn delay(&self) -> i64 {
        match self {
            Self::Event(delay) | Self::WindowStart(Closing { delay, .. }) | Self::WindowEnd(Closing { delay, .. }) => {
                *delay
            }
            Self::Plain | Self::Processing => 0,
        }
    }

    /// The same after an operator whose results are up to so far behind.
    pub fn with_delay(&self, delay: i64) -> Self {
        let later = |closing: &Closing| Closing {
            delay: if closing.clock == Clock::Event { delay } else { 0 },
            ..closing.clone()
        };
        match self {
            Self::Event(_) => Self::Event(delay),
            Self::WindowStart(closing) => Self::WindowStart(later(closing)),
            Self::WindowEnd(closing) => Self::WindowEnd(later(closing)),
            other => other.clone(),
        }
    }
}

impl Time {
    pub fn timing(&self) -> Timing {
        Timing {
            clock: if self.role == Role::Processing { Clock::Processing } else { Clock::Event },
            delays: [self.role.delay(); 2],
        }
    }
}

impl Node {
    pub fn column(&self, index: usize) -> Expr {
        Expr::column(index, self.fields[index].of.clone())
    }

    pub fn columns(&self) -> Vec<Expr> {
        (0..self.fields.len()).map(|index| self.column(index)).collect()
    }

    /// The time that an expression is, if it is a column with a role.
    pub fn time_of(&self, expr: &Expr) -> Option<Time> {
        let column = expr.as_column()?;
        Some(Time { column, role: self.fields[column].role.clone() }).filter(|time| time.role != Role::Plain)
    }

    /// The end of the window whose bounds are both among some expressions.
    pub fn window_among(&self, exprs: &[Expr]) -> Option<(usize, Closing)> {
        let mut times = exprs.iter().filter_map(|expr| self.time_of(expr));
        times.clone().find(|time| matches!(time.role, Role::WindowStart(_)))?;
        times
            .find_map(|time| if let Role::WindowEnd(closing) = time.role { Some((time.column, closing)) } else { None })
    }

    /// The windows that its rows were last put into, unless those are sessions.
    pub fn windowing(&self) -> Option<&Windowing> {
        match &self.op {
            Op::Windows { windowing, .. } => Some(windowing),
            Op::Sessions { .. } | Op::Group { windows: Some(GroupWindows { spans: Spans::Sessions(_), .. }), .. } => {
                None
            }
            // Windows of one millisecond only stand in for those that the rows have already.
            Op::Group { windows: Some(GroupWindows { spans: Spans::Windows(windowing), .. }), .. }
                if windowing.size > 1 =>
            {
                Some(windowing)
            }
            _ => self.inputs.iter().find_map(|input| input.windowing()),
        }
    }

    /// Whether all rows of a window come at once, when it closes.
    pub fn gives_whole_windows(&self) -> bool {
        match &self.op {
            Op::Windows { .. } => false,
            Op::Group { .. } => true,
            _ => self.inputs.iter().all(|input| input.gives_whole_windows()),
        }
    }

    /// Says what expressions over its columns compute.
    pub fn describe<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        let mut text = String::new();
        exprs.into_iter().for_each(|expr| expr.describe(&|index| self.fields[index].id, &mut text));
        text
    }

    fn describe_order(&self, order: &[Order]) -> String {
        let mut text = self.describe(order.iter().map(|order| &order.expr));
        order.iter().for_each(|order| _ = write!(text, "{} {} ", order.descending, order.nulls_first));
        text
    }
}

impl Node {
    /// The tables that it reads, as often as it does.
    pub fn sources(&self) -> Vec<&Source> {
        self.steps().filter_map(|node| if let Op::Scan(source) = &node.op { Some(&**source) } else { None }).collect()
    }

    /// Itself and all steps below it.
    pub fn steps(&self) -> impl Iterator<Item = &Self> {
        let mut open = vec![self];
        std::iter::from_fn(move || open.pop().inspect(|node| open.extend(node.inputs.iter().map(|input| &**input))))
    }
}
