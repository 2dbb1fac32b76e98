//! What is done to the messages that wait in a queue.

use axum::Json;
use axum::extract::State;
use trifurca_model::{Kind, Peeked, Redriven, Reply, Request, limits};

use super::{Answer, Asker, Member, member_path};
use crate::api::access::Need;
use crate::api::changes::destinations::check_owner;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Names, OptionalBody};
use crate::api::json::{Discarded, List, Peek, Redrive, Waiting};
use crate::api::object::Object;
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    let path = |rest| member_path(Kind::Queue, rest);
    table.post(&path("/purge"), Need::Admin, "Discard the messages that wait", purge);
    table.post(&path("/peek"), Need::Admin, "Show messages that wait, and leave them", peek);
    table.post(&path("/redrive"), Need::Admin, "Move dead letters back", redrive);
}

async fn purge(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, queue)): Member,
) -> Answer<Discarded> {
    check_owner(&engine, &caller, &namespace, &queue).await?;
    engine.discard(&namespace, Request::Purge { queue }).await.map(Json)
}

async fn peek(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, queue)): Member,
    OptionalBody(Peek { skip, count }): OptionalBody<Peek>,
) -> Answer<List<Waiting>> {
    const MOST: u32 = limits::PEEK_MESSAGES;
    if !(1..=MOST).contains(&count) {
        return Err(Error::invalid(format!("a peek's count is 1 to {MOST}, not {count}")));
    }
    check_owner(&engine, &caller, &namespace, &queue).await?;
    match engine.ask(&namespace, Request::Peek { queue, skip, count }).await? {
        Reply::Peeked(all) => Ok(Json(List { items: all.into_iter().map(waiting).collect() })),
        other => unreachable!("{other:?} does not answer Peek"),
    }
}

fn waiting(Peeked { message, published_at_ms, delivery_count, due_at_ms }: Peeked) -> Waiting {
    let message = message.view();
    let message = Object::default()
        .with_bytes("topic", Some(message.topic.as_bytes()))
        .with_headers(trifurca_engine::properties(&message).into_headers())
        .with_bytes("payload", message.payload);
    Waiting { published_at_ms, delivery_count, due_at_ms, message }
}

async fn redrive(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, queue)): Member,
    OptionalBody(Redrive { to, count }): OptionalBody<Redrive>,
) -> Answer<Redriven> {
    if count == Some(0) {
        return Err(Error::invalid("a redrive's count is at least 1; leave it out to move all"));
    }
    check_owner(&engine, &caller, &namespace, &queue).await?;
    match engine.ask(&namespace, Request::Redrive { queue, to, count }).await? {
        Reply::Redriven(redriven) => Ok(Json(redriven)),
        other => unreachable!("{other:?} does not answer Redrive"),
    }
}
