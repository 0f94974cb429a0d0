//! The state that every route can extract.

use std::sync::Arc;

use crate::{config::AccessTokens, service::Service};

/// The secrets against which requests are authenticated.
pub struct Credentials {
    pub tokens: AccessTokens,
    /// `None` disables the webhook.
    pub webhook_secret: Option<String>,
}

/// The service and the credentials, shared by all requests.
#[derive(Clone)]
pub struct ServerState {
    pub service: Arc<Service>,
    pub credentials: Arc<Credentials>,
}
