//! Standard input and output, as the stream `-`.

use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use grete_connector::system::{
    At, Extent, Framing, Location, Patience, Position, Reader, Sink, Source, StreamInfo, StreamSpec, System,
    SystemProvider, Target, Writer, async_trait,
};
use grete_core::batch::OutBatch;
use grete_core::{Config, Error, Result, Split, inventory};

use crate::StreamSettings;
use crate::read::{CsvSettings, Feed, FileReader, Input, Inputs, Start};

pub const URL: &str = "-";
const CLOSED_PIPE: &str = "whatever read the standard output has closed it";

static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);

inventory::submit!(SystemProvider { factories: &["console"], locate, open });

fn locate(url: &str) -> Result<Option<Location>> {
    Ok((url == URL).then(|| Location { settings: Vec::new(), stream: URL.to_owned() }))
}

fn open(name: &str, config: &Config, _: Patience) -> Result<Rc<dyn System>> {
    Ok(Rc::new(Console { csv: CsvSettings::of(name, config)?, settings: StreamSettings::new(config) }))
}

/// Whether an error only says that the reader of the standard output has had enough, as `head` does.
pub fn is_closed_pipe(error: &Error) -> bool {
    error.message().contains(CLOSED_PIPE)
}

/// Writes whole lines to the standard output in one call, so that other threads' lines do not land among them.
pub fn print(lines: &[u8]) -> Result<()> {
    io::stdout().write_all(lines).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::permanent(CLOSED_PIPE),
        _ => Error::permanent(format!("cannot write to the standard output: {error}")),
    })
}

pub fn read_twice() -> Error {
    Error::permanent("it cannot be read a second time").remedy("save it to a file, and read that")
}

struct Console {
    csv: CsvSettings,
    settings: StreamSettings,
}

struct Stdin;

impl Inputs for Stdin {
    fn find(&self, _: &Split, from: &Position, _: Framing) -> Result<Feed> {
        let resumed = from.offset > 0;
        let open = move || {
            if resumed || STDIN_TAKEN.swap(true, Ordering::Relaxed) {
                return Err(read_twice());
            }
            Ok(Box::new(io::stdin()) as Box<dyn Read + Send>)
        };
        Ok(Feed::Files(vec![Input { name: "the standard input".into(), start: Start::File, open: Box::new(open) }]))
    }
}

impl System for Console {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        false
    }
}

#[async_trait(?Send)]
impl Source for Console {
    fn extent(&self, _stream: &str) -> Extent {
        Extent::Fleeting
    }

    async fn describe(&self, _stream: &str) -> Result<Option<StreamInfo>> {
        Ok(Some(StreamInfo { partitions: 1, identity: None }))
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        crate::only_oldest(at)?;
        Ok(vec![Position::default(); splits.len()])
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(FileReader::new(Rc::new(Stdin), self.csv.clone(), self.settings.clone(), Rc::default()))
    }
}

#[async_trait(?Send)]
impl Sink for Console {
    fn is_text(&self) -> bool {
        true
    }

    async fn target(&self, _stream: &str) -> Result<Option<Target>> {
        Ok(Some(crate::TARGET))
    }

    async fn create(&self, _streams: &[StreamSpec]) -> Result<()> {
        Ok(())
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Stdout { lines: Vec::new() }))
    }
}

struct Stdout {
    lines: Vec<u8>,
}

#[async_trait(?Send)]
impl Writer for Stdout {
    async fn write(&mut self, _: &Split, batch: OutBatch) -> Result<()> {
        crate::write::render(batch, &mut self.lines)?;
        print(&self.lines)
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
