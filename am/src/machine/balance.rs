//! Decides in which worker slot each task belongs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use grete_core::TaskId;
use grete_plan::JobModel;

use super::{Machine, Time, locality};

/// Where the tasks belong, and what that was worked out from.
#[derive(Default)]
pub struct Homes {
    /// By slot, its tasks.
    pub tasks: BTreeMap<u32, Vec<TaskId>>,
    /// By seat, a host that stores some of the job's input.
    pub hosts: BTreeMap<u32, String>,
    pub since: Time,
    model: Arc<JobModel>,
    seats: Vec<u32>,
}

impl Machine {
    pub(super) fn find_homes(&mut self, now: Time) {
        let all = 0..self.seat_count();
        let mut seats: Vec<u32> =
            all.clone().filter(|seat| !self.seats.get(seat).is_some_and(|seat| seat.starved)).collect();
        if seats.is_empty() {
            seats.extend(all);
        }
        if seats == self.homes.seats && self.model == self.homes.model {
            return;
        }
        let homes = self.homes.tasks.iter().flat_map(|(slot, tasks)| tasks.iter().map(|task| (task, *slot)));
        let grants = self.recorded.grants.values();
        let held = grants.flat_map(|grant| grant.tasks.iter().map(|task| (task, grant.owner.slot)));
        // A second worker is used only after every container's first.
        let workers = self.policy.workers;
        let slots: Vec<u32> =
            (0..workers).flat_map(|index| seats.iter().map(move |seat| seat * workers + index)).collect();
        let hosts =
            locality::hosts_for(&self.model, &seats, |host| self.hosts.promising(now).any(|known| known == host));
        let is_near = |task: &TaskId, slot| {
            hosts.get(&(slot / workers)).is_some_and(|host| self.model.hosts_of(task).contains(host))
        };
        let mut current = nearest(&self.model, &slots, is_near);
        current.extend(homes.chain(held).map(|(task, slot)| (task.clone(), slot)));
        let tasks = balance(&self.model, &slots, &current.iter().map(|(task, slot)| (task, *slot)).collect());
        self.homes = Homes { tasks, hosts, since: now, model: self.model.clone(), seats };
    }
}

/// For each task that some slots are near to, the one of them with the fewest such tasks.
fn nearest(model: &JobModel, slots: &[u32], is_near: impl Fn(&TaskId, u32) -> bool) -> BTreeMap<TaskId, u32> {
    let mut loads: BTreeMap<u32, usize> = slots.iter().map(|slot| (*slot, 0)).collect();
    let place = |task: TaskId| {
        let (slot, load) =
            loads.iter_mut().filter(|(slot, _)| is_near(&task, **slot)).min_by_key(|(_, load)| **load)?;
        *load += 1;
        Some((task, *slot))
    };
    model.tasks().filter(|task| !model.hosts_of(task).is_empty()).filter_map(place).collect()
}

/// Spreads each stage evenly over the slots, and all tasks together too. Within that, tasks stay where they are.
fn balance(model: &JobModel, slots: &[u32], current: &BTreeMap<&TaskId, u32>) -> BTreeMap<u32, Vec<TaskId>> {
    let mut homes: BTreeMap<u32, Vec<TaskId>> = slots.iter().map(|slot| (*slot, Vec::new())).collect();
    for stage in &model.stages {
        let mut staying: BTreeMap<u32, Vec<TaskId>> = slots.iter().map(|slot| (*slot, Vec::new())).collect();
        let mut moving = Vec::new();
        for task in (0..stage.tasks).map(|partition| TaskId { stage: stage.name.clone(), partition }) {
            current.get(&task).and_then(|slot| staying.get_mut(slot)).unwrap_or(&mut moving).push(task);
        }
        let (share, extras) = (stage.tasks as usize / slots.len(), stage.tasks as usize % slots.len());
        let mut order = slots.to_vec();
        order.sort_by_key(|slot| (homes[slot].len(), Reverse(staying[slot].len() > share)));
        let quota = |rank| share + usize::from(rank < extras);
        for (rank, slot) in order.iter().enumerate() {
            let tasks = staying.entry(*slot).or_default();
            moving.extend(tasks.drain(quota(rank).min(tasks.len())..));
        }
        let mut moving = moving.into_iter();
        for (rank, slot) in order.iter().enumerate() {
            let kept = staying.remove(slot).unwrap_or_default();
            homes.entry(*slot).or_default().extend(kept.into_iter().chain(&mut moving).take(quota(rank)));
        }
    }
    homes
}

#[cfg(test)]
mod tests {
    use grete_plan::StageModel;

    use super::*;

    fn model(stages: &[u32]) -> JobModel {
        let stage = |(number, tasks): (usize, &u32)| StageModel {
            name: number.to_string().into(),
            tasks: *tasks,
            ..StageModel::default()
        };
        JobModel { stages: stages.iter().enumerate().map(stage).collect(), ..JobModel::default() }
    }

    fn slots_of(homes: &BTreeMap<u32, Vec<TaskId>>) -> BTreeMap<&TaskId, u32> {
        homes.iter().flat_map(|(slot, tasks)| tasks.iter().map(|task| (task, *slot))).collect()
    }

    #[test]
    fn every_task_gets_one_home_and_loads_differ_by_one_at_most() {
        for stages in [&[1, 1, 1, 1][..], &[7, 3], &[12, 5, 2]] {
            for count in 1..9 {
                let slots: Vec<u32> = (0..count).collect();
                let homes = balance(&model(stages), &slots, &BTreeMap::new());
                let loads: Vec<usize> = homes.values().map(Vec::len).collect();
                assert_eq!(slots_of(&homes).len(), loads.iter().sum::<usize>());
                assert_eq!(slots_of(&homes).len(), stages.iter().sum::<u32>() as usize);
                assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "{loads:?}");
                assert_eq!(slots_of(&balance(&model(stages), &slots, &slots_of(&homes))), slots_of(&homes));
            }
        }
    }

    #[test]
    fn scaling_moves_tasks_only_to_new_slots_or_from_removed_ones() {
        let model = model(&[24]);
        for (from, to) in (1..10).flat_map(|from| (1..10).map(move |to| (from, to))) {
            let before = balance(&model, &Vec::from_iter(0..from), &BTreeMap::new());
            let before = slots_of(&before);
            let after = balance(&model, &Vec::from_iter(0..to), &before);
            for (task, slot) in slots_of(&after) {
                assert!(slot == before[task] || slot >= from || before[task] >= to, "{from} to {to} moved {task}");
            }
        }
    }
}
