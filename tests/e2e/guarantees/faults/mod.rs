//! Seeded faults against a two-stage job with state, on real brokers.

mod rig;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use self::rig::Rig;
use crate::support::kafka::Brokers;
use crate::support::proxy::{END_TXN, FETCH, Fate, INIT_PRODUCER_ID, PRODUCE, Proxy};
use crate::support::sandbox::{signal, until};
use crate::support::streams::{PATIENCE, seed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillContainer,
    /// All containers die while a request of a commit is on its way.
    KillInCommit,
    KillAndLoseDisk,
    /// The AM dies and a new run starts, while the old one's containers go on.
    KillMaster,
    /// A container is paused until it has been replaced, and wakes while it cannot hear of that.
    Zombie,
    /// One request is lost, unanswered, delayed, or arrives after its connection was cut.
    Mishap,
    /// For a second, so is a fifth of all requests.
    BadNetwork,
    Rescale,
    /// With one broker, its partitions are left without a leader in mid-transaction.
    KillBroker,
    /// A broker is paused until the others have given it up.
    FreezeBroker,
    /// All brokers die at a request of a commit, and come back.
    KillCluster,
    /// For some seconds, the job may write less than it has to.
    Quota,
}

/// Each kind, and how often it comes in a round.
const ROUND: [(Fault, usize); 12] = [
    (Fault::KillContainer, 4),
    (Fault::KillInCommit, 4),
    (Fault::KillAndLoseDisk, 1),
    (Fault::KillMaster, 2),
    (Fault::Zombie, 3),
    (Fault::Mishap, 7),
    (Fault::BadNetwork, 2),
    (Fault::Rescale, 1),
    (Fault::KillBroker, 1),
    (Fault::FreezeBroker, 1),
    (Fault::KillCluster, 1),
    (Fault::Quota, 1),
];

fn bad_fate(random: &mut StdRng) -> Fate {
    let late = Duration::from_millis(random.random_range(0..400));
    *[Fate::Lose, Fate::LoseAnswer, Fate::Delay(late), Fate::Haunt(late)].choose(random).unwrap()
}

