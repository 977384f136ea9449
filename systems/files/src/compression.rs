//! The compressed files that Hadoop's text input reads, and xz.

mod damage;

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::bufread::{GzDecoder, ZlibDecoder};
use grete_core::{choices, setting};

use self::damage::Unending;
pub(crate) use self::damage::is_broken_off;

/// Hadoop reads snappy and LZ4 into buffers of 256 KiB, which must also hold text that compresses badly.
const BLOCK_BYTES: usize = 128 << 10;
const LONGEST_BLOCK: usize = 64 << 20;
/// Twice what `xz -9` needs.
const XZ_MEMORY_KIB: u32 = 130 << 10;

const SNAPPY_FRAMES: &[u8] = b"\xff\x06\0\0sNaPpY";
const LZ4_FRAMES: &[u8] = b"\x04\x22\x4d\x18";

setting! {
    /// How an output's part files are compressed.
    pub COMPRESSION: Compression = ["streams.*.compression"];
}

choices! {
    /// A way to compress a file.
    pub enum Compression {
        /// gzip.
        Gzip = "gzip",
        /// zlib, which is Hadoop's default.
        Deflate = "deflate",
        /// bzip2.
        Bzip2 = "bzip2",
        /// Zstandard.
        Zstd = "zstd",
        /// xz.
        Xz = "xz",
        /// Snappy, in Hadoop's blocks.
        Snappy = "snappy",
        /// LZ4, in Hadoop's blocks.
        Lz4 = "lz4",
    }
}

impl Compression {
    const ALL: [Self; 7] = [Self::Gzip, Self::Deflate, Self::Bzip2, Self::Zstd, Self::Xz, Self::Snappy, Self::Lz4];

    /// How the names of such files end.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Deflate => ".deflate",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
            Self::Xz => ".xz",
            Self::Snappy => ".snappy",
            Self::Lz4 => ".lz4",
        }
    }

    /// What a file's name suggests.
    pub fn of_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Self::ALL.into_iter().find(|compression| name.ends_with(compression.suffix()))
    }

    /// What a file's first bytes say. Three of Hadoop's formats have no mark, and go by the name.
    pub(crate) fn of_file(name: &str, head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a frame to be skipped, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P") =>
            {
                Some(Self::Bzip2)
            }
            _ if head.starts_with(b"\xfd7zXZ\0") => Some(Self::Xz),
            _ if head.starts_with(SNAPPY_FRAMES) => Some(Self::Snappy),
            _ if head.starts_with(LZ4_FRAMES) => Some(Self::Lz4),
            _ => Self::of_name(name).filter(|named| matches!(named, Self::Deflate | Self::Snappy | Self::Lz4)),
        }
    }

    /// Reads all of a file, which may be several that were joined.
    pub(crate) fn decoder(self, file: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        damage::explaining(self, file, |file| self.bare_decoder(BufReader::new(file)))
    }

    fn bare_decoder<R: BufRead + Send + 'static>(self, mut file: R) -> io::Result<Box<dyn Read + Send>> {
        let head = file.fill_buf()?;
        Ok(match self {
            Self::Gzip => Members::boxed(file, GzDecoder::new, GzDecoder::into_inner)?,
            Self::Deflate => Members::boxed(file, ZlibDecoder::new, ZlibDecoder::into_inner)?,
            Self::Bzip2 => Members::boxed(file, bzip2::bufread::BzDecoder::new, bzip2::bufread::BzDecoder::into_inner)?,
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, XZ_MEMORY_KIB)),
            Self::Snappy if head.starts_with(SNAPPY_FRAMES) => Box::new(snap::read::FrameDecoder::new(file)),
            Self::Lz4 if head.starts_with(LZ4_FRAMES) => {
                // The library takes the file's end between two blocks for the frame's end.
                let begin = |file| lz4_flex::frame::FrameDecoder::new(Unending(file));
                Members::boxed(file, begin, |frame| frame.into_inner().0)?
            }
            Self::Snappy | Self::Lz4 => Box::new(Blocks { compression: self, file, block: io::Cursor::default() }),
        })
    }

    /// Compresses text into bytes that are whole by themselves, and also after others of their kind.
    pub(crate) fn compress(self, text: &[u8]) -> io::Result<Vec<u8>> {
        fn fed<W: Write>(mut encoder: W, text: &[u8]) -> io::Result<W> {
            encoder.write_all(text).map(|()| encoder)
        }
        let level = flate2::Compression::default();
        match self {
            Self::Gzip => fed(flate2::write::GzEncoder::new(Vec::new(), level), text)?.finish(),
            Self::Deflate => fed(flate2::write::ZlibEncoder::new(Vec::new(), level), text)?.finish(),
            Self::Bzip2 => fed(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best()), text)?.finish(),
            Self::Zstd => zstd::encode_all(text, 0),
            Self::Xz => {
                fed(lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1))?, text)?.finish()
            }
            Self::Snappy | Self::Lz4 => {
                let mut blocks = Vec::new();
                for block in text.chunks(BLOCK_BYTES) {
                    let packed = match self {
                        Self::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
                        _ => lz4_flex::block::compress(block),
                    };
                    blocks
                        .extend([block.len(), packed.len()].into_iter().flat_map(|bytes| (bytes as u32).to_be_bytes()));
                    blocks.extend(packed);
                }
                Ok(blocks)
            }
        }
    }
}

