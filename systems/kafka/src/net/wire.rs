//! Moves length-prefixed frames over a socket, copying nothing. It works only while it is polled.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use super::buffers;

/// Well above the largest batch that brokers take by default, and below what text or TLS reads as.
const LARGEST_FRAME: usize = 256 << 20;
const SLICES_PER_WRITE: usize = 128;

pub trait Socket: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Socket for T {}

pub struct Wire {
    socket: Box<dyn Socket>,
    outgoing: VecDeque<Bytes>,
    incoming: Incoming,
    /// Runs out when no byte has moved for `timeout`.
    timer: Pin<Box<Sleep>>,
    timeout: Duration,
    muted_until: Instant,
}

enum Incoming {
    Length([u8; 4], usize),
    Body(BytesMut, usize),
}

impl Wire {
    pub fn new(socket: Box<dyn Socket>, timeout: Duration) -> Self {
        Self {
            socket,
            outgoing: VecDeque::new(),
            incoming: Incoming::Length([0; 4], 0),
            timer: Box::pin(tokio::time::sleep(timeout)),
            timeout,
            muted_until: Instant::now(),
        }
    }

    pub fn queue(&mut self, parts: impl IntoIterator<Item = Bytes>) {
        self.outgoing.extend(parts.into_iter().filter(|part| !part.is_empty()));
    }

    /// The broker will not read for this long, which is no reason to give up on it.
    pub fn mute(&mut self, pause: Duration) {
        self.muted_until = Instant::now() + pause;
        self.restart_timer();
    }

    pub fn is_muted_beyond(&self, time: std::time::Instant) -> bool {
        Instant::now().max(time.into()) < self.muted_until
    }

    pub fn restart_timer(&mut self) {
        self.timer.as_mut().reset(self.muted_until.max(Instant::now()) + self.timeout);
    }

    /// With no request outstanding: whether the broker has not hung up, as far as is known without waiting.
    pub fn is_open(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        Pin::new(&mut self.socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending()
    }

    /// Writes what is queued, and reads the next frame.
    pub fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let _sent_all = self.poll_send(context)?;
        if let Poll::Ready(frame) = self.poll_read(context) {
            return Poll::Ready(frame);
        }
        ready!(self.timer.as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer for {:?}", self.timeout))))
    }

    pub fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            let slices: Vec<_> = self.outgoing.iter().take(SLICES_PER_WRITE).map(|part| IoSlice::new(part)).collect();
            let mut written = ready!(Pin::new(&mut self.socket).poll_write_vectored(context, &slices))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            while let Some(part) = self.outgoing.pop_front_if(|part| part.len() <= written) {
                written -= part.len();
            }
            self.outgoing.iter_mut().take(1).for_each(|part| part.advance(written));
            self.restart_timer();
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        loop {
            let read = match &mut self.incoming {
                Incoming::Length(bytes, 4) => {
                    let length = u32::from_be_bytes(*bytes) as usize;
                    if length > LARGEST_FRAME {
                        return Poll::Ready(Err(io::Error::other("its answer is not in Kafka's protocol")));
                    }
                    self.incoming = Incoming::Body(buffers::take(length), length);
                    continue;
                }
                Incoming::Length(bytes, filled) => {
                    let read = ready!(pin!(self.socket.read(&mut bytes[*filled..])).poll(context))?;
                    *filled += read;
                    read
                }
                Incoming::Body(body, length) if body.len() == *length => {
                    let frame = buffers::share(std::mem::take(body));
                    self.incoming = Incoming::Length([0; 4], 0);
                    return Poll::Ready(Ok(frame));
                }
                Incoming::Body(body, length) => {
                    let missing = *length - body.len();
                    ready!(pin!(self.socket.read_buf(&mut body.limit(missing))).poll(context))?
                }
            };
            if read == 0 {
                return Poll::Ready(Err(io::Error::other("it closed the connection")));
            }
            self.restart_timer();
        }
    }
}
