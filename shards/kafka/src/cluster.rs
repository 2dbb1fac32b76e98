//! What the broker's operator has set for Kafka clients.

use std::fmt;

use trifurca_model::{GroupOptions, TopicDefaults};

/// The same for every connection of a broker.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The host that clients are told to connect to, in place of the one that they reached.
    pub advertised_host: Option<String>,
    /// The same for the port.
    pub advertised_port: Option<u16>,
    /// Whether asking about a topic may create it.
    pub creates_topics: bool,
    /// What new topics get.
    pub topics: TopicDefaults,
    /// How groups behave.
    pub groups: GroupOptions,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            advertised_host: None,
            advertised_port: None,
            creates_topics: true,
            topics: TopicDefaults::default(),
            groups: GroupOptions::default(),
        }
    }
}

/// Where a client finds the cluster's one node.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
