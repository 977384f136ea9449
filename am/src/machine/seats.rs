//! Keeps each seat filled: asks, host affinity, retries and their backoff.

use std::collections::{BTreeMap, VecDeque};

use grete_control::AllocationId;
use grete_control::coordinator::Placement;
use grete_core::{Error, ErrorKind};

use super::containers::{Container, Life};
use super::policy::{CAREFUL_PERIOD, LONGEST_BACKOFF, STARVATION};
use super::{Exit, Machine, Request, Time};

/// A container's number within the job. Its tasks, state and retry count pass from one holder to the next.
#[derive(Default)]
pub struct Seat {
    pub ask: Option<Ask>,
    /// Whether it has been empty for so long that its tasks should run elsewhere.
    pub starved: bool,
    pub careful_until: Time,
    pub retry_at: Time,
    failures: VecDeque<Time>,
    /// Where the last container that ran here left its state.
    vacated_host: Option<String>,
}

pub struct Ask {
    id: u64,
    pub host: Option<String>,
    pub since: Time,
}

impl Machine {
    /// By seat, the containers that can run its tasks, best first: the oldest of those that are staying.
    pub(super) fn candidates(&self) -> BTreeMap<u32, Vec<&Container>> {
        let mut seats = BTreeMap::<u32, Vec<&Container>>::new();
        let count = self.seat_count();
        for container in
            self.containers.values().filter(|container| container.life <= Life::Evicted && container.seat < count)
        {
            seats.entry(container.seat).or_default().push(container);
        }
        seats.values_mut().for_each(|seat| seat.sort_by_key(|container| (container.life, container.incarnation)));
        seats
    }

    pub(super) fn fill_seats(&mut self, now: Time) {
        let count = if self.is_ending() { 0 } else { self.seat_count() };
        (0..count).for_each(|number| _ = self.seats.entry(number).or_default());
        let mut occupied = BTreeMap::<u32, Vec<String>>::new();
        for container in
            self.containers.values().filter(|container| container.life == Life::Serving && container.seat < count)
        {
            occupied.entry(container.seat).or_default().push(container.host.clone());
        }
        // Standbys must not take the room that an empty seat needs.
        let wanted = if occupied.len() < count as usize { 1 } else { self.policy.replicas as usize };
        let mut starving = false;
        for (number, mut seat) in std::mem::take(&mut self.seats) {
            let hosts = occupied.get(&number).map_or(&[][..], Vec::as_slice);
            let limit = if seat.ask.is_some() { self.policy.replicas as usize } else { wanted };
            match &seat.ask {
                _ if number >= count || hosts.len() >= limit => self.cancel(&mut seat),
                None if now < seat.retry_at => self.next_look = self.next_look.min(seat.retry_at),
                None => {
                    let host = self.choose_host(number, &seat, hosts, now);
                    self.ask(&mut seat, host, now);
                }
                Some(Ask { host: Some(_), since, .. }) if now >= *since + self.policy.host_timeout => {
                    self.ask(&mut seat, None, now);
                }
                Some(Ask { since, .. }) if now >= self.last_allocated.max(*since) + STARVATION => {
                    starving |= hosts.is_empty();
                    seat.starved |= hosts.is_empty();
                }
                Some(_) => {}
            }
            self.seats.insert(number, seat);
        }
        for request in self.hosts.changes(starving, now) {
            self.request(request);
        }
    }

    /// The host that has the seat's state, or else its input; else, for a standby, one that the seat is not on yet.
    fn choose_host(&self, number: u32, seat: &Seat, taken: &[String], now: Time) -> Option<String> {
        let is_free = |host: &&str| !taken.iter().any(|taken| taken == host) && self.hosts.is_promising(host, now);
        let last = seat.vacated_host.as_ref().or(self.recorded.affinities.get(&number)).map(String::as_str);
        let other = || {
            let free: Vec<&str> = self.hosts.promising(now).filter(is_free).collect();
            free.get(self.serial as usize % free.len().max(1)).copied()
        };
        let host = last.filter(|_| self.policy.host_affinity).filter(is_free);
        let near_input = || self.homes.hosts.get(&number).map(String::as_str).filter(is_free);
        host.or_else(near_input).or_else(|| (!taken.is_empty()).then(other).flatten()).map(String::from)
    }

