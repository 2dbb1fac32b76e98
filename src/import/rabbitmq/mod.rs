//! RabbitMQ's definitions file, with a namespace for each virtual host.

mod arguments;
mod document;
mod pattern;
mod permissions;
mod policies;
#[cfg(test)]
mod tests;
mod topology;
mod users;
mod vhost;

use anyhow::{Result, ensure};
use trifurca_model::{DEFAULT_NAMESPACE, Quotas};

pub use self::document::SECTIONS;
use self::document::{Document, Parameter};
use self::policies::Policies;
use self::vhost::Vhost;
use super::{Problems, Translation};
use crate::api::definitions::NamespaceDefinitions;

const LIMITS: &str = "vhost-limits";

/// The global parameters that only name the cluster.
const LABELS: [&str; 4] =
    ["cluster_name", "cluster_tags", "imported_definition_hash_value", "internal_cluster_id"];

/// With `only`, one virtual host goes into that namespace, and nobody gets a role beyond it.
pub fn translate(
    mut document: Document,
    only: Option<&str>,
    has_policies: bool,
) -> Result<Translation> {
    let mut problems = Problems::default();
    let mut vhosts = Vhost::gather(&mut document, &mut problems);
    let vhosts = match only {
        Some(name) => {
            if vhosts.len() > 1 {
                vhosts.retain(|it| it.name == name || it.namespace() == name);
            }
            ensure!(vhosts.len() == 1, "it has no one vhost for the namespace {name:?}");
            vec![(name.to_owned(), vhosts.remove(0))]
        }
        None => vhost::assign(vhosts, &mut problems),
    };
    let users = users::Users::new(&document.users, &vhosts, only.is_none(), &mut problems);

    let mut namespaces = Vec::new();
    for (name, vhost) in &vhosts {
        let policies = Policies::new(vhost, has_policies, &mut problems);
        let mut namespace = topology::translate(vhost, &policies, &mut problems);
        namespace.name.clone_from(name);
        namespace.quotas = quotas(vhost, &mut problems);
        namespace.users = users.of(vhost, &namespace, &mut problems);
        note_the_rest(vhost, &mut problems);
        namespaces.push(namespace);
    }
    let administrators = users.into_broker_admins();
    if !administrators.is_empty() {
        if namespaces.iter().all(|it| it.name != DEFAULT_NAMESPACE) {
            let name = DEFAULT_NAMESPACE.into();
            namespaces.insert(0, NamespaceDefinitions { name, ..Default::default() });
        }
        let default = namespaces.iter_mut().find(|it| it.name == DEFAULT_NAMESPACE);
        default.expect("it was just added").users.extend(administrators);
    }
    for it in document.global_parameters.iter().filter(|it| !LABELS.contains(&&*it.name)) {
        problems.skip(format_args!("global parameter {:?}", it.name), "there is none like it");
    }
    Ok(Translation { namespaces, problems, is_foreign: true })
}

fn quotas(vhost: &Vhost, problems: &mut Problems) -> Option<Quotas> {
    let limits = vhost.parameters.iter().find(|it| it.component == LIMITS)?;
    let mut quotas = None;
    for (name, value) in document::table(&limits.value).unwrap_or_default() {
        match (name.as_str(), value.as_i64()) {
            (_, Some(..0)) => {}
            ("max-connections", Some(most)) => {
                quotas =
                    Some(Quotas { connections: Some(most.unsigned_abs()), ..Quotas::default() });
            }
            _ => problems.skip(vhost.item("limit", &name), "there is no such quota"),
        }
    }
    quotas
}

fn note_the_rest(vhost: &Vhost, problems: &mut Problems) {
    for Parameter { component, name, .. } in &vhost.parameters {
        if ![LIMITS, policies::OF_OPERATOR].contains(&component.as_str()) {
            problems.skip(vhost.item(component, name), "there is nothing like it");
        }
    }
    if let Some(kind @ ("quorum" | "stream")) = vhost.default_queue_type.as_deref() {
        let why = "clients that declare such queues must give x-queue-type";
        problems.skip(vhost.item("default queue type", kind), why);
    }
}
