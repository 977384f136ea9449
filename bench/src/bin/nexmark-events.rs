//! Prints so many Nexmark events as JSON Lines, the same ones each time.

use std::io::{BufWriter, Write};

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;

fn main() -> grete::Result<()> {
    let count = std::env::args().nth(1).ok_or_else(|| grete::Error::config("usage: nexmark-events COUNT"))?;
    let config = NexmarkConfig { base_time: 1_700_000_000_000, ..NexmarkConfig::default() };
    let mut out = BufWriter::new(std::io::stdout().lock());
    for event in EventGenerator::new(config).take(count.parse()?) {
        serde_json::to_writer(&mut out, &event)?;
        out.write_all(b"\n")?;
    }
    Ok(out.flush()?)
}
