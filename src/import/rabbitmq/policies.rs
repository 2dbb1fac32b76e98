//! Policies, which become part of the settings of what they match at the time of the import.

use std::cmp::Reverse;

use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::document::{self, Policy, Table};
use super::vhost::Vhost;
use crate::import::Problems;

/// The component of the parameters that are operator policies.
pub const OF_OPERATOR: &str = "operator_policy";

/// What a policy may be applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Classic,
    Quorum,
    Stream,
    Exchange,
}

/// The policies of a virtual host and then those of its operator, each from the highest priority.
pub struct Policies([Vec<Compiled>; 2]);

struct Compiled {
    name: String,
    pattern: Regex,
    apply_to: String,
    priority: i64,
    definition: Table,
}

impl Policies {
    pub fn new(vhost: &Vhost, are_wanted: bool, problems: &mut Problems) -> Self {
        let mut of_operator = Vec::new();
        for it in vhost.parameters.iter().filter(|it| it.component == OF_OPERATOR) {
            let fields = document::table(&it.value).map(Value::Object);
            match fields.and_then(Policy::deserialize) {
                Ok(policy) => of_operator.push(Policy { name: it.name.clone(), ..policy }),
                Err(error) => problems.skip(vhost.item("operator policy", &it.name), error),
            }
        }
        Self([("policy", &vhost.policies), ("operator policy", &of_operator)].map(|(kind, all)| {
            let mut compiled = Vec::new();
            for policy in all {
                let what = vhost.item(kind, &policy.name);
                match Regex::new(&policy.pattern) {
                    _ if !are_wanted => problems.skip(what, "--without-policies leaves it out"),
                    Err(_) => problems.skip(what, "its pattern cannot be read"),
                    Ok(pattern) => {
                        problems.add(what, "it applies to nothing that is created later");
                        compiled.push(Compiled::new(policy, pattern));
                    }
                }
            }
            compiled.sort_by_key(|it| Reverse(it.priority));
            compiled
        }))
    }

    /// The names and definitions of the one policy, and the one operator policy, that apply.
    pub fn of(&self, subject: Subject, name: &str) -> impl Iterator<Item = (&str, &Table)> {
        let best =
            self.0.iter().filter_map(move |all| all.iter().find(|it| it.applies(subject, name)));
        best.map(|it| (it.name.as_str(), &it.definition))
    }
}

impl Compiled {
    fn new(policy: &Policy, pattern: Regex) -> Self {
        Self {
            name: policy.name.clone(),
            pattern,
            apply_to: policy.apply_to.clone().unwrap_or_else(|| "all".into()),
            priority: policy.priority,
            definition: policy.definition.clone(),
        }
    }

    fn applies(&self, subject: Subject, name: &str) -> bool {
        let is_for_it = match self.apply_to.as_str() {
            "all" => true,
            "queues" => subject != Subject::Exchange,
            "exchanges" => subject == Subject::Exchange,
            "classic_queues" => subject == Subject::Classic,
            "quorum_queues" => subject == Subject::Quorum,
            "streams" => subject == Subject::Stream,
            _ => false,
        };
        is_for_it && self.pattern.is_match(name).unwrap_or(false)
    }
}
