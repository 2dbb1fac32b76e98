//! From a user's permissions in a virtual host to rules.
//!
//! | Permission | On | Rule |
//! |---|---|---|
//! | write | an exchange | `publish` |
//! | read | an exchange | `subscribe`, if the user had a queue to bind to it |
//! | read | a queue | `consume` |
//! | configure | either | `manage`, which lets it bind, and so may take write as well |

use trifurca_model::exchange::{BUILT_IN, TOPICS};
use trifurca_model::{Binding, ExchangeType, Kind, Part, Rules};

use super::document::{Permission, TopicPermission};
use super::pattern::{Glob, Pattern, STAR, common};
use super::vhost::Vhost;
use crate::api::definitions::NamespaceDefinitions;
use crate::import::{Problems, spelling};

/// What permissions call the default exchange.
const DEFAULT_EXCHANGE: &str = "amq.default";

/// Stands for `{client_id}` until the key is a filter, which spells it `%01`.
const CLIENT: (&str, &str) = ("\u{1}", "%01");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Write,
    Read,
}

struct Translator<'a> {
    user: &'a str,
    vhost: &'a Vhost,
    namespace: &'a NamespaceDefinitions,
    problems: &'a mut Problems,
}

pub fn rules(
    permission: &Permission,
    vhost: &Vhost,
    namespace: &NamespaceDefinitions,
    problems: &mut Problems,
) -> Rules {
    let mut it = Translator { user: &permission.user, vhost, namespace, problems };
    let configure = it.pattern("configure", &permission.configure);
    let (write, read) =
        (it.pattern("write", &permission.write), it.pattern("read", &permission.read));
    let queues = || names(namespace, Kind::Queue).chain(names(namespace, Kind::Stream));

    let could_bind = queues().any(|name| write.covers(name) && read.covers(name))
        || !common(&[&configure, &write, &read], [].into_iter()).is_empty();
    let publish = it.topic_rules(Direction::Write, &write);
    let subscribe = if could_bind { it.topic_rules(Direction::Read, &read) } else { vec![] };
    let consume = it.name_rules(&[&read], &[Kind::Queue, Kind::Stream]);
    let needed: &[_] = if subscribe.is_empty() { &[&configure] } else { &[&configure, &write] };
    let manage = it.name_rules(needed, &[Kind::Queue, Kind::Stream, Kind::Exchange]);

    if !subscribe.is_empty() {
        if !configure.globs.iter().all(|glob| write.covers(&glob.0)) {
            it.report("it may now configure only what it may also write to");
        }
        if let Some(name) = queues().find(|name| write.covers(name) && !configure.covers(name)) {
            it.report(format_args!("it may now bind only what it may configure, so not {name:?}"));
        }
    }
    Rules { publish, subscribe, consume, manage, ..Rules::default() }
}

fn names(namespace: &NamespaceDefinitions, kind: Kind) -> Box<dyn Iterator<Item = &str> + '_> {
    match kind {
        Kind::Queue => Box::new(namespace.queues.iter().map(|it| &*it.name)),
        Kind::Stream => Box::new(namespace.streams.iter().map(|it| &*it.name)),
        _ => Box::new(namespace.exchanges.iter().map(|it| &*it.name)),
    }
}

impl<'a> Translator<'a> {
    fn report(&mut self, message: impl std::fmt::Display) {
        self.problems.add(self.vhost.item("user", self.user), message);
    }

    fn pattern(&mut self, permission: &str, expression: &str) -> Pattern {
        let pattern = Pattern::new(expression);
        if !pattern.is_exact {
            self.report(format_args!(
                "no rule equals {permission} `{expression}`, so it may not cover names that are not \
                 in the file"
            ));
        }
        pattern
    }

    /// The rules for those names of `kinds` that all of `patterns` match.
    fn name_rules(&mut self, patterns: &[&Pattern], kinds: &[Kind]) -> Vec<String> {
        let namespace = self.namespace;
        let has = |kind, name: &str| names(namespace, kind).any(|it| it == name);
        let globs = common(patterns, kinds.iter().flat_map(|&kind| names(namespace, kind)));
        if globs.iter().any(Glob::is_everything) {
            return vec!["*".into()];
        }
        let mut rules = Vec::new();
        for glob in &globs {
            let text = glob.0.replace(STAR, "*");
            if glob.0.contains('*') || glob.0.contains("%u") {
                self.report(format_args!("no rule can name {text:?}"));
                continue;
            }
            // A name that is in the file needs a rule for its own kind alone.
            let all = [Kind::Queue, Kind::Stream, Kind::Exchange];
            let known = glob.literal().filter(|name| all.iter().any(|&kind| has(kind, name)));
            let kinds = kinds.iter().filter(|&&kind| known.is_none_or(|name| has(kind, name)));
            rules.extend(kinds.map(|kind| format!("{kind}:{text}")));
        }
        rules
    }

