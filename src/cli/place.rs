//! A place in a partition, as users name it.

use std::str::FromStr;

use grete_connector::system::{At, Extent, Position, Source};
use grete_core::{Error, Result, Split};

#[derive(Clone, Copy)]
pub enum Place {
    At(At),
    Offset(i64),
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.to_ascii_lowercase().as_str(), text.parse(), text.parse::<jiff::Timestamp>()) {
            ("oldest", ..) => Ok(Self::At(At::Oldest)),
            ("newest", ..) => Ok(Self::At(At::Newest)),
            (_, Ok(offset @ 0..), _) => Ok(Self::Offset(offset)),
            (.., Ok(time)) => Ok(Self::At(At::Time(time.as_millisecond()))),
            _ => Err("expected oldest, newest, an offset, or a time with its zone, like 2025-03-01T12:00:00Z".into()),
        }
    }
}

impl Place {
    /// One position for each partition of a stream.
    pub async fn find(self, source: &dyn Source, splits: &[Split]) -> Result<Vec<Position>> {
        let (offset, split) = match (self, splits) {
            (Self::At(at), _) => return source.locate(splits, at).await,
            (Self::Offset(offset), [split]) => (offset, split),
            (Self::Offset(_), _) => {
                return Err(Error::config(format!("an offset belongs to one partition, not to {}", splits.len()))
                    .remedy("choose one with --partition"));
            }
        };
        let oldest = source.locate(splits, At::Oldest).await?.remove(0);
        if source.extent(&split.stream) == Extent::Endless {
            let kept = oldest.offset..=source.locate(splits, At::Newest).await?[0].offset;
            if !kept.contains(&offset) {
                return Err(Error::config(format!("{split} has no offset {offset}")).remedy(format!(
                    "choose one from {} to {}",
                    kept.start(),
                    kept.end()
                )));
            }
        }
        Ok(vec![Position { offset, ..oldest }])
    }
}

/// All partitions of a stream, or the one that was asked for.
pub fn splits(stream: &str, partitions: u32, only: Option<u32>) -> Result<Vec<Split>> {
    match only {
        None => Ok(Split::all(stream, partitions)),
        Some(partition) if partition < partitions => Ok(vec![Split::new(stream, partition)]),
        Some(partition) => Err(Error::config(format!("{stream} has no partition {partition}"))
            .remedy(format!("choose one from 0 to {}", partitions - 1))),
    }
}
