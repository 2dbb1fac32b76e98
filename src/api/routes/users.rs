//! Creating, showing, changing and deleting a namespace's users.

use axum::Json;
use axum::extract::State;

use super::{Answer, Asker, Created, Member, path};
use crate::api::access::Need;
use crate::api::changes::users;
use crate::api::engine::Engine;
use crate::api::extract::{Body, Names, Paging, Query};
use crate::api::json::{Discarded, NewUser, Page, User, UserUpdate};
use crate::api::table::{Table, WithStatus};

pub fn add(table: &mut Table) {
    let (all, one) = (&path("users"), &path("users/{name}"));
    table.get(all, Need::Admin, "List the users", list);
    table.post(all, Need::Admin, "Create a user", create);
    table.get(one, Need::Admin, "Show a user", show);
    table.patch(one, Need::Admin, "Change a user's role, rules or password", update);
    table.delete(one, Need::Admin, "Delete a user, and close its connections", delete);
}

async fn list(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<User>> {
    Ok(Json(engine.users(&namespace, paging.page()?).await?.into()))
}

async fn create(
    engine: State<Engine>,
    caller: Asker,
    Names(namespace): Names<String>,
    Body(new): Body<NewUser>,
) -> Created<User> {
    Ok(WithStatus(users::create(&engine, &caller, &namespace, new).await?.into()))
}

async fn show(engine: State<Engine>, Names((namespace, name)): Member) -> Answer<User> {
    Ok(Json(engine.user(&namespace, &name).await?.into()))
}

async fn update(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, name)): Member,
    Body(update): Body<UserUpdate>,
) -> Answer<User> {
    users::update(&engine, &caller, &namespace, &name, update).await?;
    show(engine, Names((namespace, name))).await
}

async fn delete(
    engine: State<Engine>,
    caller: Asker,
    Names((namespace, name)): Member,
) -> Answer<Discarded> {
    users::delete(&engine, &caller, &namespace, name).await?;
    Ok(Json(Discarded::default()))
}