impl Rig<'_> {
    fn inflict(&mut self, fault: Fault, random: &mut StdRng) {
        match fault {
            Fault::KillContainer => signal(self.victim(random), Signal::SIGKILL),
            Fault::KillInCommit => {
                let (api, fate) = (*[PRODUCE, END_TXN].choose(random).unwrap(), bad_fate(random));
                self.victim(random);
                let containers = self.containers();
                self.at_next(api, move || {
                    containers.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
                    fate
                });
            }
            Fault::KillAndLoseDisk => {
                self.containers().into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
                let _ = std::fs::rename(
                    self.sandbox.path(".grete/state"),
                    self.sandbox.path(&format!("lost-{}", random.random::<u32>())),
                );
            }
            Fault::KillMaster => {
                self.job = None;
                assert!(!self.sandbox.passes_check(&self.name));
                self.restart();
            }
            Fault::Zombie => {
                let zombie = self.victim(random);
                signal(zombie, Signal::SIGSTOP);
                self.await_progress();
                self.wake(zombie);
            }
            Fault::Mishap => {
                let (api, fate) = (*[PRODUCE, FETCH, END_TXN, END_TXN].choose(random).unwrap(), bad_fate(random));
                self.at_next(api, move || fate);
            }
            Fault::BadNetwork => {
                let mut random = StdRng::seed_from_u64(random.random());
                self.proxy
                    .set_rule(move |_, _| if random.random_ratio(1, 5) { bad_fate(&mut random) } else { Fate::Pass });
                sleep(Duration::from_secs(1));
                self.proxy.set_rule(|_, _| Fate::Pass);
            }
            Fault::Rescale => {
                let scale = format!("scale {} {}", self.name, random.random_range(1..=3));
                until("it is rescaled", || self.sandbox.output(&scale, "").status.success());
            }
            Fault::FreezeBroker => {
                self.await_progress();
                self.brokers.await_replicas();
                let broker = self.brokers.pid(random.random_range(1..=self.brokers.ports.len()));
                signal(broker, Signal::SIGSTOP);
                sleep(Duration::from_secs(6));
                signal(broker, Signal::SIGCONT);
            }
            Fault::KillCluster => {
                self.await_progress();
                self.brokers.await_replicas();
                let brokers = Vec::from_iter((1..=self.brokers.ports.len()).map(|broker| self.brokers.pid(broker)));
                self.at_next(*[PRODUCE, END_TXN].choose(random).unwrap(), move || {
                    brokers.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
                    Fate::Lose
                });
                (1..=self.brokers.ports.len()).for_each(|broker| drop(self.brokers.grid(&format!("kill {broker}"))));
                self.sandbox.await_diagnosis(&self.name, "system-unreachable");
                self.brokers.grid("up");
            }
            Fault::Quota => {
                let client = format!("configs --alter --entity-type clients --entity-name grete.{}.1", self.name);
                self.await_progress();
                self.brokers.grid(&format!("{client} --add-config producer_byte_rate=50000"));
                until("status explains the delay", || self.trouble().contains("quota"));
                self.sandbox.await_diagnosis(&self.name, "throttled");
                self.brokers.grid(&format!("{client} --delete-config producer_byte_rate"));
            }
            Fault::KillBroker if self.brokers.ports.len() == 1 => self.outage(Duration::ZERO),
            Fault::KillBroker => {
                self.await_progress();
                self.brokers.await_replicas();
                self.brokers.grid(&format!("kill {}", random.random_range(1..=self.brokers.ports.len())));
                self.await_progress();
                self.brokers.grid("up");
            }
        }
    }

    fn victim(&self, random: &mut StdRng) -> u32 {
        let (lot, mut containers) = (random.random::<u32>() as usize, Vec::new());
        until("a container runs", || {
            containers = self.containers();
            !containers.is_empty()
        });
        containers[lot % containers.len()]
    }

    /// Lets `decide` choose the fate of the next request of a kind, and waits for that.
    fn at_next(&self, api: i16, decide: impl FnOnce() -> Fate + Send + 'static) {
        let (done, decided) = mpsc::channel();
        let mut decide = Some(decide);
        self.proxy.set_rule(move |asked, _| {
            let fate = decide.take_if(|_| asked == api).map(|decide| decide());
            fate.inspect(|_| _ = done.send(())).unwrap_or(Fate::Pass)
        });
        decided.recv_timeout(PATIENCE).expect("the job sends no such request");
    }

    /// An AM that answered would dismiss the zombie before it could try anything.
    fn wake(&self, zombie: u32) {
        signal(self.master(), Signal::SIGSTOP);
        signal(zombie, Signal::SIGCONT);
        sleep(Duration::from_millis(600));
        signal(self.master(), Signal::SIGCONT);
    }

    /// Holds the input back, and waits until no transaction is open.
    fn quieten(&mut self) {
        self.holding.store(true, Relaxed);
        until("the job is idle", || {
            let status = self.sandbox.status(&self.name);
            status["state"] == "running" && status["total"]["rate_in"] == 0.0 && status["total"]["lag"] == 0
        });
    }

    fn trouble(&self) -> String {
        self.sandbox.status(&self.name)["trouble"].to_string()
    }

    /// Harms a job that is healthy. Faults that overlap would hide whether `status --check` notices each.
    fn check_health(&mut self, random: &mut StdRng) {
        self.quieten();
        for harm in [Signal::SIGKILL, Signal::SIGSTOP] {
            self.sandbox.await_healthy(&self.name);
            signal(self.victim(random), harm);
            self.sandbox.await_diagnosis(&self.name, "container-failed");
        }
        self.sandbox.await_healthy(&self.name);
        self.containers().into_iter().for_each(|pid| signal(pid, Signal::SIGCONT));
        self.holding.store(false, Relaxed);
    }

    /// Takes the only broker away for at least so long.
    fn outage(&mut self, length: Duration) {
        self.await_progress();
        self.brokers.grid("kill");
        let is_explained = || self.trouble().contains("waiting for Kafka");
        until("status explains the pause", is_explained);
        self.sandbox.await_diagnosis(&self.name, "system-unreachable");
        sleep(length);
        assert!(is_explained());
        self.brokers.grid("up");
    }
}

