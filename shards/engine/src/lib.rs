//! Trifurca's routing, queues, subscriptions, streams and catalog.
