//! Child processes, and requests to those that serve HTTP.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use super::{Reply, build_client, wait_until};

/// The value for `LEDGER_TOKEN` that [`ChildProcess::post`] authenticates with.
pub const ACCESS_TOKEN: &str = "ledger-token-for-tests";

/// A process that is killed on drop.
pub struct ChildProcess {
    pub child: Child,
    /// The base URL that the process serves, or empty.
    pub url: String,
}

impl ChildProcess {
    /// Sends a `GET` as an anonymous client.
    pub fn get(&self, path: &str) -> Reply {
        self.send_request(path, &[], None)
    }

    /// Sends a `POST` with [`ACCESS_TOKEN`].
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send_request(path, &[("authorization", &format!("Bearer {ACCESS_TOKEN}"))], Some(body))
    }

    /// Sends a `POST` if there is a `body`, and otherwise a `GET`.
    pub fn send_request(&self, path: &str, headers: &[(&str, &str)], body: Option<Value>) -> Reply {
        let client = build_client();
        let url = format!("{}{path}", self.url);
        let mut request = match body {
            Some(body) => client.post(&url).json(&body),
            None => client.get(&url),
        };
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = request.send().unwrap();
        let headers =
            response.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect();
        Reply { status: response.status().as_u16(), headers, body: response.text().unwrap() }
    }

    /// Does not wait for the process to exit.
    pub fn send_sigterm(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap().success());
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns a loopback port that was free during the call.
pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Spawns `command`, and waits until `port` accepts connections.
pub fn spawn_listener(command: &mut Command, port: u16) -> ChildProcess {
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let process = ChildProcess {
        child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")),
        url: format!("http://127.0.0.1:{port}"),
    };
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