/// Goes through the faults in a random order. Half of them hit a job that has not recovered from the last.
fn endure(brokers: &Brokers, proxy: Proxy, mut faults: Vec<Fault>) {
    let (mut rig, mut random) = (Rig::start(brokers, proxy), StdRng::seed_from_u64(seed()));
    rig.check_health(&mut random);
    faults.shuffle(&mut random);
    let mut counts = BTreeMap::<Fault, u32>::new();
    for fault in &faults {
        print!("{fault:?} ");
        rig.inflict(*fault, &mut random);
        *counts.entry(*fault).or_default() += 1;
        match random.random() {
            true => rig.await_progress(),
            false => sleep(Duration::from_millis(random.random_range(0..200))),
        }
    }
    let records = rig.finish().unwrap();
    println!("\n{} faults, {records} records, none lost or repeated: {counts:?}", faults.len());
}

#[test]
#[ignore = "needs Java and Maven"]
fn each_kind_once() {
    let brokers = Brokers::start(1, &[]);
    endure(&brokers, Proxy::new(&brokers.ports), ROUND.map(|(fault, _)| fault).into());
}

/// Grete has no switch for this. The proxy misspells the ids that the AM tries to take from the zombies.
#[test]
#[ignore = "needs Kafka"]
fn without_fencing_the_checker_fails() {
    let (brokers, known) = (Brokers::shared(), Arc::new(Mutex::new(BTreeSet::new())));
    let id_in = |request: &[u8]| {
        let start = request.windows(6).rposition(|window| window == b"grete.")?;
        Some(start..start + usize::from(request[start - 1]) - 1)
    };
    let (proxy, ids) = (Proxy::new(&brokers.ports), known.clone());
    proxy.set_rule(move |api, request| {
        ids.lock().unwrap().extend(id_in(request).filter(|_| api == INIT_PRODUCER_ID).map(|id| request[id].to_vec()));
        Fate::Pass
    });
    let mut rig = Rig::start(&brokers, proxy);
    // A zombie's open transaction would time out, which fences it too.
    rig.quieten();
    let zombies = rig.containers();
    zombies.iter().for_each(|zombie| signal(*zombie, Signal::SIGSTOP));

    let (known, (committed, commits)) = (known.lock().unwrap().clone(), mpsc::channel());
    rig.proxy.set_rule(move |api, request| {
        let id = [INIT_PRODUCER_ID, END_TXN].contains(&api).then(|| id_in(request)).flatten();
        match id.filter(|id| known.contains(&request[id.clone()]) && !request[id.clone()].ends_with(b".am")) {
            Some(id) if api == INIT_PRODUCER_ID => request[id.start] = b'G',
            Some(_) => drop(committed.send(())),
            None => {}
        }
        Fate::Pass
    });
    rig.holding.store(false, Relaxed);
    until("they are replaced", || rig.containers().len() == 2 * zombies.len());
    rig.await_progress();
    signal(rig.master(), Signal::SIGSTOP);
    zombies.iter().for_each(|zombie| signal(*zombie, Signal::SIGCONT));
    (0..6).for_each(|_| commits.recv_timeout(PATIENCE).expect("no zombie commits"));
    signal(rig.master(), Signal::SIGCONT);
    println!("{}", rig.finish().unwrap_err());
}

mod long {
    use super::*;

    /// `GRETE_FAULTS` of them, or 250.
    fn many() -> Vec<Fault> {
        let count = std::env::var("GRETE_FAULTS").map_or(250, |count| count.parse().unwrap());
        ROUND.iter().flat_map(|(fault, times)| std::iter::repeat_n(*fault, *times)).cycle().take(count).collect()
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn many_on_three_brokers() {
        let brokers = Brokers::start(3, &[]);
        endure(&brokers, Proxy::new(&brokers.ports), many());
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn many_on_three_brokers_of_kafka_3_6() {
        let brokers = Brokers::start(3, &[("KAFKA_VERSION", "3.6.2")]);
        endure(&brokers, Proxy::new(&brokers.ports), many());
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn an_outage_of_three_minutes_only_pauses_the_job() {
        let brokers = Brokers::start(1, &[]);
        let mut rig = Rig::start(&brokers, Proxy::new(&brokers.ports));
        let containers = rig.containers();
        rig.holding.store(true, Relaxed);
        rig.outage(Duration::from_secs(180));
        rig.holding.store(false, Relaxed);
        rig.await_progress();
        assert_eq!(rig.containers(), containers);
        rig.finish().unwrap();
    }
}
