//! Feeds the job `tally`, and judges what it has written.

use std::collections::BTreeMap;

/// Every thousandth record is not a number, and becomes a dead letter.
pub fn input_line(number: u64) -> String {
    format!("s{}|{}{number}\n", number % 16, if is_bad(number) { "x" } else { "" })
}

fn is_bad(number: u64) -> bool {
    number % 1000 == 999
}

/// How many of the first so many records are numbers.
pub fn good(fed: u64) -> u64 {
    fed - fed / 1000
}

/// The committed records of the job's streams, each partition in order. Keyed ones are the key, a space and the value.
pub struct Written {
    pub tallies: Vec<String>,
    pub dead_letters: Vec<String>,
    pub totals: Vec<String>,
}

impl Written {
    /// Checks that each record is there once, in order under its key, and counted once in the state of both stages.
    pub fn check(&self, fed: u64) -> Result<(), String> {
        let mut seen = vec![false; fed as usize];
        let mut see = |number: u64| match seen.get_mut(number as usize).map(|seen| std::mem::replace(seen, true)) {
            Some(false) => Ok(()),
            _ => Err(format!("record {number} is repeated")),
        };
        let (mut totals, mut newest, mut ranks) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for line in &self.tallies {
            let [key, number, partition, rank, key_rank] = numbers(line)?;
            see(number)?;
            if totals.insert(key, key_rank).unwrap_or(0) + 1 != key_rank {
                return Err(format!("key {key} is miscounted at `{line}`"));
            }
            if newest.insert((key, partition), number) > Some(number) {
                return Err(format!("record {number} was overtaken"));
            }
            ranks.entry(partition).or_default().push((number, rank));
        }
        for letter in &self.dead_letters {
            see(numbers::<1>(letter.trim_start_matches('x'))?[0])?;
        }
        if let Some(lost) = seen.iter().position(|seen| !seen) {
            return Err(format!("record {lost} is lost"));
        }
        for (partition, mut ranks) in ranks {
            ranks.sort_unstable();
            if !ranks.iter().map(|(_, rank)| *rank).eq(1..=ranks.len() as u64) {
                return Err(format!("partition {partition} is miscounted"));
            }
        }
        let stored = self.totals.iter().map(|line| numbers(line).map(|[key, total]| (key, total)));
        if stored.collect::<Result<BTreeMap<_, _>, _>>()? == totals {
            Ok(())
        } else {
            Err("the final state is wrong".into())
        }
    }
}

fn numbers<const N: usize>(line: &str) -> Result<[u64; N], String> {
    let numbers: Option<Vec<u64>> = line.split([' ', '\t']).map(|word| word.parse().ok()).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).ok_or_else(|| format!("`{line}` is malformed"))
}

#[test]
fn the_checker_sees_each_kind_of_mistake() {
    let check = |tallies: &[&str], totals: &str| {
        let tallies = tallies.iter().map(|line| (*line).to_owned()).collect();
        Written { tallies, dead_letters: Vec::new(), totals: vec![totals.into()] }.check(2).err().unwrap_or_default()
    };
    assert_eq!(check(&["7 0 0 1 1", "7 1 0 2 2"], "7 2"), "");
    assert!(check(&["7 0 0 1 1"], "7 1").contains("lost"));
    assert!(check(&["7 0 0 1 1", "7 1 0 2 2", "7 1 0 2 3"], "7 3").contains("repeated"));
    assert!(check(&["7 1 0 2 1", "7 0 0 1 2"], "7 2").contains("overtaken"));
    assert!(check(&["7 0 0 1 1", "7 1 0 2 1"], "7 1").contains("key 7 is miscounted"));
    assert!(check(&["7 0 0 1 1", "7 1 0 3 2"], "7 2").contains("partition 0 is miscounted"));
    assert!(check(&["7 0 0 1 1", "7 1 0 2 2"], "7 1").contains("final state"));
}
