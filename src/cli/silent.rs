//! Finds the partitions that would hold a job's event time back, before it starts.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use grete_connector::Systems;
use grete_connector::system::{At, Extent, Patience};
use grete_core::stream::Capabilities;
use grete_core::{ErrorKind, Result, now_ms, stderr};
use grete_plan::time::IDLE_AFTER;
use grete_plan::{JobModel, Plan};
use serde::Serialize;

use super::job::Prepared;
use super::place;

/// A partition is silent if it has had no record for so many minutes, while another has.
const SILENT_MINUTES: i64 = 10;
const MOST_NAMED: usize = 12;

/// The partitions that event time would wait for.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Silent(Vec<Group>);

#[derive(Serialize)]
struct Group {
    stream: String,
    partitions: Vec<u32>,
    /// Whether they have no records at all.
    empty: bool,
}

impl Silent {
    pub async fn find(plan: &Plan, model: &JobModel, systems: &Systems) -> Result<Self> {
        if plan.bounded || plan.time.idle_after.is_some() {
            return Ok(Self::default());
        }
        let inputs = plan.graph.stages.iter().flat_map(|stage| &stage.inputs);
        let awaited = inputs.filter(|input| input.awaited && !input.table && !input.stream.repartition);
        let ids = BTreeSet::from_iter(awaited.map(|input| &input.stream.id));
        let mut groups = Vec::new();
        let mut is_any_active = false;
        for stream in ids.into_iter().flat_map(|id| model.streams[id].members()) {
            if systems.extent(&stream.name)? != Extent::Endless {
                continue;
            }
            let source = systems.source(&stream.name.system)?;
            let splits = place::splits(&stream.name.name, stream.partitions, None)?;
            let newest = match source.locate(&splits, At::Newest).await {
                // A watched folder cannot tell.
                Err(error) if error.kind() == ErrorKind::Config => continue,
                newest => newest?,
            };
            let oldest = source.locate(&splits, At::Oldest).await?;
            let recent = source.locate(&splits, At::Time(now_ms() - SILENT_MINUTES * 60_000)).await?;
            let is_empty = |partition: &u32| oldest[*partition as usize].offset >= newest[*partition as usize].offset;
            let is_quiet = |partition: &u32| recent[*partition as usize].offset >= newest[*partition as usize].offset;
            is_any_active |= !(0..stream.partitions).all(|partition| is_quiet(&partition));
            let (empty, quiet) = (0..stream.partitions).filter(is_quiet).partition(is_empty);
            groups.push(Group { stream: stream.name.to_string(), partitions: empty, empty: true });
            groups.push(Group { stream: stream.name.to_string(), partitions: quiet, empty: false });
        }
        groups.retain(|group| !group.partitions.is_empty() && (group.empty || is_any_active));
        Ok(Self(groups))
    }
}

/// Names them on the standard error.
pub async fn warn(prepared: &Prepared) -> Result<()> {
    let systems = Systems::new(&prepared.config, Patience::Brief);
    Silent::find(&prepared.plan, prepared.model(), &systems).await.map(stderr::write)
}

/// Nothing, or a paragraph after an empty line.
impl Display for Silent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(f, "\nevent time will wait for records in")?;
        for Group { stream, partitions, empty } in &self.0 {
            let named = Vec::from_iter(partitions.iter().take(MOST_NAMED).map(u32::to_string)).join(", ");
            write!(f, "  {stream}, partition{} {named}", if partitions.len() == 1 { "" } else { "s" })?;
            if partitions.len() > MOST_NAMED {
                write!(f, " and {} more", partitions.len() - MOST_NAMED)?;
            }
            match empty {
                true => writeln!(f, ": empty")?,
                false => writeln!(f, ": silent for over {SILENT_MINUTES} minutes")?,
            }
        }
        writeln!(f, "  to go on without a partition that stays silent, set {}", IDLE_AFTER.key())
    }
}
