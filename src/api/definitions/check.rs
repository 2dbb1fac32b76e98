//! What can be told of definitions without a broker.

use super::{NamespaceDefinitions, Unapplied};
use crate::api::changes::{namespaces, users};
use crate::api::definition::New;
use crate::api::error::Error;

impl NamespaceDefinitions {
    /// The names, settings, filters, rules and hashes that no broker would take.
    pub fn check(&self) -> Vec<Unapplied> {
        let hosts = self.server_names.clone().unwrap_or_default();
        let own = namespaces::checked(&self.name, &hosts, self.quotas.unwrap_or_default());
        let users =
            self.users.iter().map(|it| (format!("user {:?}", it.name), users::check(it.clone())));
        let parts = users
            .chain(destinations(&self.exchanges))
            .chain(destinations(&self.queues))
            .chain(destinations(&self.subscriptions))
            .chain(destinations(&self.streams))
            .chain(self.bindings.iter().map(|it| (it.what(), it.binding().map(drop))));
        std::iter::once((None, own.map(drop)))
            .chain(parts.map(|(what, result)| (Some(what), result)))
            .filter_map(|(what, result)| Some(Unapplied::new(&self.name, what, result.err()?)))
            .collect()
    }
}

fn destinations<N: New>(all: &[N]) -> impl Iterator<Item = (String, Result<(), Error>)> {
    all.iter()
        .map(|it| (format!("{} {:?}", N::KIND, it.name()), it.clone().into_definition().map(drop)))
}
