//! Hands a batch out piece by piece, so that a reader of many partitions does not hold a large one for each.

use std::collections::VecDeque;

use bytes::Bytes;
use grete_core::Result;
use grete_core::batch::Batch;

/// What has expanded more than this is compressed again while it waits.
const PLAIN_RATIO: usize = 4;
const QUICKEST_LEVEL: i32 = 1;

/// The rest of a batch.
#[derive(Default)]
pub struct Pieces(VecDeque<Piece>);

enum Piece {
    Plain(Batch),
    /// A batch without its records, those compressed, and their plain size.
    Packed(Batch, Vec<u8>, usize),
}

impl Pieces {
    /// Keeps a batch that took `stored_bytes` on the wire, to be handed out in pieces of about `size`.
    pub fn keep(&mut self, mut batch: Batch, stored_bytes: usize, size: usize) -> Result<()> {
        if batch.bytes() <= PLAIN_RATIO * stored_bytes {
            self.0.push_back(Piece::Plain(batch));
            return Ok(());
        }
        let mut compressor = zstd::bulk::Compressor::new(QUICKEST_LEVEL)?;
        while batch.bytes() > 0 {
            let mut piece = batch.split_front(size)?;
            let plain = piece.replace_records(Bytes::new());
            // The copy drops the room that was set aside for the worst case.
            self.0.push_back(Piece::Packed(piece, compressor.compress(&plain)?.as_slice().to_vec(), plain.len()));
        }
        Ok(())
    }

    /// The next piece, in memory of its own.
    pub fn take(&mut self, size: usize) -> Result<Option<Batch>> {
        Ok(match self.0.pop_front() {
            None => None,
            Some(Piece::Plain(mut rest)) => {
                let mut piece = rest.split_front(size)?;
                piece.detach();
                self.0.extend((rest.bytes() > 0).then_some(Piece::Plain(rest)));
                Some(piece)
            }
            Some(Piece::Packed(mut piece, packed, plain_bytes)) => {
                piece.replace_records(zstd::bulk::decompress(&packed, plain_bytes)?.into());
                Some(piece)
            }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let bytes = |piece: &Piece| match piece {
            Piece::Plain(batch) => batch.bytes(),
            Piece::Packed(_, packed, _) => packed.len(),
        };
        self.0.iter().map(bytes).sum()
    }

    /// Lets go of the response that it points into.
    pub fn detach(&mut self) {
        if let Some(Piece::Plain(batch)) = self.0.front_mut() {
            batch.detach();
        }
    }
}
