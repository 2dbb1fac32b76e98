//! Sorts a document's items by virtual host, and gives each of those a namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use trifurca_model::{DEFAULT_NAMESPACE, Namespace};

use super::document::{self, Document, Within};
use crate::import::Problems;

/// All that lies in one virtual host.
#[derive(Debug, Default)]
pub struct Vhost {
    pub name: String,
    pub default_queue_type: Option<String>,
    pub permissions: Vec<document::Permission>,
    pub topic_permissions: Vec<document::TopicPermission>,
    pub queues: Vec<document::Queue>,
    pub exchanges: Vec<document::Exchange>,
    pub bindings: Vec<document::Binding>,
    pub policies: Vec<document::Policy>,
    pub parameters: Vec<document::Parameter>,
}

impl Vhost {
    /// Takes them out of `document`, in the order of their names.
    pub fn gather(document: &mut Document, problems: &mut Problems) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for it in document.vhosts.drain(..) {
            let queue_type = it.metadata.get("default_queue_type").and_then(|it| it.as_str());
            named(&mut all, it.name).default_queue_type = queue_type.map(Into::into);
        }
        let listed: BTreeSet<_> = all.keys().cloned().collect();
        let usual = document.original_vhost_name.as_deref().unwrap_or("/");
        macro_rules! sort {
            ($($list:ident)*) => {$(
                for Within { vhost, item } in document.$list.drain(..) {
                    named(&mut all, vhost.unwrap_or_else(|| usual.into())).$list.push(item);
                }
            )*};
        }
        sort!(permissions topic_permissions queues exchanges bindings policies parameters);
        for name in all.keys().filter(|name| !listed.is_empty() && !listed.contains(*name)) {
            let doubt = "items name it, but the list of vhosts does not, so it may be misspelt";
            problems.add(format_args!("vhost {name:?}"), doubt);
        }
        all.into_values().collect()
    }

    /// How a problem names one of its items.
    pub fn item(&self, kind: impl Display, name: &str) -> String {
        format!("{kind} {name:?} in vhost {:?}", self.name)
    }

    /// The name of its namespace, which is its own where that is legal.
    pub fn namespace(&self) -> String {
        if self.name == "/" {
            return DEFAULT_NAMESPACE.into();
        }
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
        let name = self.name.replace(is_odd, "-");
        if name == self.name { name } else { name.trim_matches(['.', '-']).into() }
    }
}

fn named(all: &mut BTreeMap<String, Vhost>, name: String) -> &mut Vhost {
    all.entry(name.clone()).or_insert_with(|| Vhost { name, ..Vhost::default() })
}

/// Pairs each with its namespace. No two get the same, and a legal name has the first claim.
pub fn assign(mut vhosts: Vec<Vhost>, problems: &mut Problems) -> Vec<(String, Vhost)> {
    let is_renamed = |vhost: &Vhost| vhost.name != "/" && vhost.namespace() != vhost.name;
    vhosts.sort_by_key(|vhost| (vhost.name != "/", is_renamed(vhost)));
    let (mut taken, mut assigned) = (BTreeSet::new(), Vec::new());
    for vhost in vhosts {
        let (what, name) = (format!("vhost {:?}", vhost.name), vhost.namespace());
        let advice = "export it alone, and import that with --namespace";
        if let Err(refusal) = Namespace::new(&name).check() {
            problems.skip(what, format_args!("{}; {advice}", refusal.reason));
        } else if !taken.insert(name.clone()) {
            problems.skip(what, format_args!("another vhost is namespace {name:?}; {advice}"));
        } else {
            if is_renamed(&vhost) {
                problems.add(what, format_args!("its clients must now ask for {name:?}"));
            }
            assigned.push((name, vhost));
        }
    }
    assigned
}
