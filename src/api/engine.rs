//! Asking the engine, with a bound on the wait.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use trifurca_model::{Description, Refusal, Reply, Request};

use super::error::Error;
use super::json::Discarded;
use crate::space::Space;

const ANSWER_TIME: Duration = Duration::from_secs(10);

/// One request of the administrator's. Dropping it unanswered gives the client a 503.
#[derive(Debug)]
pub struct AdminCall {
    /// The namespace as the client spelled it, which may not exist.
    pub namespace: String,
    /// What is asked.
    pub request: Request,
    /// Closed once the client has stopped waiting.
    pub reply: oneshot::Sender<Result<Reply, Refusal>>,
}

/// The handlers' way to the engine.
#[derive(Clone, Debug)]
pub struct Engine {
    calls: mpsc::Sender<AdminCall>,
    /// The control thread tells the shards when this turns low, and when it recovers.
    pub space: watch::Sender<Space>,
    /// Held from reading settings to replacing them, so that no update undoes another.
    pub configuring: Arc<Mutex<()>>,
}

impl Engine {
    pub fn new(calls: mpsc::Sender<AdminCall>, space: watch::Sender<Space>) -> Self {
        Self { calls, space, configuring: Arc::default() }
    }

    /// Asks what is answered with one destination.
    pub async fn describe(&self, namespace: &str, request: Request) -> Result<Description, Error> {
        match self.ask(namespace, request).await? {
            Reply::Destination(description) => Ok(description),
            other => unreachable!("{other:?} is not a destination"),
        }
    }

    /// Asks for a deletion or a purge.
    pub async fn discard(&self, namespace: &str, request: Request) -> Result<Discarded, Error> {
        match self.ask(namespace, request).await? {
            Reply::Removed(discarded) => Ok(Discarded { discarded }),
            other => unreachable!("{other:?} does not tell what was removed"),
        }
    }

    pub async fn ask(&self, namespace: &str, request: Request) -> Result<Reply, Error> {
        self.ask_within(ANSWER_TIME, namespace, request).await
    }

    pub async fn ask_within(
        &self,
        time: Duration,
        namespace: &str,
        request: Request,
    ) -> Result<Reply, Error> {
        let (reply, answer) = oneshot::channel();
        let call = AdminCall { namespace: namespace.to_owned(), request, reply };
        let exchange = async {
            self.calls.send(call).await.ok()?;
            answer.await.ok()
        };
        let message = match tokio::time::timeout(time, exchange).await {
            Ok(Some(answer)) => return Ok(answer?),
            Ok(None) => "the broker is shutting down".to_owned(),
            Err(_) => {
                format!("the broker did not answer within {time:?}; a change may still take effect")
            }
        };
        Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message))
    }
}
