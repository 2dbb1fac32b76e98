//! Declaring, binding and deleting queues and exchanges.

use trifurca_model::{Definition, Description, IfExists, Kind, QueueSettings, Request, Stats};

use super::agenda::{Action, Agenda, Awaited};
use super::arguments;
use super::channel::{Channel, count};
use crate::address::{self, Exchange};
use crate::codec::{Method, Table, Value};
use crate::fault::{Code, Fault, Quoted};

impl Channel {
    /// The queue that a method names, where empty means the last one declared.
    pub fn queue_name(&self, queue: &[u8]) -> Result<String, Fault> {
        if !queue.is_empty() {
            return text(queue);
        }
        let missing = || Code::NotFound.because("no previously declared queue on this channel");
        self.last_queue.clone().ok_or_else(missing)
    }

    pub fn show_queue(&self, queue: &[u8]) -> Result<(Request, Awaited), Fault> {
        let name = self.queue_name(queue)?;
        let request = match address::subscription(&name) {
            Some(subscription) => Request::Show(Kind::Subscription, subscription),
            None => Request::Show(Kind::Queue, name.clone()),
        };
        Ok((request, Awaited::Declare { name }))
    }

    /// Remembers the queue that was declared, and gives the client's answer.
    pub fn declared(&mut self, name: String, found: Description) -> Method<'_> {
        let (messages, consumers) = match found.stats {
            Stats::Queue(stats) => (stats.ready, stats.consumers),
            Stats::Subscription(stats) => (0, stats.consumers),
            other => unreachable!("no declaration of a queue finds {other:?}"),
        };
        let name =
            self.last_queue.insert(if name.is_empty() { found.definition.name } else { name });
        Method::QueueDeclareOk {
            queue: name.as_bytes(),
            message_count: count(messages),
            consumer_count: count(consumers),
        }
    }

    /// Adds a binding for [`Awaited::Bind`], and otherwise removes one.
    pub fn rebind(
        &self,
        queue: &[u8],
        exchange: &[u8],
        key: &[u8],
        awaited: Awaited,
    ) -> Result<(Request, Awaited), Fault> {
        let name = self.queue_name(queue)?;
        // The specification's shorthand: with both empty, the key is the queue's name.
        let key = if queue.is_empty() && key.is_empty() { name.as_bytes() } else { key };
        let filters = vec![Exchange::find(exchange)?.filter(key)?];
        let (add, remove) = match awaited {
            Awaited::Bind => (filters, Vec::new()),
            _ => (Vec::new(), filters),
        };
        Ok((Request::Rebind { kind: Kind::Queue, name, add, remove }, awaited))
    }

    pub fn delete_queue(
        &self,
        queue: &[u8],
        if_unused: bool,
        if_empty: bool,
    ) -> Result<(Request, Awaited), Fault> {
        let name = self.queue_name(queue)?;
        Ok((Request::Delete { kind: Kind::Queue, name, if_unused, if_empty }, Awaited::Delete))
    }
}

pub(super) fn create_queue(
    queue: &[u8],
    settings: QueueSettings,
    arguments: Table<'_>,
    agenda: &mut Agenda,
) -> Result<(Request, Awaited), Fault> {
    let name = text(queue)?;
    address::check_creatable(&name)?;
    arguments::check_queue(arguments)?;
    if arguments.get("x-queue-type") == Some(Value::Text(b"quorum")) {
        agenda.push(Action::Warn(format!(
            "queue {name:?} is declared as quorum, but is not replicated"
        )));
    }
    let definition = Definition::new(name.clone(), settings);
    Ok((Request::Create(definition, IfExists::Match), Awaited::Declare { name }))
}

/// Checks a declaration; `as_built_in` tells that its settings are those of `amq.topic`.
pub(super) fn declare_exchange(name: &[u8], passive: bool, as_built_in: bool) -> Result<(), Fault> {
    match Exchange::find(name) {
        Ok(Exchange::Default) => Err(address::default_exchange_refusal()),
        Ok(Exchange::Topic) if passive || as_built_in => Ok(()),
        Ok(Exchange::Topic) => Err(Code::PreconditionFailed.because(
            "inequivalent declaration of exchange \"amq.topic\": it is of type topic and durable, \
             not auto-delete or internal, and has no alternate exchange",
        )),
        Err(missing) if passive => Err(missing),
        Err(_) => Err(Code::NotImplemented.because(format!(
            "exchange.declare cannot create {}: use the default exchange or \"amq.topic\"",
            Quoted(name)
        ))),
    }
}

/// Why an exchange cannot be deleted.
pub(super) fn refuse_deletion(name: &[u8]) -> Fault {
    match Exchange::find(name) {
        Ok(_) => Code::AccessRefused.because(format!("exchange {} is built in", Quoted(name))),
        Err(_) => Code::NotImplemented
            .because(format!("exchange.delete of {} is not supported", Quoted(name))),
    }
}

fn text(queue: &[u8]) -> Result<String, Fault> {
    String::from_utf8(queue.to_vec()).map_err(|_| {
        Code::PreconditionFailed.because(format!("queue name {} is not UTF-8", Quoted(queue)))
    })
}
