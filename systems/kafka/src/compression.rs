//! Kafka's four codecs. They cover a batch's records, never its header.

use std::io::{self, Read, Write};

use grete_core::choices;
use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

/// Opens snappy data in the framing that Java's client writes. Two 32-bit versions follow it.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

choices! {
    /// How a batch's records are compressed.
    pub enum Codec {
        None = "none",
        Gzip = "gzip",
        Snappy = "snappy",
        Lz4 = "lz4",
        Zstd = "zstd",
    }
}

impl Codec {
    /// In the order of the numbers that a batch's attributes give them.
    const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    pub fn of_attributes(attributes: u16) -> Option<Codec> {
        Codec::ALL.get(usize::from(attributes & 0b111)).copied()
    }

    /// Appends the compressed form of `plain` to `out`.
    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Codec::None => out.extend_from_slice(plain),
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Snappy => {
                let start = out.len();
                out.resize(start + snap::raw::max_compress_len(plain.len()), 0);
                let length = snap::raw::Encoder::new().compress(plain, &mut out[start..])?;
                out.truncate(start + length);
            }
            Codec::Lz4 => {
                // Java reads independent blocks only.
                let frame = FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Zstd => {
                let mut tail = io::Cursor::new(out);
                tail.set_position(tail.get_ref().len() as u64);
                tail.get_mut().reserve(zstd::zstd_safe::compress_bound(plain.len()));
                zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?.compress_to_buffer(plain, &mut tail)?;
            }
        }
        Ok(())
    }

    /// Appends the plain form of `packed` to `out`, unless it is longer than `limit`.
    pub fn decompress(self, packed: &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Codec::None => read_bounded(packed, limit, out),
            Codec::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(packed), limit, out),
            Codec::Snappy => decompress_snappy(packed, limit, out),
            Codec::Lz4 => read_bounded(FrameDecoder::new(packed), limit, out),
            Codec::Zstd => read_bounded(zstd::Decoder::with_buffer(packed)?, limit, out),
        }
    }
}

fn too_large(limit: usize) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it expands to more than {limit} bytes"))
}

fn read_bounded(decoder: impl Read, limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    if decoder.take(limit as u64 + 1).read_to_end(out)? > limit { Err(too_large(limit)) } else { Ok(()) }
}

fn decompress_snappy(packed: &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let first = out.len();
    let mut append = |block: &[u8]| {
        let start = out.len();
        let end = start.saturating_add(snap::raw::decompress_len(block)?);
        if end - first > limit {
            return Err(too_large(limit));
        }
        out.resize(end, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
        Ok(())
    };
    let Some(framed) = packed.strip_prefix(XERIAL_MAGIC) else { return append(packed) };
    let cut_short = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut blocks = framed.get(8..).ok_or_else(cut_short)?;
    while !blocks.is_empty() {
        let (length, rest) = blocks.split_first_chunk().ok_or_else(cut_short)?;
        let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        append(block)?;
        blocks = rest;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_appends_and_stops_at_the_limit() {
        let plain = b"all work and no play ".repeat(10_000);
        for codec in &Codec::ALL[1..] {
            let mut packed = b"header".to_vec();
            codec.compress(&plain, &mut packed).unwrap();
            assert!(packed.len() < plain.len() / 10, "{codec}");

            let mut out = b"header".to_vec();
            codec.decompress(&packed[6..], plain.len(), &mut out).unwrap();
            assert_eq!(out, [b"header", &plain[..]].concat(), "{codec}");

            let error = codec.decompress(&packed[6..], plain.len() - 1, &mut Vec::new()).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::FileTooLarge, "{codec}");
        }
    }
}
