//! The AM's server. On one port it has the page and the metrics over plain HTTP, and calls over TLS.

mod calls;
mod charts;
mod graph;
mod page;
mod prometheus;
mod sample;
mod tables;
mod viewers;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, COOKIE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use grete_control::Secret;
use grete_core::{Config, Result};
use grete_plan::Plan;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::handle::Handle;
use sample::Sample;
pub use sample::Samples;
pub use viewers::Viewers;

/// How long a client may take over the handshake or a request's head, or stay idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// The first byte of a TLS connection. No HTTP request starts with it.
const TLS_HANDSHAKE: u8 = 0x16;
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// What the pages are about.
pub struct Subject {
    pub plan: Arc<Plan>,
    pub config: Config,
    pub run: String,
}

#[derive(Clone)]
struct Server {
    tls: TlsAcceptor,
    pages: Router,
    pages_and_calls: Router,
    viewers: Option<Arc<Viewers>>,
}

/// Serves until the AM's runtime ends. Without `viewers`, anyone may read the pages.
pub fn start(
    mut listener: TcpListener,
    master: Handle,
    secret: &Secret,
    subject: Subject,
    viewers: Option<Viewers>,
) -> Result<Samples> {
    let samples = Samples::start(master.clone(), subject);
    let pages = Router::new()
        .route("/", page(&samples, "text/html; charset=utf-8", Sample::page))
        .route("/metrics", page(&samples, "text/plain; version=0.0.4; charset=utf-8", Sample::metrics));
    let server = Server {
        tls: secret.server()?.into(),
        pages_and_calls: calls::router(master).merge(pages.clone()),
        pages,
        viewers: viewers.map(Arc::new),
    };
    tokio::spawn(async move {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
            tokio::spawn(server.clone().attend(stream, peer.ip()));
        }
    });
    Ok(samples)
}

/// Readers get the latest sample, rendered once, so however many there are, they cost the state machine nothing.
fn page(samples: &Samples, kind: &'static str, render: fn(&Sample) -> axum::body::Bytes) -> MethodRouter {
    let samples = samples.clone();
    let headers = [
        (CONTENT_TYPE, kind),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get(async move |Query(query): Query<BTreeMap<String, String>>| {
        (headers, render(&*samples.other_than(query.get("after")).await))
    })
}

impl Server {
    /// Whatever goes wrong with a connection is its client's to report.
    async fn attend(self, stream: TcpStream, peer: IpAddr) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let mut first = [0];
        timeout(HEAD_TIMEOUT, stream.peek(&mut first)).await.ok()?.ok()?;
        if first == [TLS_HANDSHAKE] {
            serve(timeout(HEAD_TIMEOUT, self.tls.accept(stream)).await.ok()?.ok()?, self.pages_and_calls).await
        } else {
            serve(stream, self.pages.layer(from_fn_with_state((self.viewers, peer), admit))).await
        }
    }
}

/// Guards what is asked for without the run's secret.
async fn admit(
    State((viewers, peer)): State<(Option<Arc<Viewers>>, IpAddr)>,
    request: Request,
    next: Next,
) -> Response {
    if request.method() == Method::POST {
        return (StatusCode::FORBIDDEN, "Calls go over TLS, with the run's certificate.\n").into_response();
    }
    if let Some(viewers) = viewers {
        let cookies = request.headers().get(COOKIE).and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
        if !tokio::task::spawn_blocking(move || viewers.admit(peer, &cookies)).await.unwrap_or(false) {
            let refusal = "This page is for the job's owner and those in yarn.job.view.acl, through YARN's proxy.\n";
            return (StatusCode::FORBIDDEN, refusal).into_response();
        }
    }
    next.run(request).await
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> Option<()> {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await.ok()
}
