//! The loan API over HTTP.

mod input;
mod output;
mod route;

use std::time::{Duration, Instant};

use bytes::Bytes;
use devral_service::http::Reply;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Request;
use hyper::body::{Body, Incoming};

use crate::loan::{Operation, Outcome};
use crate::metrics::METRICS;
use crate::pool::Pool;
use output::Problem;
use route::Route;

pub const BODY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 16 << 10;

pub async fn respond(pool: &Pool, request: Request<Incoming>) -> Reply {
    let started = Instant::now();
    let route = Route::of(request.method(), request.uri().path());
    let name = route.as_ref().map_or("other", |route| route.name());
    let reply = match answer(pool, route, request).await {
        Ok(outcome) => output::outcome(outcome),
        Err(problem) => problem.reply(),
    };
    let status = reply.status();
    let labels = [name, status.as_str()];
    METRICS.requests.with_label_values(&labels).inc();
    METRICS
        .request_seconds
        .observe(started.elapsed().as_secs_f64());
    reply
}

async fn answer(
    pool: &Pool,
    route: Result<Route, Problem>,
    request: Request<Incoming>,
) -> Result<Outcome, Problem> {
    let (request, body) = request.into_parts();
    // Read on every route: an unread body would end a connection that the client means to keep.
    let body = read(body).await?;
    let operation = match route? {
        Route::Lend => Operation::Lend(input::terms(&body)?, input::key(&request.headers)?),
        Route::List => input::page(request.uri.query().unwrap_or_default())?,
        Route::Get(id) => Operation::Get(id),
        Route::Return(id) => Operation::Return(id),
    };
    Ok(pool.run(operation).await?)
}

async fn read(body: Incoming) -> Result<Bytes, Problem> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Problem::TooLarge(MAX_BODY_BYTES));
    }
    let whole = Limited::new(body, MAX_BODY_BYTES).collect();
    match tokio::time::timeout(BODY_TIMEOUT, whole).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Problem::TooLarge(MAX_BODY_BYTES)),
        Ok(Err(error)) => Err(Problem::Invalid(format!("cannot read the body: {error}"))),
        Err(_) => Err(Problem::SlowBody),
    }
}
