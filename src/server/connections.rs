//! Accepts connections, with limits and timeouts so that slow clients cannot starve the others.

use std::{collections::VecDeque, time::Duration};

use anyhow::Result;
use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_io_timeout::TimeoutStream;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 32 << 10;
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that reads no byte of its response for this long is disconnected.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
/// At `MAX_CONNECTIONS`, the oldest connection is closed for a new one once it has reached this age.
const MIN_EVICTION_AGE: Duration = Duration::from_secs(2);
const EVICTION_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Serves each connection on `listener` with `router`, and never returns.
pub async fn accept_connections(mut listener: TcpListener, router: Router) -> Result<()> {
    let routes = TowerToHyperService::new(router);
    let mut connections = VecDeque::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        evict_oldest_connection(&mut connections).await;
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(WRITE_TIMEOUT));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), routes.clone());
        connections.push_back((Instant::now(), tokio::spawn(async move { drop(connection.await) })));
    }
}

/// Returns once there are fewer than `MAX_CONNECTIONS`, evicting the oldest if necessary.
async fn evict_oldest_connection(connections: &mut VecDeque<(Instant, JoinHandle<()>)>) {
    loop {
        connections.retain(|(_, task)| !task.is_finished());
        if connections.len() < MAX_CONNECTIONS {
            return;
        }
        match connections.pop_front_if(|(accepted_at, _)| accepted_at.elapsed() >= MIN_EVICTION_AGE) {
            Some((_, oldest)) => oldest.abort(),
            None => sleep(EVICTION_POLL_INTERVAL).await,
        }
    }
}
