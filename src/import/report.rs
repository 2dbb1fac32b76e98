//! Tells what an import has done, or would do.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::Translation;
use crate::api::definitions::{Applied, Definitions, NamespaceDefinitions, Unapplied};
use crate::cli::{Exit, Target, output};

#[derive(Serialize)]
struct Plan {
    /// Without the passwords and their hashes.
    definitions: Definitions,
    problems: Vec<Unapplied>,
}

pub fn planned(target: &Target, translation: Translation) -> Result<ExitCode> {
    let Translation { mut namespaces, problems, .. } = translation;
    for user in namespaces.iter_mut().flat_map(|it| &mut it.users) {
        (user.password, user.password_hash) = (None, None);
    }
    let plan = Plan { definitions: Definitions::new(namespaces), problems: problems.0 };
    target.report(&plan, |Plan { definitions, problems }| {
        let head = counts(&NamespaceDefinitions::default()).map(|(label, _)| label).join(" ");
        let row = |it: &NamespaceDefinitions| {
            [it.name.clone()].into_iter().chain(counts(it).map(|it| it.1.to_string())).collect()
        };
        let rows = definitions.namespaces.iter().map(row);
        output::headed(&format!("NAMESPACE {head}"), rows) + &listed(problems)
    })?;
    Ok(status(&plan.problems))
}

pub fn applied(target: &Target, applied: &Applied) -> Result<ExitCode> {
    target.report(applied, |Applied { created, updated, unchanged, problems }| {
        format!("{created} created, {updated} updated, {unchanged} unchanged{}", listed(problems))
    })?;
    Ok(status(&applied.problems))
}

/// How many of each thing a namespace defines.
pub fn counts(it: &NamespaceDefinitions) -> [(&'static str, usize); 6] {
    [
        ("USERS", it.users.len()),
        ("QUEUES", it.queues.len()),
        ("STREAMS", it.streams.len()),
        ("SUBSCRIPTIONS", it.subscriptions.len()),
        ("EXCHANGES", it.exchanges.len()),
        ("BINDINGS", it.bindings.len()),
    ]
}

fn listed(problems: &[Unapplied]) -> String {
    if problems.is_empty() {
        return String::new();
    }
    let line = |it: &Unapplied| output::escape(format!("  {}: {}", it.what, it.message));
    let lines: Vec<_> = problems.iter().map(line).collect();
    format!("\n\nNot carried over as it was:\n{}", lines.join("\n"))
}

fn status(problems: &[Unapplied]) -> ExitCode {
    if problems.is_empty() { ExitCode::SUCCESS } else { Exit::Incomplete.into() }
}
