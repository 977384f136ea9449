//! Fetches the entries that the next records will need, so that their waits for memory overlap.

use grete_core::batch::Records;

use super::State;
use super::cache::WARM_STRIDE;

/// After so many records, it looks again whether some store is keyed as they are.
const RECORDS_UNTIL_NEXT_LOOK: usize = 256;

impl State {
    /// Follows each record. A store that has its key is taken to be keyed as the records after it are.
    #[inline(always)]
    pub(crate) fn warm_after(&mut self, key: Option<&[u8]>, next: &Records<'_>) {
        match self.warm_records.checked_sub(1) {
            Some(left) => self.warm_records = left,
            None => self.warm(key, next.clone()),
        }
    }

    #[inline(never)]
    fn warm(&mut self, key: Option<&[u8]>, next: Records<'_>) {
        self.warm_records = RECORDS_UNTIL_NEXT_LOOK;
        let Some(key) = key else { return };
        for shelf in self.shelves.iter().flatten().filter(|shelf| shelf.cache.is_cold_with(key)) {
            self.warm_records = 0;
            let records = next.clone().take(WARM_STRIDE).map_while(Result::ok).inspect(|_| self.warm_records += 1);
            shelf.cache.warm_entries(records.filter_map(|record| record.key));
        }
    }
}
