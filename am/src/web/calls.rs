//! Checks each call's proof, and passes the call on.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use grete_control::{Call, CommandCall, Heartbeat, PROOF_HEADER, QueryAnswer, Secret, StatusQuery};
use grete_core::query::StateQuery;
use tokio::sync::Semaphore;

use crate::master::Handle;

/// Enough for the heartbeat of a container with 50,000 tasks.
const MAX_BODY_BYTES: u64 = 16 << 20;
/// A body must be read before its proof can be checked, so only a few above this size are read at once.
const SMALL_BODY_BYTES: u64 = 64 << 10;
const LARGE_BODIES: usize = 4;
const BODY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Gate {
    master: Handle,
    secret: Secret,
    large_bodies: Arc<Semaphore>,
}

pub fn router(master: Handle, secret: Secret) -> Router {
    Router::new()
        .merge(route(async |master: Handle, call: Heartbeat| master.heartbeat(call).await))
        .merge(route(async |master: Handle, StatusQuery {}| master.status().await))
        .merge(route(async |master: Handle, CommandCall { turn, command }| master.give(Some(turn), command).await))
        .merge(route(async |master: Handle, query: StateQuery| master.query(query).await))
        .merge(route(async |master: Handle, answer: QueryAnswer| {
            master.found(answer);
            Some(())
        }))
        .with_state(Gate { master, secret, large_bodies: Arc::new(Semaphore::new(LARGE_BODIES)) })
}

fn route<C: Call + Send + 'static, F: Future<Output = Option<C::Answer>> + Send + 'static>(
    answer: impl Fn(Handle, C) -> F + Copy + Send + Sync + 'static,
) -> Router<Gate> {
    let handler = async move |State(gate): State<Gate>, request| -> Result<Response, StatusCode> {
        let (proof, call) = gate.admit(request).await?;
        let answer = answer(gate.master, call).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        let body = serde_json::to_vec(&answer).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok(([(PROOF_HEADER, gate.secret.prove(&proof, &body))], body).into_response())
    };
    Router::new().route(C::PATH, post(handler))
}

impl Gate {
    async fn admit<C: Call>(&self, request: Request) -> Result<(String, C), StatusCode> {
        let proof = request.headers().get(PROOF_HEADER).and_then(|proof| proof.to_str().ok());
        let proof = proof.ok_or(StatusCode::FORBIDDEN)?.to_owned();
        let length = request.body().size_hint().exact().ok_or(StatusCode::LENGTH_REQUIRED)?;
        if length > MAX_BODY_BYTES {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let read = async {
            let _turn = if length > SMALL_BODY_BYTES { self.large_bodies.acquire().await.ok() } else { None };
            to_bytes(request.into_body(), length as usize).await
        };
        let body = tokio::time::timeout(BODY_TIMEOUT, read).await;
        let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::BAD_REQUEST)?;
        if !self.secret.verify(C::PATH, &body, proof.as_bytes()) {
            return Err(StatusCode::FORBIDDEN);
        }
        Ok((proof, serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?))
    }
}
