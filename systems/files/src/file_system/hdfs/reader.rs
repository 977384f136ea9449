//! Reads a file of HDFS, and goes on where it was after an outage.

use std::collections::VecDeque;
use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures_util::stream::{BoxStream, StreamExt};

use super::calls::Effect;
use super::{HANDFUL_BYTES, Place};

type Packets = BoxStream<'static, hdfs_native::Result<Bytes>>;

pub struct HdfsReader {
    place: Place,
    /// Where the packets at hand end.
    position: usize,
    /// The file's, when it was opened. One that is replaced meanwhile is not read on.
    length: usize,
    /// Absent after an error.
    rest: Option<Packets>,
    packets: VecDeque<Bytes>,
}

impl HdfsReader {
    pub fn open(place: Place, from: u64) -> io::Result<Self> {
        let file = place.call(Effect::Repeatable, |cluster, path| async move { cluster.client.read(&path).await })?;
        let length = file.file_length();
        let position = length.min(from as usize);
        let rest = Some(file.read_range_stream(position, length - position).boxed());
        Ok(Self { place, position, length, rest, packets: VecDeque::new() })
    }

    fn fetch(&mut self) -> io::Result<()> {
        let Self { position, length, .. } = *self;
        let (rest, packets) = self.place.call(Effect::Repeatable, |cluster, path| {
            let rest = self.rest.take();
            async move {
                let mut rest = match rest {
                    Some(rest) => rest,
                    None => match cluster.client.read(&path).await? {
                        file if file.file_length() == length => {
                            file.read_range_stream(position, length - position).boxed()
                        }
                        _ => return Err(hdfs_native::HdfsError::InvalidArgument(format!("{path} has been replaced"))),
                    },
                };
                let mut packets = VecDeque::new();
                let mut bytes = 0;
                while bytes < HANDFUL_BYTES
                    && let Some(packet) = rest.next().await.transpose()?
                {
                    bytes += packet.len();
                    packets.push_back(packet);
                }
                match bytes {
                    0 => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                    _ => Ok((rest, packets)),
                }
            }
        })?;
        self.position += packets.iter().map(Bytes::len).sum::<usize>();
        self.rest = Some(rest);
        self.packets = packets;
        Ok(())
    }
}

impl Read for HdfsReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.packets.is_empty() && self.position < self.length {
            self.fetch()?;
        }
        let mut filled = 0;
        while let Some(packet) = self.packets.front_mut().filter(|_| filled < into.len()) {
            let end = into.len().min(filled + packet.len());
            packet.copy_to_slice(&mut into[filled..end]);
            self.packets.pop_front_if(|packet| packet.is_empty());
            filled = end;
        }
        Ok(filled)
    }
}
