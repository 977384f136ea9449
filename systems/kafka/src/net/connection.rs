//! One connection: the versions agreed on, and requests matched to their responses.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use grete_core::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

use super::certificates::explain;
use super::wire::{Socket, Wire};
use super::{Api, check, text};

/// What the network may add to the time that a broker is given for a request.
const TRAVEL_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: Rc<str>,
    pub port: u16,
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// After an error, or with a request outstanding, it must be dropped rather than used for something else.
pub struct Connection {
    address: Address,
    wire: Wire,
    client_id: StrBytes,
    offered: ApiVersionsResponse,
    /// The correlation id and version of each request that awaits its response.
    outstanding: VecDeque<(i32, i16)>,
    last_id: i32,
    /// A while before its SASL session ends, a new connection takes its place and logs in anew.
    pub retire_at: Option<Instant>,
}

impl Connection {
    /// Agrees on versions with the broker at the other end of a socket.
    pub async fn start(
        address: &Address,
        socket: Box<dyn Socket>,
        client_id: &str,
        request_timeout: Duration,
    ) -> Result<Self> {
        let mut connection = Self {
            address: address.clone(),
            wire: Wire::new(socket, request_timeout + TRAVEL_TIME),
            retire_at: None,
            client_id: text(client_id),
            offered: ApiVersionsResponse::default(),
            outstanding: VecDeque::new(),
            last_id: 0,
        };
        connection.negotiate().await?;
        Ok(connection)
    }

    async fn negotiate(&mut self) -> Result<()> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(text("grete"))
            .with_client_software_version(text(env!("CARGO_PKG_VERSION")));
        self.send(&request, *ApiVersionsRequest::SPOKEN.end())?;
        let (mut body, version) = poll_fn(|context| self.poll_body::<ApiVersionsRequest>(context)).await?;
        // Only the error code can be read of such an answer, because it comes in version 0.
        if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes()) {
            return Err(self.mismatch::<ApiVersionsRequest>());
        }
        self.offered = ApiVersionsResponse::decode(&mut body, version).map_err(|error| lost(&self.address, error))?;
        check(self.offered.error_code, None, "", "list its versions")
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The newest version that both sides speak, up to a limit.
    pub fn version<R: Api>(&self, at_most: i16) -> Result<i16> {
        let offered = self.offered.api_keys.iter().find(|api| api.api_key == R::KEY as i16);
        let newest = offered.map(|api| (api.min_version, api.max_version.min(at_most).min(*R::SPOKEN.end())));
        match newest {
            Some((oldest, newest)) if newest >= oldest.max(*R::SPOKEN.start()) => Ok(newest),
            _ => Err(self.mismatch::<R>()),
        }
    }

    pub fn speaks<R: Api>(&self) -> bool {
        self.version::<R>(i16::MAX).is_ok()
    }

    fn mismatch<R: Api>(&self) -> Error {
        let name = R::KEY;
        Error::permanent(format!("the Kafka broker at {} speaks no version of {name:?} that Grete does", self.address))
            .remedy("use the client port of a broker from Kafka 2.4 to 4.x")
    }

    /// The level at which the whole cluster has turned a feature on.
    pub fn feature(&self, name: &str) -> i16 {
        let found = self.offered.finalized_features.iter().find(|feature| feature.name == *name);
        found.map_or(0, |feature| feature.max_version_level)
    }

    pub fn is_reusable(&mut self) -> bool {
        self.outstanding.is_empty() && self.retire_at.is_none_or(|at| Instant::now() < at) && self.wire.is_open()
    }

    /// Takes note of a response's `throttle_time_ms`, and gives that time.
    pub fn throttle(&mut self, milliseconds: i32) -> Duration {
        let pause = Duration::from_millis(milliseconds.max(0) as u64);
        if !pause.is_zero() {
            tracing::debug!("the Kafka broker at {} throttles us for {pause:?}", self.address);
            self.wire.mute(pause);
        }
        pause
    }

    /// Whether the broker reads nothing from it, now and until after that time, because of a quota.
    pub fn is_muted_beyond(&self, time: std::time::Instant) -> bool {
        self.wire.is_muted_beyond(time)
    }

    pub async fn call<R: Api>(&mut self, request: &R) -> Result<R::Response> {
        self.call_in(request, self.version::<R>(i16::MAX)?).await
    }

    pub async fn call_in<R: Api>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        self.send(request, version)?;
        poll_fn(|context| self.poll_response::<R>(context)).await
    }

    fn send<R: Api>(&mut self, request: &R, version: i16) -> Result<()> {
        let mut body = Vec::new();
        request.encode(&mut body, version).map_err(Error::permanent)?;
        self.send_encoded::<R>(vec![body.into()], version)
    }

    /// Queues a request whose body is in pieces. It leaves while the response is polled for.
    pub fn send_encoded<R: Api>(&mut self, body: Vec<Bytes>, version: i16) -> Result<()> {
        self.last_id = self.last_id.checked_add(1).unwrap_or(0);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(self.last_id)
            .with_client_id(Some(self.client_id.clone()));
        let mut head = vec![0; 4];
        header.encode(&mut head, R::header_version(version)).map_err(Error::permanent)?;
        let length = head.len() - 4 + body.iter().map(Bytes::len).sum::<usize>();
        head.as_mut_slice().put_u32(length as u32);
        if self.outstanding.is_empty() {
            self.wire.restart_timer();
        }
        self.wire.queue([head.into()].into_iter().chain(body));
        self.outstanding.push_back((self.last_id, version));
        Ok(())
    }

    /// The response to the oldest outstanding request.
    pub fn poll_response<R: Api>(&mut self, context: &mut Context<'_>) -> Poll<Result<R::Response>> {
        let (mut body, version) = ready!(self.poll_body::<R>(context))?;
        Poll::Ready(R::Response::decode(&mut body, version).map_err(|error| lost(&self.address, error)))
    }

    fn poll_body<R: Api>(&mut self, context: &mut Context<'_>) -> Poll<Result<(Bytes, i16)>> {
        let mut frame = ready!(self.wire.poll_frame(context)).map_err(|error| broken(&self.address, &error))?;
        let answers = |&mut (id, version): &mut (i32, i16)| {
            let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
            header.is_ok_and(|header| header.correlation_id == id)
        };
        Poll::Ready(match self.outstanding.pop_front_if(answers) {
            Some((_, version)) => Ok((frame, version)),
            None => Err(lost(&self.address, "its answer fits no request")),
        })
    }
}

pub fn broken(address: &Address, error: &std::io::Error) -> Error {
    match explain(error) {
        Some(remedy) => {
            Error::permanent(format!("TLS with the Kafka broker at {address} has failed: {error}")).remedy(remedy)
        }
        None => lost(address, error),
    }
}

pub fn lost(address: &Address, cause: impl Display) -> Error {
    Error::transient(format!("cannot reach the Kafka broker at {address}: {cause}"))
        .remedy("check the address, that the broker runs, and that security.protocol is what its listener expects")
}
