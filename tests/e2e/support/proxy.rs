//! A loopback proxy in front of Kafka brokers. It understands just enough to misbehave at chosen requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

pub const PRODUCE: i16 = 0;
pub const FETCH: i16 = 1;
pub const METADATA: i16 = 3;
pub const FIND_COORDINATOR: i16 = 10;
pub const API_VERSIONS: i16 = 18;
pub const INIT_PRODUCER_ID: i16 = 22;
pub const END_TXN: i16 = 26;
pub const WRITE_TXN_MARKERS: i16 = 27;

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// The connection is cut, and the broker never sees it.
    Lose,
    /// The broker carries it out, and the connection is cut.
    LoseAnswer,
    /// It is held back, and then passes.
    Delay(Duration),
    /// The connection is cut at once, but the broker still gets it later.
    Haunt(Duration),
}

/// Sees each request's API key and its bytes, which it may change.
type Rule = dyn FnMut(i16, &mut [u8]) -> Fate + Send;

struct Shared {
    /// Each broker's port, and the one that stands in for it.
    ports: Vec<(u16, u16)>,
    rule: Mutex<Box<Rule>>,
    hides_v2: AtomicBool,
    /// The newest version that brokers seem to speak of each request.
    caps: Mutex<Vec<(i16, i16)>>,
    closed: AtomicBool,
    /// Shared by the requests that haunt, until they are answered.
    ghosts: RwLock<()>,
}

pub struct Proxy(Arc<Shared>);

impl Proxy {
    pub fn new(brokers: &[u16]) -> Self {
        let listeners: Vec<_> =
            brokers.iter().map(|&broker| (broker, TcpListener::bind("127.0.0.1:0").unwrap())).collect();
        let shared = Arc::new(Shared {
            ports: listeners
                .iter()
                .map(|(broker, listener)| (*broker, listener.local_addr().unwrap().port()))
                .collect(),
            rule: Mutex::new(Box::new(|_, _| Fate::Pass)),
            hides_v2: AtomicBool::new(false),
            caps: Mutex::default(),
            closed: AtomicBool::new(false),
            ghosts: RwLock::default(),
        });
        for (broker, listener) in listeners {
            let shared = shared.clone();
            thread::spawn(move || {
                for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(Ordering::Relaxed)) {
                    let shared = shared.clone();
                    thread::spawn(move || shared.serve(client, broker));
                }
            });
        }
        Self(shared)
    }

    pub fn bootstrap(&self) -> String {
        self.0.ports.iter().map(|(_, port)| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    pub fn set_rule(&self, rule: impl FnMut(i16, &mut [u8]) -> Fate + Send + 'static) {
        *self.0.rule.lock().unwrap() = Box::new(rule);
    }

    /// Waits until the brokers have answered every request that haunts them.
    pub fn await_ghosts(&self) {
        drop(self.0.ghosts.write());
    }

    /// Makes the brokers seem to speak these requests up to these versions only. -1 hides a request.
    pub fn cap_versions(self, caps: &[(i16, i16)]) -> Self {
        *self.0.caps.lock().unwrap() = caps.to_vec();
        self
    }

    /// Makes the brokers seem to know only the first transaction protocol.
    pub fn hide_v2(self) -> Self {
        self.0.hides_v2.store(true, Ordering::Relaxed);
        self
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Relaxed);
        self.0.ports.iter().for_each(|(_, port)| drop(TcpStream::connect(("127.0.0.1", *port))));
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream, broker: u16) -> io::Result<()> {
        let mut broker = TcpStream::connect(("127.0.0.1", broker))?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        loop {
            let mut request = read_frame(&mut client)?;
            let api = i16::from_be_bytes([request[4], request[5]]);
            let fate = self.rule.lock().unwrap()(api, &mut request);
            let _ghost = matches!(fate, Fate::Haunt(_)).then(|| self.ghosts.read());
            match fate {
                Fate::Lose => return Ok(()),
                Fate::Delay(time) => thread::sleep(time),
                Fate::Haunt(time) => {
                    client.shutdown(Shutdown::Both)?;
                    thread::sleep(time);
                }
                Fate::Pass | Fate::LoseAnswer => {}
            }
            broker.write_all(&request)?;
            let mut response = read_frame(&mut broker)?;
            if fate == Fate::LoseAnswer {
                return Ok(());
            }
            self.disguise(api, &mut response);
            client.write_all(&response)?;
        }
    }

    fn disguise(&self, api: i16, response: &mut [u8]) {
        let address = |port: u16| [&b"127.0.0.1"[..], &u32::from(port).to_be_bytes()].concat();
        match api {
            METADATA | FIND_COORDINATOR => {
                self.ports.iter().for_each(|(real, ours)| replace(response, &address(*real), &address(*ours)));
            }
            API_VERSIONS => {
                if self.hides_v2.load(Ordering::Relaxed) {
                    replace(response, b"transaction.version", b"transaction.unknown");
                }
                // After length, id and error code come a count, and for each request its key, versions and tags.
                let count = usize::from(response[10]).saturating_sub(1);
                for entry in response[11..].chunks_exact_mut(7).take(count) {
                    for (api, newest) in self.caps.lock().unwrap().iter() {
                        if entry[..2] == api.to_be_bytes() {
                            entry[4..6].copy_from_slice(&newest.to_be_bytes());
                        }
                    }
                }
            }
            _ => {}
        }
    }
}

/// With its length in front.
fn read_frame(from: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    from.read_exact(&mut frame[4..])?;
    Ok(frame)
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}
