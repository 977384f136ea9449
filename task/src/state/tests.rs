use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use grete_connector::store::{DiskEntry, KeyRange};
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::codec::{Raw, U64, Unit};
use crate::engine::{ContextControl, Firing, Scope};
use crate::{Context, Outputs};

type Map = BTreeMap<Vec<u8>, Vec<u8>>;

const STORE: Store<Raw, Raw> = Store { index: 0, codecs: PhantomData };

fn apply(map: &mut Map, key: &[u8], value: Option<&[u8]>) {
    match value {
        Some(value) => map.insert(key.to_vec(), value.to_vec()),
        None => map.remove(key),
    };
}

impl Disk for RefCell<Map> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.borrow().get(key).cloned())
    }

    fn range(&self, range: &KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_> {
        Box::new(in_range(&self.borrow(), range).into_iter().map(Ok))
    }
}

fn in_range(map: &Map, range: &KeyRange) -> Vec<DiskEntry> {
    map.clone().into_iter().filter(|(key, _)| std::ops::RangeBounds::contains(range, key)).collect()
}

fn owned(scan: Scan<'_, Raw, Raw>) -> Vec<DiskEntry> {
    scan.map(Result::unwrap).map(|entry| (entry.key().unwrap().to_vec(), entry.value().unwrap().to_vec())).collect()
}

fn state(kind: Kind) -> State {
    let mut state = State::default();
    state.add(0, "store", kind);
    state
}

#[derive(Clone, Debug)]
enum Step {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    Get(Vec<u8>),
    Range(KeyRange),
    Prefix(Vec<u8>),
    Undone(Vec<u8>, Vec<u8>),
    Commit { save: bool, evict: bool },
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    let key = || vec(prop_oneof![Just(0u8), Just(1), Just(7), Just(255)], 0..4);
    let bound =
        move || prop_oneof![Just(Bound::Unbounded), key().prop_map(Bound::Included), key().prop_map(Bound::Excluded)];
    prop_oneof![
        8 => (key(), vec(any::<u8>(), 0..40)).prop_map(|(key, value)| Step::Put(key, value)),
        5 => key().prop_map(Step::Delete),
        3 => key().prop_map(Step::Get),
        1 => (bound(), bound()).prop_map(Step::Range),
        1 => key().prop_map(Step::Prefix),
        1 => (key(), key()).prop_map(|(put, deleted)| Step::Undone(put, deleted)),
        2 => (any::<bool>(), any::<bool>()).prop_map(|(save, evict)| Step::Commit { save, evict }),
        1 => Just(Step::Crash),
    ]
}

proptest! {
    #[test]
    fn a_store_its_changelog_and_its_disk_copy_agree_with_a_btreemap(steps in vec(step(), 0..200)) {
        let (mut expected, mut committed) = (Map::new(), Map::new());
        let disk = Rc::new(RefCell::new(Map::new()));
        let mut tail: Vec<(Vec<u8>, Option<Vec<u8>>)> = Vec::new();
        let mut store = state(Kind::Plain);
        for step in steps {
            match step {
                Step::Put(key, value) => {
                    store.put(STORE, &key, &value).unwrap();
                    expected.insert(key, value);
                }
                Step::Delete(key) => {
                    store.delete(STORE, &key).unwrap();
                    expected.remove(&key);
                }
                Step::Get(key) => prop_assert_eq!(store.get(STORE, &key).unwrap(), expected.get(&key).map(Vec::as_slice)),
                Step::Range(range) => prop_assert_eq!(owned(store.scan(STORE, range.clone()).unwrap()), in_range(&expected, &range)),
                Step::Prefix(prefix) => {
                    let matching: Vec<_> = expected.clone().into_iter().filter(|(key, _)| key.starts_with(&prefix)).collect();
                    prop_assert_eq!(owned(store.prefix(STORE, &prefix).unwrap()), matching);
                }
                Step::Undone(put, deleted) => {
                    store.hold();
                    store.put(STORE, &put, b"undone").unwrap();
                    store.delete(STORE, &deleted).unwrap();
                    store.release(false).unwrap();
                }
                Step::Commit { save, evict } => {
                    let cache = store.cache(0).unwrap();
                    while let Some((key, value)) = cache.log_next(|key, value| (key.to_vec(), value.map(<[u8]>::to_vec))) {
                        apply(&mut committed, &key, value.as_deref());
                        tail.push((key, value));
                    }
                    prop_assert_eq!(&committed, &expected);
                    if save {
                        cache.save(|changes| {
                            changes.for_each(|(key, value)| apply(&mut disk.borrow_mut(), key, value));
                            Ok(())
                        }).unwrap();
                        prop_assert_eq!(&*disk.borrow(), &expected);
                        tail.clear();
                        if evict {
                            cache.evict(disk.clone());
                        }
                    }
                }
                Step::Crash => {
                    store = state(Kind::Plain);
                    let cache = store.cache(0).unwrap();
                    if tail.len().is_multiple_of(2) {
                        cache.evict(disk.clone());
                    } else {
                        disk.borrow().iter().for_each(|(key, value)| cache.restore(key, Some(value), true));
                    }
                    tail.iter().for_each(|(key, value)| cache.restore(key, value.as_deref(), false));
                    expected = committed.clone();
                }
            }
        }
        prop_assert_eq!(owned(store.prefix(STORE, "").unwrap()), expected.into_iter().collect::<Vec<_>>());
    }
}

