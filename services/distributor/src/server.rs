//! The accept loop, and the tasks that run beside it.

use std::sync::Arc;
use std::time::Duration;

use devral_service::http::{self, Limits};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::SWEEP_INTERVAL;
use crate::config::Config;
use crate::proxy::Proxy;
use crate::{admin, connection, replicas};

/// Serves until `shutdown`, then lets the requests in flight finish.
pub async fn serve(
    config: Config,
    public: TcpListener,
    admin_listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let proxy = Arc::new(Proxy::new(config));
    let mut background = JoinSet::new();
    background.spawn(sweep(proxy.clone()));
    let for_discovery = proxy.clone();
    background.spawn(async move {
        replicas::discover(&for_discovery.config, &for_discovery.fleet).await
    });
    let for_turns = proxy.clone();
    background.spawn(async move { for_turns.turnstile.run().await });
    let for_admin = proxy.clone();
    background.spawn(http::serve(
        admin_listener,
        Limits::default(),
        move |request, peer| admin::respond(for_admin.clone(), request, peer.ip()),
        std::future::pending(),
    ));

    tokio::select! {
        () = accept(public, &proxy) => {}
        () = shutdown => {}
    }
    tracing::info!("stopping, with {} clients", proxy.clients.count());
    proxy.clients.stop();
    let drained = async {
        while proxy.clients.count() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
    };
    if timeout(proxy.config.timeouts.response, drained)
        .await
        .is_err()
    {
        tracing::warn!("cut off {} clients", proxy.clients.count());
    }
    if let Some(log) = &proxy.access_log {
        log.flush().await;
    }
}

async fn accept(listener: TcpListener, proxy: &Arc<Proxy>) {
    // Clients wait in the backlog until there is somewhere to send them.
    let _none_found = timeout(proxy.config.checks.timeout, proxy.fleet.first_report()).await;
    loop {
        let (stream, peer) = http::accept(&listener).await;
        match proxy.clients.admit(peer.ip()) {
            Some(session) => drop(tokio::spawn(connection::serve(
                stream,
                session,
                proxy.clone(),
            ))),
            None => connection::turn_away(stream, peer.ip(), proxy),
        }
    }
}

/// One timer for all connections, so that no request pays for its own.
async fn sweep(proxy: Arc<Proxy>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        proxy.clients.sweep(&proxy.config.timeouts);
        for replica in proxy.fleet.all() {
            replica.close_idle(proxy.config.upstream_idle_timeout);
        }
    }
}
