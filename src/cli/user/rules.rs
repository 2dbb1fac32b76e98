//! A user's rules, as flags and as tables.

use anyhow::Result;
use clap::Args;
use trifurca_model::Rules;

use crate::api::json::User;
use crate::cli::Exit;
use crate::cli::output::{Rows, flag, listed, or_dash, set_only};

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Rules, each repeatable; what none allows is denied")]
pub struct RuleOptions {
    /// Allow every topic, queue, stream, exchange and group
    #[arg(long)]
    allow_all: bool,
    /// Let it publish to these topics, such as a/+/#, devices/%u/# or $queue/NAME
    #[arg(long, value_name = "FILTER")]
    publish: Vec<String>,
    /// Let it subscribe to these topics, and bind its destinations to them
    #[arg(long, value_name = "FILTER")]
    subscribe: Vec<String>,
    /// An exception to --publish
    #[arg(long, value_name = "FILTER")]
    deny_publish: Vec<String>,
    /// An exception to --subscribe
    #[arg(long, value_name = "FILTER")]
    deny_subscribe: Vec<String>,
    /// Let it read these destinations and join these groups, such as queue:orders-* or group:%u
    #[arg(long, value_name = "[KIND:]GLOB")]
    consume: Vec<String>,
    /// Let it create, bind, change and delete these
    #[arg(long, value_name = "[KIND:]GLOB")]
    manage: Vec<String>,
    /// Make it the only user who may publish to this topic and below
    #[arg(long, value_name = "TOPIC")]
    owns_topic: Vec<String>,
    /// Make it the only user who may consume this queue
    #[arg(long, value_name = "NAME")]
    owns_queue: Vec<String>,
    /// Grant subscriptions that are wider than --subscribe, and deliver only what that allows
    #[arg(long)]
    narrow_subscriptions: bool,
}

/// A change to a user's rules.
#[derive(Debug, Args)]
pub struct Edit {
    /// Take the given rules away, instead of adding them
    #[arg(long)]
    remove: bool,
    /// Leave it with the given rules alone, or with none
    #[arg(long, conflicts_with = "remove")]
    replace: bool,
    #[command(flatten)]
    rules: RuleOptions,
}

impl From<RuleOptions> for Rules {
    fn from(it: RuleOptions) -> Self {
        let given = Self {
            publish: it.publish,
            subscribe: it.subscribe,
            deny_publish: it.deny_publish,
            deny_subscribe: it.deny_subscribe,
            consume: it.consume,
            manage: it.manage,
            owns_topics: it.owns_topic,
            owns_queues: it.owns_queue,
            narrow_subscriptions: it.narrow_subscriptions,
        };
        add(if it.allow_all { Self::everything() } else { Self::default() }, given)
    }
}

impl Edit {
    pub fn is_empty(&self) -> bool {
        !self.replace && Rules::from(self.rules.clone()) == Rules::default()
    }

    /// The rules that `user` is to have.
    pub fn apply(self, user: User) -> Result<Rules> {
        match (self.remove, self.replace) {
            (true, _) => remove(user, self.rules.into()),
            (_, true) => Ok(self.rules.into()),
            _ => Ok(add(user.rules, self.rules.into())),
        }
    }
}

fn add(mut rules: Rules, mut more: Rules) -> Rules {
    for ((_, list), (_, more)) in lists(&mut rules).into_iter().zip(lists(&mut more)) {
        for rule in more.drain(..) {
            if !list.contains(&rule) {
                list.push(rule);
            }
        }
    }
    rules.narrow_subscriptions |= more.narrow_subscriptions;
    rules
}

/// A rule that is not there is an error, or a typing mistake would leave a right in force.
fn remove(User { name, mut rules, .. }: User, mut unwanted: Rules) -> Result<Rules> {
    for ((flag, list), (_, unwanted)) in lists(&mut rules).into_iter().zip(lists(&mut unwanted)) {
        if let Some(absent) = unwanted.iter().find(|rule| !list.contains(rule)) {
            return Err(Exit::NotFound.error(format_args!(
                "user {name:?} has no rule --{flag} {absent:?}; `trifurca user show` spells its rules"
            )));
        }
        list.retain(|rule| !unwanted.contains(rule));
    }
    rules.narrow_subscriptions &= !unwanted.narrow_subscriptions;
    Ok(rules)
}

/// Each list of rules, with the name of its flag.
fn lists(rules: &mut Rules) -> [(&'static str, &mut Vec<String>); 8] {
    [
        ("publish", &mut rules.publish),
        ("subscribe", &mut rules.subscribe),
        ("deny-publish", &mut rules.deny_publish),
        ("deny-subscribe", &mut rules.deny_subscribe),
        ("consume", &mut rules.consume),
        ("manage", &mut rules.manage),
        ("owns-topic", &mut rules.owns_topics),
        ("owns-queue", &mut rules.owns_queues),
    ]
}

/// A row for each rule.
pub fn rows(rules: &Rules) -> Rows {
    let narrows = set_only([("narrow-subscriptions", flag(rules.narrow_subscriptions))]);
    let mut rules = rules.clone();
    let rows = lists(&mut rules).into_iter().flat_map(|(flag, list)| listed(flag, list.drain(..)));
    rows.chain(narrows).collect()
}

/// A user's cell in a list.
pub fn summary(user: &User) -> String {
    let mut rules = user.rules.clone();
    if rules == Rules::everything() {
        return "allow-all".to_owned();
    }
    let used = lists(&mut rules).into_iter().filter(|(_, list)| !list.is_empty());
    let counts: Vec<_> = used.map(|(flag, list)| format!("{} {flag}", list.len())).collect();
    or_dash((!counts.is_empty()).then(|| counts.join(", ")))
}
