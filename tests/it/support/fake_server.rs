//! An HTTP server on loopback that records every request, and lets a test intercept requests.

use std::{
    collections::BTreeMap,
    net::TcpListener,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use axum::{Router, extract, http::StatusCode, response::Response};
use serde_json::Value;
use tokio::sync::oneshot;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    /// `raw_body` parsed as JSON, or null.
    pub body: Value,
    pub raw_body: String,
    /// The response's status, or 0 until there is a response.
    pub status: u16,
}

impl Request {
    async fn from_incoming(incoming: extract::Request) -> Result<Self, axum::Error> {
        let (parts, body) = incoming.into_parts();
        let raw_body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await?.into()).unwrap();
        Ok(Self {
            method: parts.method.to_string(),
            path: parts.uri.path().into(),
            query: extract::Query::try_from_uri(&parts.uri).unwrap().0,
            headers: parts
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
                .collect(),
            body: serde_json::from_str(&raw_body).unwrap_or_default(),
            raw_body,
            status: 0,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.to_string() }
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    fn into_response(self) -> Response<String> {
        let mut response = Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        response.body(self.body).unwrap()
    }
}

/// Receives the request and the default handler, and returns the response.
type Interceptor = Arc<dyn Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync>;

pub struct FakeServer<State> {
    pub url: String,
    state: Arc<Mutex<State>>,
    requests: Arc<Mutex<Vec<Request>>>,
    interceptor: Arc<Mutex<Interceptor>>,
    /// Dropping it stops the server.
    _shutdown: oneshot::Sender<()>,
}

impl<State: Send + 'static> FakeServer<State> {
    /// Serves `handler` on a free port until the result is dropped.
    pub fn start(state: State, handler: fn(&mut State, &Request) -> Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (shutdown_sender, shutdown_receiver) = oneshot::channel();
        let interceptor: Interceptor = Arc::new(|_, default_handler| default_handler());
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(state.into()),
            requests: Arc::default(),
            interceptor: Arc::new(interceptor.into()),
            _shutdown: shutdown_sender,
        };
        let state = server.state.clone();
        let requests = server.requests.clone();
        let interceptor = server.interceptor.clone();
        let handle_request = move |request: Request| {
            let mut log = requests.lock().unwrap();
            let index = log.len();
            log.push(request.clone());
            drop(log);
            let interceptor = interceptor.lock().unwrap().clone();
            let reply = interceptor(&request, &|| handler(&mut state.lock().unwrap(), &request));
            requests.lock().unwrap()[index].status = reply.status;
            reply
        };
        thread::spawn(move || run_server(listener, handle_request, shutdown_receiver));
        server
    }

    pub fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Passes every later request to `interceptor`, which replaces the previous one.
    pub fn intercept_requests(
        &self,
        interceptor: impl Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync + 'static,
    ) {
        *self.interceptor.lock().unwrap() = Arc::new(interceptor);
    }

    /// Restores the default handler.
    pub fn clear_interceptor(&self) {
        self.intercept_requests(|_, default_handler| default_handler());
    }

    /// Every request received since the start, including those that await a response.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Runs `action`, and returns the requests received meanwhile.
    pub fn record_requests<T>(&self, action: impl FnOnce() -> T) -> Vec<Request> {
        let start_index = self.requests().len();
        action();
        self.requests().split_off(start_index)
    }

    /// Runs `action`, and returns the status of each request received meanwhile.
    pub fn record_statuses<T>(&self, action: impl FnOnce() -> T) -> Vec<u16> {
        self.record_requests(action).iter().map(|request| request.status).collect()
    }
}

/// Serves until the sender of `shutdown` is dropped. `handle_request` may block.
fn run_server(
    listener: TcpListener,
    handle_request: impl Fn(Request) -> Reply + Clone + Send + Sync + 'static,
    shutdown: oneshot::Receiver<()>,
) {
    let router = Router::new().fallback(move |incoming: extract::Request| async move {
        let request = Request::from_incoming(incoming).await.or(Err(StatusCode::BAD_REQUEST))?;
        let reply = tokio::task::spawn_blocking(move || handle_request(request)).await;
        reply.map(Reply::into_response).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    });
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).into_future());
        let _ = shutdown.await;
    });
    // Does not wait for a handler that a test has blocked.
    runtime.shutdown_background();
}
