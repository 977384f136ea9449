//! The AM's HTTP server: signed calls from containers and commands, and the page and metrics that anyone may read.

mod calls;
mod charts;
mod graph;
mod page;
mod prometheus;
mod sample;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::routing::{MethodRouter, get};
use grete_control::Secret;
use grete_core::Config;
use grete_plan::Plan;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::master::Handle;
use sample::Sample;

/// How long a client may take over a request's head, or stay idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// What the pages are about.
pub struct Subject {
    pub plan: Arc<Plan>,
    pub config: Config,
    pub run: String,
}

pub async fn serve(listener: TcpListener, master: Handle, secret: Secret, subject: Subject) {
    let samples = sample::keep_sampling(master.clone(), subject);
    let router = calls::router(master, secret)
        .route("/", public(&samples, "text/html; charset=utf-8", Sample::page))
        .route("/metrics", public(&samples, "text/plain; version=0.0.4; charset=utf-8", Sample::metrics));
    accept(listener, router).await;
}

/// Readers get the latest sample, rendered once, so however many there are, they cost the state machine nothing.
fn public(
    samples: &watch::Receiver<Arc<Sample>>,
    kind: &'static str,
    render: fn(&Sample) -> axum::body::Bytes,
) -> MethodRouter {
    let samples = samples.clone();
    let headers = [
        (CONTENT_TYPE, kind),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get(async move || (headers, render(&samples.borrow())))
}

async fn accept(mut listener: TcpListener, router: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        // Without it, answers are only slower.
        let _ = stream.set_nodelay(true);
        tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())));
    }
}
