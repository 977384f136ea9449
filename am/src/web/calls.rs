//! Passes calls on. Only those who have the run's secret get this far.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use grete_control::{Call, Command, Heartbeat, QueryAnswer, StatusQuery};
use grete_core::query::StateQuery;

use crate::handle::Handle;

/// Enough for the heartbeat of a container with 50,000 tasks.
const MAX_BODY_BYTES: usize = 16 << 20;

pub fn router(master: Handle) -> Router {
    Router::new()
        .merge(route(async |master: Handle, call: Heartbeat| master.heartbeat(call).await))
        .merge(route(async |master: Handle, StatusQuery {}| master.status().await))
        .merge(route(async |master: Handle, command: Command| master.command(command).await))
        .merge(route(async |master: Handle, query: StateQuery| master.query(query).await))
        .merge(route(async |master: Handle, answer: QueryAnswer| {
            master.found(answer);
            Some(())
        }))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(master)
}

fn route<C: Call + Send + 'static, F: Future<Output = Option<C::Answer>> + Send + 'static>(
    answer: impl Fn(Handle, C) -> F + Copy + Send + Sync + 'static,
) -> Router<Handle> {
    let handler = async move |State(master): State<Handle>, body: Bytes| -> Result<Response, Response> {
        let Json(call) = Json::from_bytes(&body).map_err(IntoResponse::into_response)?;
        let answer = answer(master, call).await.ok_or(StatusCode::SERVICE_UNAVAILABLE.into_response())?;
        Ok(Json(answer).into_response())
    };
    Router::new().route(C::PATH, post(handler))
}
