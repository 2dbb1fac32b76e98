//! Creating and changing namespaces.

use std::collections::BTreeSet;

use trifurca_model::{AdminRequest, DEFAULT_NAMESPACE, Namespace, Quotas};

use crate::api::access::{Caller, Need};
use crate::api::engine::Engine;
use crate::api::error::Error;

/// A checked namespace. Host names have no case, so any is taken.
pub fn checked(name: &str, hosts: &BTreeSet<String>, quotas: Quotas) -> Result<Namespace, Error> {
    let server_names = hosts.iter().map(|host| host.to_ascii_lowercase()).collect();
    let namespace = Namespace { name: name.into(), server_names, quotas };
    namespace.check()?;
    Ok(namespace)
}

pub async fn create(engine: &Engine, caller: &Caller, new: Namespace) -> Result<(), Error> {
    caller.check(Need::BrokerAdmin)?;
    engine.administer(DEFAULT_NAMESPACE, AdminRequest::CreateNamespace(new)).await.map(drop)
}

/// Tells whether anything was different.
pub async fn update(
    engine: &Engine,
    caller: &Caller,
    name: &str,
    server_names: Option<BTreeSet<String>>,
    quotas: impl FnOnce(Quotas) -> Quotas,
) -> Result<bool, Error> {
    let _turn = engine.configuring.write().await;
    let old = engine.namespace(name).await?;
    let new =
        checked(name, server_names.as_ref().unwrap_or(&old.server_names), quotas(old.quotas))?;
    if new == old {
        return Ok(false);
    }
    caller.check(Need::BrokerAdmin)?;
    engine.administer(name, AdminRequest::UpdateNamespace(new)).await.map(|_| true)
}
