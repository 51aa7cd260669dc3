//! The two ports, and the drain.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use devral_service::admin::{self, Admin};
use devral_service::http::{self, Limits, Reply};
use devral_service::memory;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use tokio::net::TcpListener;

use crate::api;
use crate::config::Config;
use crate::pool::Pool;

/// Room for idle connections and for requests that are refused, beyond a full queue.
const SPARE_CONNECTIONS: usize = 1024;

struct Replica {
    pool: Arc<Pool>,
    draining: AtomicBool,
}

/// Serves until `shutdown`, then drains. Time to ready is measured from `started`.
pub async fn serve(
    config: Config,
    started: Instant,
    public: TcpListener,
    admin_listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let limits = Limits {
        connections: config.pool.size + config.pool.queue_limit + SPARE_CONNECTIONS,
        head_bytes: 32 << 10,
        drain_timeout: config.pool.deadline + api::BODY_TIMEOUT,
        ..Limits::default()
    };
    let (pool, mut tasks) = Pool::open(config.pool, started);
    let replica = Arc::new(Replica {
        pool,
        draining: AtomicBool::new(false),
    });
    tasks.spawn(admin::serve(admin_listener, replica.clone()));

    // Closing an idle connection could cross a request on its way here. So for a while every
    // response ends its connection instead, and the delay outlasts the distributor's memory of the
    // idle ones.
    let drained = async {
        shutdown.await;
        tracing::info!("draining");
        replica.draining.store(true, Relaxed);
        tokio::time::sleep(config.drain_delay).await;
    };
    let for_requests = replica.clone();
    let handler = move |request, _| for_requests.clone().respond(request);
    http::serve(public, limits, handler, drained).await;
}

impl Replica {
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let mut reply = match request.uri().path() {
            "/healthz" | "/readyz" => admin::respond(&self, &request),
            _ => api::respond(&self.pool, request).await,
        };
        if self.draining.load(Relaxed) {
            let close = HeaderValue::from_static("close");
            reply.headers_mut().insert(CONNECTION, close);
        }
        reply
    }
}

impl Admin for Replica {
    fn ready(&self) -> Result<(), String> {
        match self.draining.load(Relaxed) {
            true => Err("draining".into()),
            false => self.pool.ready(),
        }
    }

    fn refresh_metrics(&self) {
        self.pool.refresh_metrics();
        memory::report_own("replica");
    }
}
