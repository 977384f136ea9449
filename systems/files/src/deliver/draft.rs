//! A part file that is being written, under its hidden name.

use std::io::{self, Write};
use std::path::PathBuf;

use grete_core::Result;

use super::encoding::Encoding;
use crate::Compression;
use crate::file_system::{FileSystem, NewFile, failed};

pub struct Draft {
    path: PathBuf,
    encoder: Encoder,
}

enum Encoder {
    Text(Option<Compression>, Counted),
    #[cfg(feature = "parquet")]
    Parquet(Box<grete_parquet::FileWriter<Counted>>),
}

impl Draft {
    pub fn begin(disk: &dyn FileSystem, path: PathBuf, encoding: &Encoding) -> Result<Self> {
        let file = disk.create(&path).map_err(|error| failed("write", &path, error))?;
        let file = Counted { file: Some(file), bytes: 0, failure: None };
        let encoder = match encoding {
            Encoding::Text { compression, .. } => Encoder::Text(*compression, file),
            #[cfg(feature = "parquet")]
            Encoding::Parquet(layout, codec) => {
                Encoder::Parquet(grete_parquet::FileWriter::new(layout, *codec, file)?.into())
            }
        };
        Ok(Self { path, encoder })
    }

    /// Adds whole records, as the spool has them.
    pub fn append(&mut self, records: &[u8]) -> Result<()> {
        let appended = match &mut self.encoder {
            Encoder::Text(compression, file) => {
                let packed = compression.map(|compression| compression.compress(records)).transpose()?;
                file.write_all(packed.as_deref().unwrap_or(records)).map_err(Into::into)
            }
            #[cfg(feature = "parquet")]
            Encoder::Parquet(file) => file.append(records),
        };
        self.check().and(appended)
    }

    /// Makes the file durable, and gives its size.
    pub fn finish(mut self) -> Result<usize> {
        #[cfg(feature = "parquet")]
        if let Encoder::Parquet(file) = &mut self.encoder {
            let ended = file.finish();
            self.check().and(ended)?;
        }
        let file = self.file().file.take().expect("a draft is finished once");
        file.finish().map_err(|error| failed("write", &self.path, error))?;
        Ok(self.file().bytes)
    }

    fn check(&mut self) -> Result<()> {
        self.file().failure.take().map_or(Ok(()), |error| Err(failed("write", &self.path, error)))
    }

    fn file(&mut self) -> &mut Counted {
        match &mut self.encoder {
            Encoder::Text(_, file) => file,
            #[cfg(feature = "parquet")]
            Encoder::Parquet(file) => file.inner_mut(),
        }
    }
}

/// Counts what is written, and keeps a failure's kind, which an encoder would hide.
struct Counted {
    file: Option<Box<dyn NewFile>>,
    bytes: usize,
    failure: Option<io::Error>,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = self.file.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let written = file.write(bytes).map_err(|error| self.failure.get_or_insert(error).kind())?;
        self.bytes += written;
        Ok(written)
    }

    /// Finishing the file does that.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