    fn ask(&mut self, seat: &mut Seat, host: Option<String>, now: Time) {
        self.cancel(seat);
        self.serial += 1;
        self.request(Request::Ask { ask: self.serial, host: host.clone() });
        seat.ask = Some(Ask { id: self.serial, host, since: now });
    }

    fn cancel(&mut self, seat: &mut Seat) {
        if let Some(ask) = seat.ask.take() {
            self.request(Request::Cancel(ask.id));
        }
    }

    pub(super) fn handle_allocated(
        &mut self,
        ask: Option<u64>,
        allocation: AllocationId,
        host: String,
        logs: Option<String>,
        now: Time,
    ) {
        let is_asker = |seat: &Seat| seat.ask.as_ref().is_some_and(|open| Some(open.id) == ask);
        let Some((&number, seat)) = self.seats.iter_mut().find(|(_, seat)| is_asker(seat)) else {
            return self.request(Request::Release(allocation));
        };
        seat.ask = None;
        seat.starved = false;
        self.last_allocated = now;
        self.intent.incarnation += 1;
        self.hosts.learn([host.clone()]);
        self.history.note(now, format!("starting container {number} on {host}, in {allocation}"));
        self.request(Request::Launch { allocation: allocation.clone(), seat: number });
        let placement =
            Placement { allocation, host, logs, seat: number, incarnation: self.intent.incarnation, retired: false };
        self.add_container(placement, false, now);
    }

    /// Decides whether the end of a container is retried at once, after a wait, or not at all. Gives its cause, unless it
    /// was told to stop.
    pub(super) fn judge(&mut self, allocation: &AllocationId, exit: Exit, now: Time) -> Option<Error> {
        let container = self.containers.get(allocation)?;
        let (number, host) = (container.seat, container.host.clone());
        let seat = self.seats.entry(number).or_default();
        if container.has_run {
            seat.vacated_host = Some(host.clone());
        }
        let (cause, counts) = match exit {
            Exit::Clean if matches!(container.life, Life::Stopping(_)) => return None,
            Exit::Clean if container.has_run => (Error::transient("it was stopped from outside"), false),
            Exit::Clean => (Error::transient("it ended before its first heartbeat"), true),
            Exit::Taken(cause) => {
                self.hosts.suspect(&host, now);
                (cause, false)
            }
            Exit::Failed(cause) => (cause, true),
            Exit::Crashed(cause) => {
                seat.careful_until = now + CAREFUL_PERIOD;
                (cause, true)
            }
        };
        if counts && !container.has_run {
            self.hosts.launch_failed(&host, now);
        }
        if counts {
            seat.failures.retain(|failed| *failed + self.policy.retry_window > now);
            let earlier = seat.failures.len();
            seat.failures.push_back(now);
            let backoff = earlier.checked_sub(1).map_or(Time::ZERO, |step| self.policy.backoff * (1 << step.min(16)));
            seat.retry_at = now + backoff.min(LONGEST_BACKOFF);
            if matches!(cause.kind(), ErrorKind::Config | ErrorKind::Permanent) {
                self.end(Err(cause.clone()));
            } else if self.policy.retries.is_some_and(|retries| earlier >= retries) {
                let times = if earlier == 0 { "once".into() } else { format!("{} times", earlier + 1) };
                self.end(Err(cause.clone().context(format!("container {number} failed {times}"))));
            }
        }
        if !self.policy.can_restart {
            self.end(Err(cause.clone()));
        }
        Some(cause)
    }
}
