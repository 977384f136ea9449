//! A fetch session: the broker remembers which partitions are wanted, so fetches name only those that have changed.
//!
//! Without one, a quiet partition would cost both sides its entry in every request and every response.

use std::collections::HashMap;

use grete_core::Split;

use super::wanted::Wanted;
use crate::cluster::metadata::Route;

/// A broker has room for a limited number of sessions, and one saves little on fewer partitions than this.
const LEAST_PARTITIONS: usize = 16;
const NEW_SESSION: i32 = 0;
const NO_SESSION: i32 = -1;

/// What one broker remembers of this reader.
#[derive(Default)]
pub struct Session {
    id: i32,
    /// That of the next fetch. It is [`NEW_SESSION`] while one is unanswered, since nobody knows if that arrived.
    epoch: i32,
    known: HashMap<Split, Known>,
    fetches: u64,
}

struct Known {
    route: Route,
    place: (i64, Option<i32>),
    max_bytes: i32,
    /// The last fetch that wanted it.
    fetch: u64,
}

/// What a request must say.
pub struct Changes<'a> {
    pub id: i32,
    pub epoch: i32,
    pub named: Vec<&'a Wanted>,
    /// In order.
    pub forgotten: Vec<(Split, Route)>,
}

impl Session {
    /// Begins a fetch. Only a `whole` one is sure to get an answer for every partition.
    pub fn begin<'a>(&mut self, wanted: &'a [Wanted], whole: bool) -> Changes<'a> {
        let mut epoch = std::mem::replace(&mut self.epoch, NEW_SESSION);
        if wanted.len() < LEAST_PARTITIONS {
            epoch = NO_SESSION;
        } else if whole {
            epoch = NEW_SESSION;
        }
        if epoch <= NEW_SESSION {
            self.known.clear();
        }
        self.fetches += 1;
        let named = wanted.iter().filter(|wanted| epoch == NO_SESSION || self.note(wanted)).collect();
        let unwanted = self.known.extract_if(|_, known| known.fetch != self.fetches);
        let mut forgotten = Vec::from_iter(unwanted.map(|(split, known)| (split, known.route)));
        forgotten.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Changes { id: self.id, epoch, named, forgotten }
    }

    /// Says whether the broker must be told.
    fn note(&mut self, wanted: &Wanted) -> bool {
        let place = (wanted.offset, wanted.epoch);
        if let Some(known) = self.known.get_mut(&wanted.split)
            && (known.place, known.max_bytes, known.route.leader) == (place, wanted.max_bytes, wanted.route.leader)
        {
            known.fetch = self.fetches;
            return false;
        }
        let known = Known { route: wanted.route.clone(), place, max_bytes: wanted.max_bytes, fetch: self.fetches };
        self.known.insert(wanted.split.clone(), known);
        true
    }

    /// Takes the id in the answer to a fetch of that epoch. It is 0 if the broker keeps no session.
    pub fn answered(&mut self, epoch: i32, id: i32) {
        self.id = id;
        self.epoch = if id == 0 { NEW_SESSION } else { epoch.checked_add(1).unwrap_or(1) };
    }
}
