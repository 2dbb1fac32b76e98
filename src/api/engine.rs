//! Asking the engine, with a bound on the wait.

use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};
use trifurca_model::{Refusal, Reply, Request};

use super::error::Error;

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
pub struct Engine(mpsc::Sender<AdminCall>);

impl Engine {
    pub fn new(calls: mpsc::Sender<AdminCall>) -> Self {
        Self(calls)
    }

    pub async fn ask(&self, namespace: &str, request: Request) -> Result<Reply, Error> {
        let (reply, answer) = oneshot::channel();
        let call = AdminCall { namespace: namespace.to_owned(), request, reply };
        let exchange = async {
            self.0.send(call).await.ok()?;
            answer.await.ok()
        };
        let message = match tokio::time::timeout(ANSWER_TIME, exchange).await {
            Ok(Some(answer)) => return Ok(answer?),
            Ok(None) => "the broker is shutting down".to_owned(),
            Err(_) => format!(
                "the broker did not answer within {ANSWER_TIME:?}; a change may still take effect"
            ),
        };
        Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message))
    }
}
