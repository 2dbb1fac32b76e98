//! Changing a destination's filters and settings, and keeping others off a queue that has an owner.

use trifurca_model::{
    AdminRequest, Definition, Description, IfExists, Kind, QueueSettings, REPLAY_LOG,
    ReplayLogSettings, Reply, Request, Role, Settings,
};

use crate::api::access::Caller;
use crate::api::definition::parse_filters;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::json::Update;
use crate::api::settings;

/// Tells whether anything was different.
pub async fn update(
    engine: &Engine,
    caller: &Caller,
    namespace: &str,
    (kind, name): (Kind, &str),
    update: Update,
) -> Result<bool, Error> {
    let (add, remove): (Vec<_>, Vec<_>) =
        (parse_filters(&update.bind)?, parse_filters(&update.unbind)?);
    let _turn = engine.configuring.write().await;
    let Description { definition, .. } =
        engine.describe(namespace, Request::Show(kind, name.into())).await?;
    let rebinds = add.iter().any(|it| !definition.filters.contains(it))
        || remove.iter().any(|it| definition.filters.contains(it));
    let rebind = async {
        if !rebinds {
            return Ok(Reply::Done);
        }
        engine.ask(namespace, Request::Rebind { kind, name: name.into(), add, remove }).await
    };

    // Of the two changes, the one that the engine may still refuse goes first.
    let reconfigures = match definition.settings {
        Settings::Queue(old) => {
            let new = settings::update_queue(&old, update.settings)?;
            if dead_letter_route(&new) != dead_letter_route(&old) {
                check_owner(engine, caller, namespace, name).await?;
            }
            rebind.await?;
            let differs = new != *old;
            if differs {
                engine.ask(namespace, Request::Configure(name.into(), new.into())).await?;
            }
            differs
        }
        Settings::Stream(from) => {
            let to = settings::update_stream(name, &from, update.settings)?.into();
            let differs = to != from;
            if differs {
                engine.ask(namespace, Request::AlterStream { name: name.into(), from, to }).await?;
            }
            rebind.await?;
            differs
        }
        _ => {
            if let Some(field) = update.settings.keys().next() {
                let message = format!("only a {kind}'s filters can change, not {field:?}");
                return Err(Error::invalid(message));
            }
            rebind.await?;
            false
        }
    };
    Ok(rebinds || reconfigures)
}

fn dead_letter_route(settings: &QueueSettings) -> [&Option<String>; 2] {
    [&settings.dead_letter_exchange, &settings.dead_letter_key]
}

/// Creates the replay log, or resizes it.
pub async fn set_replay_log(engine: &Engine, namespace: &str, max_bytes: u64) -> Result<(), Error> {
    let settings = Settings::ReplayLog(ReplayLogSettings { max_bytes });
    let create = Request::Create(Definition::new(REPLAY_LOG, settings.clone()), IfExists::Refuse);
    match engine.ask(namespace, create).await {
        Err(error) if error.is_already_exists() => {
            engine.ask(namespace, Request::Configure(REPLAY_LOG.into(), settings)).await
        }
        created => created,
    }
    .map(drop)
}

/// Refuses to let `caller` at the messages of a queue that another user owns.
pub async fn check_owner(
    engine: &Engine,
    caller: &Caller,
    namespace: &str,
    queue: &str,
) -> Result<(), Error> {
    if caller.role() == Role::BrokerAdmin {
        return Ok(());
    }
    match engine.find_user(namespace, AdminRequest::OwnerOf(queue.into())).await? {
        Some(owner) if caller.name_in(namespace) != Some(&owner.name) => {
            Err(Error::forbidden(format!("queue {queue:?} belongs to user {:?}", owner.name)))
        }
        _ => Ok(()),
    }
}
