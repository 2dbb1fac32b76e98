//! Asking the engine, with a bound on the wait, and the checker of passwords.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, RwLock, mpsc, oneshot, watch};
use trifurca_logins::Verifier;
use trifurca_model::{
    AdminReply, AdminRequest, DEFAULT_NAMESPACE, Description, Finding, GroupReply, GroupReport,
    GroupRequest, Inquiry, Kind, Namespace, Page, Paged, Password, Proof, Refusal, Reply, Request,
    Secret, ShardMetrics, User,
};

use super::error::Error;
use super::json::Discarded;
use crate::space::Space;

const ANSWER_TIME: Duration = Duration::from_secs(10);

/// How many of a list the shards are asked about at a time, which bounds that turn of theirs.
const ITEMS_AT_ONCE: usize = 128;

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
    pub is_ready: watch::Receiver<bool>,
    pub data_dir: Arc<Path>,
    verifier: Verifier,
    /// Held from reading settings to replacing them, so that no update undoes another.
    /// Creations share it.
    pub configuring: Arc<RwLock<()>>,
}

impl Engine {
    pub fn new(
        calls: mpsc::Sender<AdminCall>,
        space: watch::Sender<Space>,
        is_ready: watch::Receiver<bool>,
        verifier: Verifier,
        data_dir: Arc<Path>,
    ) -> Self {
        Self { calls, space, is_ready, data_dir, verifier, configuring: Arc::default() }
    }

    pub async fn namespaces(&self) -> Result<Vec<Namespace>, Error> {
        match self.administer(DEFAULT_NAMESPACE, AdminRequest::Namespaces).await? {
            AdminReply::Namespaces(all) => Ok(all),
            other => unreachable!("{other:?} does not answer Namespaces"),
        }
    }

    pub async fn namespace(&self, name: &str) -> Result<Namespace, Error> {
        match self.administer(name, AdminRequest::Namespace).await {
            Ok(AdminReply::Namespaces(mut one)) => Ok(one.pop().expect("it has just that one")),
            Ok(other) => unreachable!("{other:?} does not answer Namespace"),
            Err(error) if error.is_unknown_namespace() => Err(Error::unknown_namespace(name)),
            Err(error) => Err(error),
        }
    }

    pub async fn users(&self, namespace: &str, page: Page) -> Result<Paged<User>, Error> {
        match self.administer(namespace, AdminRequest::Users(page)).await? {
            AdminReply::Users(page) => Ok(page),
            other => unreachable!("{other:?} does not answer Users"),
        }
    }

    pub async fn all_users(&self, namespace: &str) -> Result<Vec<User>, Error> {
        gather(|page| self.users(namespace, page)).await
    }

    pub async fn user(&self, namespace: &str, name: &str) -> Result<User, Error> {
        let found = self.find_user(namespace, AdminRequest::User(name.into())).await?;
        found.ok_or_else(|| Error::not_found(format!("there is no user {name:?}")))
    }

    /// Asks what is answered with one user, or none.
    pub async fn find_user(
        &self,
        namespace: &str,
        request: AdminRequest,
    ) -> Result<Option<User>, Error> {
        match self.administer(namespace, request).await? {
            AdminReply::User(found) => Ok(found.map(Arc::unwrap_or_clone)),
            other => unreachable!("{other:?} is not a user"),
        }
    }

    pub async fn metrics(&self) -> Result<Vec<ShardMetrics>, Error> {
        match self.administer(DEFAULT_NAMESPACE, AdminRequest::Metrics).await? {
            AdminReply::Metrics(shards) => Ok(shards),
            other => unreachable!("{other:?} does not answer Metrics"),
        }
    }

    pub async fn groups(&self, namespace: &str) -> Result<Vec<GroupReport>, Error> {
        match self.ask(namespace, Request::Group(GroupRequest::ReportAll)).await? {
            Reply::Group(GroupReply::Reports(all)) => Ok(all),
            other => unreachable!("{other:?} does not answer ReportAll"),
        }
    }

    pub async fn destinations(
        &self,
        namespace: &str,
        kind: Kind,
        page: Page,
    ) -> Result<Paged<Description>, Error> {
        match self.administer(namespace, AdminRequest::Destinations(kind, page)).await? {
            AdminReply::Destinations(page) => Ok(page),
            other => unreachable!("{other:?} does not answer Destinations"),
        }
    }

    pub async fn all_destinations(
        &self,
        namespace: &str,
        kind: Kind,
    ) -> Result<Vec<Description>, Error> {
        gather(|page| self.destinations(namespace, kind, page)).await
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

    pub async fn administer(
        &self,
        namespace: &str,
        request: AdminRequest,
    ) -> Result<AdminReply, Error> {
        match self.ask(namespace, Request::Admin(request.into())).await? {
            Reply::Admin(reply) => Ok(*reply),
            other => unreachable!("{other:?} does not answer an operator's request"),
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
            Ok(None) => return Err(shutting_down()),
            Err(_) => {
                format!("the broker did not answer within {time:?}; a change may still take effect")
            }
        };
        Err(Error::unavailable(message))
    }

    /// Checks a password that `peer` has given for `account`.
    pub async fn verify(
        &self,
        peer: IpAddr,
        account: String,
        secret: Option<Secret>,
        password: Password,
    ) -> Result<Finding, Error> {
        let (done, finding) = oneshot::channel();
        let inquiry = Inquiry { peer, account, secret, proof: Proof::Password(password) };
        // The client may have gone.
        self.verifier.verify(inquiry, |finding| drop(done.send(finding)));
        finding.await.map_err(|_| shutting_down())
    }

    pub async fn hash(&self, password: Password) -> Result<Secret, Error> {
        let (done, secret) = oneshot::channel();
        self.verifier.hash(password, |secret| drop(done.send(secret)));
        secret.await.map_err(|_| shutting_down())
    }
}

/// The items of all pages.
async fn gather<T, F>(read: impl Fn(Page) -> F) -> Result<Vec<T>, Error>
where
    F: Future<Output = Result<Paged<T>, Error>>,
{
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let Paged { items, next } = read(Page { after, limit: ITEMS_AT_ONCE }).await?;
        all.extend(items);
        after = next;
        if after.is_none() {
            return Ok(all);
        }
    }
}

/// Does work that would keep the control thread from its other duties.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    // One at a time, since its thread shares the shards' cores.
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    done.await.map_err(|_| shutting_down())
}

fn shutting_down() -> Error {
    Error::unavailable("the broker is shutting down")
}