#[test]
fn expired_entries_vanish_and_are_then_deleted_from_the_changelog() {
    let mut store = state(Kind::Expiring(Duration::from_secs(10)));
    let changes = |store: &mut State| -> Vec<_> {
        std::iter::from_fn(|| store.cache(0).unwrap().log_next(|key, value| (key.to_vec(), value.is_some()))).collect()
    };
    store.put(STORE, b"old", b"1").unwrap();
    store.begin(5_000);
    store.put(STORE, b"new", b"2").unwrap();
    assert_eq!(changes(&mut store).len(), 2);

    store.begin(10_000);
    assert_eq!(store.get(STORE, b"old"), Ok(None));
    assert_eq!(owned(store.prefix(STORE, "").unwrap()), [(b"new".to_vec(), b"2".to_vec())]);
    store.sweep().unwrap();
    assert_eq!(changes(&mut store), [(b"old".to_vec(), false)]);
}

#[test]
fn oversized_keys_and_values_are_refused_when_they_are_written() {
    let mut store = state(Kind::Plain);
    store.attach("store", 100_000).unwrap();
    assert!(store.put(STORE, &[0; 65_001], b"").unwrap_err().message().contains("over the limit of 65000"));
    assert!(store.put(STORE, b"k", &[0; 100_000]).unwrap_err().to_string().contains("max.message.bytes"));
    assert!(!store.cache(0).unwrap().is_dirty());
}

#[test]
fn a_set_holds_unit_values() {
    let set: Store<Unit, Unit> = Store { index: 0, codecs: PhantomData };
    let mut store = state(Kind::Plain);
    store.put(set, (), ()).unwrap();
    assert_eq!(store.get(set, ()), Ok(Some(())));
}

/// Commits and saves a store, and has it read from the disk copy from now on.
fn move_to_disk(store: &mut State, disk: &Rc<RefCell<Map>>) {
    let cache = store.cache(0).unwrap();
    while cache.log_next(|_, _| ()).is_some() {}
    let save = |changes: &mut dyn Iterator<Item = (&[u8], Option<&[u8]>)>| {
        changes.for_each(|(key, value)| apply(&mut disk.borrow_mut(), key, value));
        Ok(())
    };
    cache.save(save).unwrap();
    cache.evict(disk.clone());
}

#[test]
fn timers_in_memory_and_on_disk_fire_once_and_in_order_unless_cancelled() {
    const COUNT: u64 = 20_011;
    let timers: Timers<U64> = Store { index: 0, codecs: PhantomData };
    let (mut store, mut out, mut scope) =
        (state(Kind::Timed { clock: Clock::Event, delay: 0 }), Outputs::default(), Scope::default());
    let disk = Rc::default();
    let time_of = |key: u64| (key * 7919 % COUNT / 3) as i64 - 3_000;
    (0..COUNT * 3 / 4).for_each(|key| store.set_timer(timers, key, time_of(key)).unwrap());
    move_to_disk(&mut store, &disk);
    (COUNT / 2..COUNT).for_each(|key| store.set_timer(timers, key, time_of(key)).unwrap());
    (0..COUNT).step_by(3).for_each(|key| store.cancel_timer(timers, key, time_of(key)).unwrap());

    let mut fired = Vec::new();
    for step in 1.. {
        if step % 7000 == 0 {
            move_to_disk(&mut store, &disk);
        }
        let Some((_, index)) = store.soonest_timer(Clock::Event).unwrap() else { break };
        let fire = |timer: Timer, _: &mut Context| timer.key(timers).map(|key| fired.push((timer.time, key)));
        Context::new(&mut store, &mut out, &mut scope).fire_timer(index, fire).unwrap();
    }
    assert!(fired.is_sorted_by_key(|(time, _)| time));
    let mut expected: Vec<_> = (0..COUNT).filter(|key| key % 3 != 0).map(|key| (time_of(key), key)).collect();
    expected.sort_unstable();
    fired.sort_unstable();
    assert_eq!(fired, expected);
}
