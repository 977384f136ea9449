//! Reads partitions in turn, each a chunk ahead, and looks for new files meanwhile.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use grete_connector::refusals;
use grete_connector::system::{Chunk, Framing, Position, Reader, Subscription, async_trait};
use grete_core::batch::{Batch, BatchHeader};
use grete_core::{Error, Result, Split};

use super::journal::Journal;
use super::view::Piece;
use super::writer::RUN_BYTES;

const SHORTEST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(200);
/// How many chunks are read at once, apart from paused ones.
const MOST_LOADING: usize = 4;

pub struct LogReader {
    journal: Arc<Journal>,
    cursors: BTreeMap<Subscription, Cursor>,
    served: Subscription,
    poll: Option<LocalBoxFuture<'static, Result<()>>>,
    pause: Duration,
    /// How many files there were after the last poll, unless there has been a subscription since it began.
    files: Option<u64>,
}

struct Cursor {
    split: Split,
    position: Position,
    paused: bool,
    announced: bool,
    loading: Option<LocalBoxFuture<'static, Result<Vec<Batch>>>>,
}

impl Cursor {
    /// Starts to read its next chunk if there is one and it `may`. Gives the partition's end.
    fn load(&mut self, journal: &Arc<Journal>, may: bool) -> Result<i64> {
        let (view, from) = (journal.view(), self.position.offset);
        let ((stream, pieces), end) = (view.partition(&self.split)?, view.end(&self.split)?);
        refusals::check_identity(&self.split, &self.position, Some(&stream.identity))?;
        refusals::check_offset(&self.split, from, 0..end)?;
        self.position.identity.get_or_insert_with(|| stream.identity.clone());
        if may && from < end && self.loading.is_none() {
            let (rest, mut bytes) = (&pieces[pieces.partition_point(|piece| piece.offsets.end <= from)..], 0);
            let fits = |piece: &&Piece| {
                bytes += piece.bytes.end - piece.bytes.start;
                bytes <= RUN_BYTES as u64
            };
            let (pieces, life) =
                (rest[..rest.iter().take_while(fits).count().max(1)].to_vec(), view.life.clone().unwrap_or_default());
            self.loading = Some(journal.blocking(move |journal| batches(journal, &life, &pieces, from)).boxed_local());
        }
        Ok(end)
    }
}

fn batches(journal: &Journal, life: &str, pieces: &[Piece], from: i64) -> Result<Vec<Batch>> {
    let mut batches = Vec::new();
    for piece in pieces {
        let (mut bytes, mut offset) = (journal.read(life, piece)?, piece.offsets.start);
        let size_of = |header: BatchHeader| header.length as u32 as usize + BatchHeader::UNCOUNTED_BYTES;
        while let Some(size) = BatchHeader::parse(&bytes).map(size_of).filter(|size| *size <= bytes.len()) {
            let mut batch = Batch::placed(offset, bytes.split_to(size))?;
            offset = batch.next_offset();
            batch.skip_to(from)?;
            batches.extend((offset > from).then_some(batch));
        }
        if offset != piece.offsets.end {
            return Err(Error::permanent(format!("file {} of the job's log is damaged", piece.file))
                .remedy("start afresh with `grete reset`"));
        }
    }
    Ok(batches)
}

impl LogReader {
    pub fn new(journal: Arc<Journal>) -> Self {
        Self { journal, cursors: BTreeMap::new(), served: 0, poll: None, pause: SHORTEST_POLL, files: None }
    }

    fn keep_polling(&mut self, context: &mut Context<'_>) -> Result<()> {
        loop {
            let (journal, pause) = (self.journal.clone(), self.files.map(|_| self.pause));
            let poll = self.poll.get_or_insert_with(|| {
                Box::pin(async move {
                    if let Some(pause) = pause {
                        tokio::time::sleep(pause).await;
                    }
                    let is_lively = pause.is_some_and(|pause| pause < LONGEST_POLL);
                    journal.blocking(if is_lively { Journal::follow } else { Journal::refresh }).await
                })
            });
            let Poll::Ready(polled) = poll.poll_unpin(context) else { return Ok(()) };
            self.poll = None;
            polled?;
            let files = Some(self.journal.view().files);
            let is_quiet = std::mem::replace(&mut self.files, files) == files;
            self.pause = if is_quiet { LONGEST_POLL.min(self.pause + self.pause / 4) } else { SHORTEST_POLL };
        }
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Chunk>> {
        self.keep_polling(context)?;
        if self.files.is_none() {
            return Poll::Pending;
        }
        let mut loading = self.cursors.values().filter(|cursor| !cursor.paused && cursor.loading.is_some()).count();
        let mut in_turn = Vec::from_iter(self.cursors.iter_mut().filter(|(_, cursor)| !cursor.paused));
        let had_theirs = in_turn.partition_point(|(subscription, _)| **subscription <= self.served);
        in_turn.rotate_left(had_theirs);
        let mut chunk = None;
        for (&subscription, cursor) in in_turn {
            loading -= usize::from(cursor.loading.is_some());
            let end = cursor.load(&self.journal, loading < MOST_LOADING)?;
            let batches = match &mut cursor.loading {
                _ if chunk.is_some() => Poll::Pending,
                Some(load) => load.poll_unpin(context),
                None if !cursor.announced && cursor.position.offset == end => Poll::Ready(Ok(Vec::new())),
                None => Poll::Pending,
            };
            if let Poll::Ready(batches) = batches {
                cursor.loading = None;
                let batches = batches?;
                let next = batches.last().map_or(end, Batch::next_offset);
                (cursor.position.offset, cursor.announced, self.served) = (next, true, subscription);
                chunk = Some(Chunk { subscription, batches, next, end: Some(end), last: false });
            }
            loading += usize::from(cursor.loading.is_some());
        }
        let Some(chunk) = chunk else { return Poll::Pending };
        // Only now, so that those who had to wait for room come first.
        let served = self.cursors.get_mut(&chunk.subscription);
        Poll::Ready(served.map_or(Ok(0), |cursor| cursor.load(&self.journal, loading < MOST_LOADING)).map(|_| chunk))
    }
}

#[async_trait(?Send)]
impl Reader for LogReader {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, _: Framing) {
        self.cursors
            .insert(subscription, Cursor { split, position: from, paused: false, announced: false, loading: None });
        (self.poll, self.files) = (None, None);
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.cursors.remove(&subscription);
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        self.cursors.entry(subscription).and_modify(|cursor| cursor.paused = paused);
    }

    async fn next(&mut self) -> Result<Chunk> {
        poll_fn(|context| self.poll_next(context)).await
    }
}
