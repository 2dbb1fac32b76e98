//! A user, with its role and its rules.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{NamePattern, Refusal, RefusalKind, Secret, Topic, TopicPattern, limits};

/// The user that stands for clients with no login, where a listener allows those.
pub const ANONYMOUS_USER: &str = "anonymous";

/// A user of one namespace, for every protocol and for HTTP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// Unique in its namespace.
    pub name: String,
    /// What it may do through the API.
    #[serde(default)]
    pub role: Role,
    /// What it may do with messages, unless its role allows everything.
    #[serde(default)]
    pub rules: Rules,
    /// `None` if it logs in by certificate alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

/// What a user may do beyond its rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Nothing.
    #[default]
    Client,
    /// Sees its namespace through the API, but no message's content, and changes nothing.
    Monitor,
    /// Does anything in its namespace, but publish to or consume what another user owns.
    Admin,
    /// A monitor of every namespace, and of the shards. Only in the default namespace.
    BrokerMonitor,
    /// An administrator of every namespace, who also creates them. Only in the default namespace.
    BrokerAdmin,
}

impl Role {
    /// Every role, from the least to the most.
    pub const ALL: [Self; 5] =
        [Self::Client, Self::Monitor, Self::Admin, Self::BrokerMonitor, Self::BrokerAdmin];

    /// As people write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Monitor => "monitor",
            Self::Admin => "admin",
            Self::BrokerMonitor => "broker-monitor",
            Self::BrokerAdmin => "broker-admin",
        }
    }

    /// Whether it may change things and read messages.
    pub fn is_admin(self) -> bool {
        matches!(self, Self::Admin | Self::BrokerAdmin)
    }

    /// Whether it reaches beyond its own namespace.
    pub fn is_broker_wide(self) -> bool {
        matches!(self, Self::BrokerMonitor | Self::BrokerAdmin)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a user may do with messages, as people have typed it. What no rule allows is denied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// [`TopicPattern`]s for what it may publish to.
    pub publish: Vec<String>,
    /// [`TopicPattern`]s for what it may subscribe to, and bind its destinations to.
    pub subscribe: Vec<String>,
    /// Exceptions to `publish`.
    pub deny_publish: Vec<String>,
    /// Exceptions to `subscribe`.
    pub deny_subscribe: Vec<String>,
    /// [`NamePattern`]s for the destinations that it may read, and the groups that it may join.
    pub consume: Vec<String>,
    /// [`NamePattern`]s for what it may create, bind, change and delete.
    pub manage: Vec<String>,
    /// Topics that it alone may publish to, each with all below it.
    pub owns_topics: Vec<String>,
    /// Queues that it alone may consume.
    pub owns_queues: Vec<String>,
    /// Grant a subscription that is wider than `subscribe`, and deliver only what that allows.
    pub narrow_subscriptions: bool,
}

impl Rules {
    /// Rules that allow every topic, queue and exchange, and the broker's own topics.
    pub fn everything() -> Self {
        let list = |patterns: &[&str]| patterns.iter().map(|&it| it.to_owned()).collect();
        Self {
            publish: list(&["#", "$queue/+", "$exchange/#"]),
            subscribe: list(&["#", "$exchange/#", "$SYS/#"]),
            consume: list(&["*"]),
            manage: list(&["*"]),
            ..Self::default()
        }
    }

    /// Checks that each rule can be read.
    pub fn check(&self) -> Result<(), Refusal> {
        let topic = |text: &str| TopicPattern::parse(text).map(drop);
        let subtree = |text: &str| TopicPattern::parse_subtree(text).map(drop);
        let name = |text: &str| NamePattern::parse(text).map(drop);
        let queue = |text: &str| crate::Kind::Queue.check_name(text).map_err(|it| it.reason);
        type Check = fn(&str) -> Result<(), String>;
        let lists: [(&str, &[String], Check); 8] = [
            ("publish", &self.publish, topic),
            ("subscribe", &self.subscribe, topic),
            ("deny_publish", &self.deny_publish, topic),
            ("deny_subscribe", &self.deny_subscribe, topic),
            ("consume", &self.consume, name),
            ("manage", &self.manage, name),
            ("owns_topics", &self.owns_topics, subtree),
            ("owns_queues", &self.owns_queues, queue),
        ];
        for (key, list, check) in lists {
            if list.len() > limits::RULES {
                let reason = format!("a user has at most {} {key} rules", limits::RULES);
                return Err(Refusal::new(RefusalKind::Limit, reason));
            }
            for text in list {
                check(text).map_err(|why| {
                    Refusal::new(RefusalKind::Invalid, format!("{key} rule {text:?}: {why}"))
                })?;
            }
        }
        Ok(())
    }
}

impl User {
    /// Checks its name and its rules.
    pub fn check(&self) -> Result<(), Refusal> {
        let (name, most) = (&self.name, limits::NAME_BYTES);
        if name.is_empty() || name.len() > most || !name.chars().all(Topic::allows) {
            let reason =
                format!("user name {name:?} must have 1 to {most} bytes and no control character");
            return Err(Refusal::new(RefusalKind::Invalid, reason));
        }
        self.rules.check()
    }
}