    /// The rules for the topics of the exchanges that `pattern` matches.
    fn topic_rules(&mut self, direction: Direction, pattern: &Pattern) -> Vec<String> {
        let namespace = self.namespace;
        let built_in = BUILT_IN.iter().map(|it| it.0).chain([DEFAULT_EXCHANGE]);
        let mut exchanges: Vec<_> = built_in.chain(names(namespace, Kind::Exchange)).collect();
        let is_queue = |name: &&str| names(namespace, Kind::Queue).any(|it| it == *name);
        exchanges.extend(pattern.globs.iter().filter_map(Glob::literal).filter(|it| !is_queue(it)));
        exchanges.retain(|name| pattern.covers(name));
        exchanges.sort_unstable();
        exchanges.dedup();

        let mut rules = Vec::new();
        if pattern.is_everything() && self.limits().all(|it| it.exchange == TOPICS) {
            exchanges = vec![TOPICS, DEFAULT_EXCHANGE];
            rules.push("$exchange/#".into());
        } else if pattern.globs.iter().any(|glob| glob.literal().is_none()) {
            let deed = if direction == Direction::Write { "publish to" } else { "bind to" };
            self.report(format_args!(
                "it needs a rule to {deed} any exchange that is created later"
            ));
        }
        for exchange in exchanges {
            let limit = self.limits().find(|it| it.exchange == exchange);
            match (exchange, limit) {
                (DEFAULT_EXCHANGE, _) if direction == Direction::Write => {
                    rules.push("$queue/+".into())
                }
                (DEFAULT_EXCHANGE, _) => {}
                (_, Some(limit)) => rules.extend(self.key_rules(direction, limit)),
                (_, None) => rules.extend(key_rule(exchange, "#")),
            }
        }
        rules
    }

    /// The user's topic permissions, which count on topic exchanges alone.
    fn limits(&self) -> impl Iterator<Item = &'a TopicPermission> + use<'a> {
        let Self { user, vhost, namespace, .. } = *self;
        let defined = namespace.exchanges.iter().filter_map(|it| Some((&*it.name, it.kind?)));
        let kinds = defined.chain(BUILT_IN.map(|it| (it.0, it.1)));
        let is_topic =
            move |name: &str| kinds.clone().all(|it| it.0 != name || it.1 == ExchangeType::Topic);
        vhost.topic_permissions.iter().filter(move |it| it.user == user && is_topic(&it.exchange))
    }

    /// The rules for the keys that a topic permission allows.
    fn key_rules(&mut self, direction: Direction, limit: &TopicPermission) -> Vec<String> {
        let (name, expression) = match direction {
            Direction::Write => ("write", &limit.write),
            Direction::Read => ("read", &limit.read),
        };
        let filled = (expression.replace("{client_id}", CLIENT.0))
            .replace("{vhost}", &regex_syntax::escape(&self.vhost.name))
            .replace("{username}", &regex_syntax::escape(self.user));
        let Pattern { globs, mut is_exact, .. } = Pattern::new(&filled);
        let mut rules = Vec::new();
        for glob in globs {
            let rule =
                binding_key(&glob, direction).and_then(|key| key_rule(&limit.exchange, &key));
            let is_word = |word: &str| word.len() == 1 || !word.contains(STAR);
            is_exact &= rule.is_some() && glob.0.split('.').all(is_word);
            rules.extend(rule);
        }
        if !is_exact {
            let exchange = &limit.exchange;
            self.report(format_args!(
                "no rule equals the topic permission {name} `{expression}` on {exchange:?}, so it \
                 has {rules:?}"
            ));
        }
        rules
    }
}

/// A binding key for whole words that `glob` allows.
///
/// A write permission is held against the keys of messages. A read permission is held against the
/// text of a binding key, so there `#` itself is a word that a star matches.
fn binding_key(glob: &Glob, direction: Direction) -> Option<String> {
    if glob.is_everything() {
        return Some("#".into());
    }
    let word = |word: &str| {
        let bare = word.replace(STAR, "");
        match direction {
            Direction::Write if matches!(&*bare, "*" | "#") => None,
            Direction::Write if word.len() == 1 && bare.is_empty() => Some("*.#".into()),
            Direction::Read if word.len() == 1 && bare.is_empty() => Some("#".into()),
            _ => {
                let before = if word.starts_with(STAR) { "#." } else { "" };
                let after = if word.ends_with(STAR) { ".#" } else { "" };
                Some(format!("{before}{bare}{after}"))
            }
        }
    };
    Some(glob.0.split('.').map(word).collect::<Option<Vec<_>>>()?.join("."))
}

/// The rule for what a binding from a topic exchange matches.
fn key_rule(exchange: &str, key: &str) -> Option<String> {
    let binding = Binding { exchange: exchange.into(), key: key.into(), arguments: [].into() };
    let filter = binding.filter(ExchangeType::Topic).ok()??;
    let part = |level: &str| match level {
        _ if level == CLIENT.1 => Some(Part::Client),
        _ if level.contains(CLIENT.1) => None,
        _ => Some(spelling::part(level)),
    };
    spelling::rule(&filter.as_str().split('/').map(part).collect::<Option<Vec<_>>>()?)
}
