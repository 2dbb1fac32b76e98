//! Making a dead letter of a message, and making the message again for a redrive.

use trifurca_amqp::metadata::death::{self, Death};
use trifurca_model::{
    DeathReason, Dialect, Message, Metadata, OwnedMessage, Publication, Topic, exchange,
};

use super::Queue;
use super::dispatch::Desk;
use crate::crossing::Translator;
use crate::ids::Stamp;
use crate::store::forwards::{Errand, Forward};

/// The dead letter for a queue with a dead-letter exchange, unless that makes no topic with the
/// message's key. Its metadata is AMQP's, the only kind that has room for a history.
pub fn compose(
    queue: &Queue,
    message: &Message<'_>,
    reason: DeathReason,
    time_ms: u64,
) -> Option<Forward> {
    let name = queue.settings.dead_letter_exchange.as_ref()?.as_bytes();
    let mut key = Vec::new();
    match &queue.settings.dead_letter_key {
        Some(replacement) => key.extend_from_slice(replacement.as_bytes()),
        None => _ = exchange::from_topic(message.topic, &mut key),
    }
    let keeps_copies = queue.settings.dead_letter_key.is_none();
    let death = Death { queue: &queue.name, reason, time_ms, topic: message.topic, keeps_copies };
    let (mut translator, mut bytes, mut buffer) = (Translator::default(), Vec::new(), Vec::new());
    let mut translated = translator.of(*message);
    let before = translated.to(Dialect::Amqp).metadata.bytes;
    let aftermath = death::record(before, message.guarantee, &death, &mut bytes);

    let to_topic = |key: &Vec<u8>| {
        exchange::to_topic(name, key, &mut Vec::new()).ok().map(|it| it.as_bytes().to_vec())
    };
    let copies = aftermath.copy_keys.iter().filter_map(to_topic).collect();
    let topic = exchange::to_checked_topic(name, &key, &mut buffer).ok()?;
    let metadata = Metadata { dialect: Dialect::Amqp, bytes: &bytes };
    let message = (&Message { topic, metadata, expiry_ms: None, retain: false, ..*message }).into();
    Some(Forward {
        namespace: queue.namespace,
        stamp: Stamp::at(time_ms),
        publication: Publication { message, copies },
        errand: Errand::DeadLetter { cycle: aftermath.cycle },
    })
}

pub fn send(letter: Option<Forward>, from: &Queue, desk: &mut Desk<'_>) {
    let status = &mut desk.books[from.namespace].status;
    status.dead_lettered += 1;
    match letter {
        Some(letter) => desk.forwards.push(from.backlog.home, letter, None, desk.lanes),
        None => status.dead_letters_dropped += 1,
    }
}

/// A message under the topic that it last died with, and the queue where that was, if it has died.
pub fn revive(message: &Message<'_>) -> (OwnedMessage, Option<String>) {
    let message = Message { retain: false, ..*message };
    let is_amqp = message.metadata.dialect == Dialect::Amqp;
    match is_amqp.then(|| death::latest(message.metadata.bytes)).flatten() {
        Some((queue, topic)) => {
            ((&Message { topic: Topic::from_checked(&topic), ..message }).into(), Some(queue))
        }
        None => ((&message).into(), None),
    }
}
