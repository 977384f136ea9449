//! The AM's HTTP server. It checks each call's proof, and passes the call on.

use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use grete_model::Result;
use grete_model::control::{Call, CommandCall, Heartbeat, PROOF_HEADER, Secret, StatusQuery};
use grete_model::messages::WorkerReport;
use tokio::net::TcpListener;

use crate::master::Handle;

/// Enough for the heartbeat of a container with 50,000 tasks.
const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Server {
    master: Handle,
    secret: Secret,
    job: String,
}

pub async fn serve(listener: TcpListener, master: Handle, secret: Secret, job: String) -> Result<()> {
    let router = Router::new()
        .route("/", get(summary))
        .route(
            Heartbeat::PATH,
            post(|server, request| signed(server, request, |master, call| async move { master.heartbeat(call).await })),
        )
        .route(
            StatusQuery::PATH,
            post(|server, request| {
                signed(server, request, |master, StatusQuery {}| async move { master.status().await })
            }),
        )
        .route(
            CommandCall::PATH,
            post(|server, request| {
                signed(server, request, |master, CommandCall { turn, command }| async move {
                    master.give(Some(turn), command).await
                })
            }),
        )
        .with_state(Server { master, secret, job });
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

async fn signed<C: Call, F: Future<Output = Option<C::Answer>>>(
    State(server): State<Server>,
    request: Request,
    answer: impl FnOnce(Handle, C) -> F,
) -> Result<Response, StatusCode> {
    let proof = request.headers().get(PROOF_HEADER).and_then(|proof| proof.to_str().ok());
    let proof = proof.ok_or(StatusCode::FORBIDDEN)?.to_owned();
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(request.into_body(), MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    if !server.secret.verify(C::PATH, &body, proof.as_bytes()) {
        return Err(StatusCode::FORBIDDEN);
    }
    let call = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let answer = answer(server.master, call).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let body = serde_json::to_vec(&answer).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(PROOF_HEADER, server.secret.prove(&proof, &body))], body).into_response())
}

/// The tracking page. Anyone may read it, so it holds no error messages, which can quote records.
async fn summary(State(server): State<Server>) -> Result<String, StatusCode> {
    let status = server.master.status().await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let total = WorkerReport::total(status.workers());
    Ok(format!(
        "{job} is {}\n{} tasks in {} containers, {:.0} records/s, lag {}\nSee `grete status {job}` for more.\n",
        status.state,
        status.tasks,
        status.containers.len(),
        total.rate_in,
        total.lag().unwrap_or(0),
        job = server.job,
    ))
}