/// Compressed streams, one after the other. Tapes and some tools pad them with zeros.
struct Members<R, D> {
    /// Absent after the last.
    member: Option<D>,
    begin: fn(R) -> D,
    end: fn(D) -> R,
}

impl<R: BufRead + 'static, D: Read + Send + 'static> Members<R, D> {
    fn boxed(file: R, begin: fn(R) -> D, end: fn(D) -> R) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Self { member: after_padding(file)?.map(begin), begin, end }))
    }
}

/// The rest of a file, unless that is only zeros.
fn after_padding<R: BufRead>(mut file: R) -> io::Result<Option<R>> {
    loop {
        match file.fill_buf()? {
            [] => return Ok(None),
            [0, ..] => file.consume(1),
            _ => return Ok(Some(file)),
        }
    }
}

impl<R: BufRead, D: Read> Read for Members<R, D> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.member.take() {
            let read = member.read(into);
            if into.is_empty() || !matches!(read, Ok(0)) {
                self.member = Some(member);
                return read;
            }
            self.member = after_padding((self.end)(member))?.map(self.begin);
        }
        Ok(0)
    }
}

/// Hadoop's blocks: each is its text's length, then pieces that follow their own lengths.
struct Blocks<R> {
    compression: Compression,
    file: R,
    block: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Blocks<R> {
    fn damaged(&self) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("it is not in Hadoop's {} format", self.compression))
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.file.read_exact(&mut bytes)?;
        Some(u32::from_be_bytes(bytes) as usize).filter(|length| *length <= LONGEST_BLOCK).ok_or_else(|| self.damaged())
    }

    fn read_block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = vec![0; self.length()?];
        let mut filled = 0;
        while filled < block.len() {
            let mut packed = vec![0; self.length()?];
            self.file.read_exact(&mut packed)?;
            let unpacked = match self.compression {
                Compression::Snappy => snap::raw::Decoder::new().decompress(&packed, &mut block[filled..]).ok(),
                _ => lz4_flex::block::decompress_into(&packed, &mut block[filled..]).ok(),
            };
            filled += unpacked.ok_or_else(|| self.damaged())?;
        }
        Ok(block)
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.file.fill_buf()?.is_empty() {
            self.block = io::Cursor::new(self.read_block()?);
        }
        self.block.read(into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(name: &str, bytes: Vec<u8>) -> io::Result<String> {
        io::read_to_string(Compression::of_file(name, &bytes).unwrap().decoder(io::Cursor::new(bytes))?)
    }

    #[test]
    fn joined_files_read_back_whole_and_cut_ones_not_at_all() {
        let long = String::from_iter((0..30_000).map(|line| format!("{line}\n")));
        for compression in Compression::ALL {
            let name = format!("part{}", compression.suffix());
            let joined = [&long, "last\n"].map(|text| compression.compress(text.as_bytes()).unwrap()).concat();
            assert!(unpack(&name, joined.clone()).unwrap() == format!("{long}last\n"), "{name}");
            assert!(unpack(&name, joined[..joined.len() - 3].to_vec()).is_err(), "{name}");
        }
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_said_to_break_off() {
        let text = b"a few words, and a few words more\n";
        let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frame.write_all(text).unwrap();
        let files = Compression::ALL.map(|compression| (compression, compression.compress(text).unwrap()));
        for (compression, whole) in files.into_iter().chain([(Compression::Lz4, frame.finish().unwrap())]) {
            assert_eq!(unpack(compression.suffix(), whole.clone()).unwrap().as_bytes(), text);
            for length in 10..whole.len() {
                let error = unpack(compression.suffix(), whole[..length].to_vec()).unwrap_err();
                assert!(is_broken_off(&error), "{compression} at {length}: {error}");
            }
        }
    }

    #[test]
    fn a_whole_file_with_a_wrong_byte_is_said_to_be_damaged() {
        for compression in [Compression::Gzip, Compression::Bzip2, Compression::Xz] {
            let mut file = compression.compress(b"a line\n").unwrap();
            let place = file.len() - 3;
            file[place] ^= 0xff;
            let error = unpack("", file).unwrap_err().to_string();
            assert!(error.starts_with(&format!("its {compression} data is damaged")), "{error}");
        }
    }

    #[test]
    fn zeros_may_follow_gzip_but_other_bytes_may_not() {
        let packed = Compression::Gzip.compress(b"x\n").unwrap();
        assert_eq!(unpack("", [&packed[..], &[0; 512]].concat()).unwrap(), "x\n");
        assert!(unpack("", [&packed[..], b"\0\0more lines, which would be lost\n"].concat()).is_err());
    }
}
