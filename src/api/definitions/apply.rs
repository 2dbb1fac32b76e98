//! From definitions to the broker's state: creating what is missing, and updating what differs.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::net::Ipv4Addr;

use futures_util::future::join_all;
use trifurca_model::{
    DEFAULT_NAMESPACE, Definition, Finding, IfExists, Kind, Password, REPLAY_LOG,
    ReplayLogSettings, Request, Role, Settings, User,
};

use super::{Applied, BindingDefinition, Definitions, NamespaceDefinitions, Unapplied};
use crate::api::access::Caller;
use crate::api::changes::{destinations, namespaces, users};
use crate::api::definition::New;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::json::{Changes, NewExchange, NewUser, Update, UserUpdate};

/// How many are applied side by side, so that their creations share syncs.
const AT_ONCE: usize = 32;

/// What has become of one definition.
enum Effect {
    Created,
    Updated,
    Unchanged,
}

impl Effect {
    fn updated_if(has_changed: bool) -> Self {
        if has_changed { Self::Updated } else { Self::Unchanged }
    }
}

/// Goes on past a definition that fails, and deletes nothing.
pub async fn apply(engine: &Engine, caller: &Caller, definitions: Definitions) -> Applied {
    let mut namespaces = definitions.namespaces;
    // The broker's first user must be a broker-admin, and is best one who can log in.
    namespaces.sort_by_key(|it| it.name != DEFAULT_NAMESPACE);
    for NamespaceDefinitions { users, .. } in &mut namespaces {
        users.sort_by_key(|it| (it.role != Some(Role::BrokerAdmin), !is_keyholder(it)));
    }
    let would_lock_out = caller.is_anybody()
        && !namespaces
            .iter()
            .any(|it| it.name == DEFAULT_NAMESPACE && it.users.first().is_some_and(is_keyholder));

    let mut applied = Applied::default();
    for definitions in namespaces {
        let namespace = &definitions.name.clone();
        let mut applying = Applying { engine, caller, namespace, applied: &mut applied };
        if let Err(error) = applying.all(definitions, would_lock_out).await {
            applying.note(None, Err(error));
        }
    }
    applied
}

/// Whether it can be created as a broker-admin with a password.
fn is_keyholder(user: &NewUser) -> bool {
    user.role == Some(Role::BrokerAdmin)
        && (user.password.is_some() || user.password_hash.is_some())
        && users::check(user.clone()).is_ok()
}

struct Applying<'a> {
    engine: &'a Engine,
    caller: &'a Caller,
    namespace: &'a str,
    applied: &'a mut Applied,
}

impl Applying<'_> {
    /// Fails only where nothing in the namespace could be applied.
    async fn all(
        &mut self,
        mut it: NamespaceDefinitions,
        would_lock_out: bool,
    ) -> Result<(), Error> {
        let Self { engine, caller, namespace, .. } = *self;
        caller.check_reach(namespace)?;
        let (hosts, quotas) = (it.server_names.take(), it.quotas);
        let new_quotas = |old| quotas.unwrap_or(old);
        let own =
            match namespaces::update(engine, caller, namespace, hosts.clone(), new_quotas).await {
                Err(error) if error.is_unknown_namespace() => {
                    let (hosts, quotas) = (hosts.unwrap_or_default(), quotas.unwrap_or_default());
                    let new = namespaces::checked(namespace, &hosts, quotas)?;
                    namespaces::create(engine, caller, new).await?;
                    Ok(Effect::Created)
                }
                updated => updated.map(Effect::updated_if),
            };
        self.note(None, own);

        if would_lock_out && !it.users.is_empty() {
            let refusal = Error::invalid(
                "none was created, since nobody could have logged in afterwards: give a \
                 broker-admin a password, or create one first",
            );
            self.note(Some("the users".into()), Err(refusal));
        } else {
            self.users(mem::take(&mut it.users)).await?;
        }
        for new in it.exchanges {
            self.note(Some(format!("exchange {:?}", new.name)), self.exchange(new).await);
        }
        self.destinations(it.queues, |it| (it.filters, it.settings)).await;
        self.destinations(it.subscriptions, |it| (it.filters, Changes::new())).await;
        self.destinations(it.streams, |it| (it.filters, it.settings)).await;
        self.bindings(it.bindings).await;
        if let Some(log) = it.replay_log {
            self.note(Some("the replay log".into()), self.replay_log(log.max_bytes).await);
        }
        Ok(())
    }

    fn note(&mut self, what: Option<String>, result: Result<Effect, Error>) {
        match result {
            Ok(Effect::Created) => self.applied.created += 1,
            Ok(Effect::Updated) => self.applied.updated += 1,
            Ok(Effect::Unchanged) => self.applied.unchanged += 1,
            Err(error) => self.applied.problems.push(Unapplied::new(self.namespace, what, error)),
        }
    }

    async fn users(&mut self, all: Vec<NewUser>) -> Result<(), Error> {
        let Self { engine, caller, namespace, .. } = *self;
        let existing = engine.all_users(namespace).await?;
        let existing: HashMap<_, _> = existing.iter().map(|it| (&it.name, it)).collect();
        let what = |user: &NewUser| Some(format!("user {:?}", user.name));
        // A broker-admin goes alone, as it may be the first user, whom no other may overtake.
        let is_plain =
            |it: &NewUser| it.role != Some(Role::BrokerAdmin) && !existing.contains_key(&it.name);
        let runs = all.chunk_by(|a, b| is_plain(a) && is_plain(b));
        for some in runs.flat_map(|run| run.chunks(AT_ONCE)) {
            let mut steps = Vec::new();
            for new in some {
                steps.push(async {
                    match existing.get(&new.name) {
                        Some(old) => self.update_user(old, new.clone()).await,
                        None => users::create(engine, caller, namespace, new.clone())
                            .await
                            .map(|_| Effect::Created),
                    }
                });
            }
            for (new, effect) in some.iter().zip(join_all(steps).await) {
                self.note(what(new), effect);
            }
        }
        Ok(())
    }

    async fn update_user(&self, old: &User, new: NewUser) -> Result<Effect, Error> {
        users::check(new.clone())?;
        let NewUser { name, role, rules, mut password, password_hash } = new;
        if password.is_some() || password_hash.is_some() {
            // Or the answer would tell whether a guess at the password was right.
            users::check_authority(self.caller, old.role)?;
        }
        if let (Some(given), Some(secret)) = (&password, &old.secret) {
            // A name that no account has, so that a new password is nobody's failed login.
            let (peer, account) =
                (Ipv4Addr::UNSPECIFIED.into(), format!(":{}:{name}", self.namespace));
            let given = Password(given.0.clone().into());
            let finding = self.engine.verify(peer, account, Some(secret.clone()), given).await?;
            password.take_if(|_| matches!(finding, Finding::Right { .. }));
        }
        let update = UserUpdate {
            role: role.filter(|&role| role != old.role),
            rules: rules.filter(|rules| *rules != old.rules),
            password: password.map(Some),
            password_hash: password_hash
                .filter(|hash| old.secret.as_ref().is_none_or(|secret| secret.0 != hash.0)),
        };
        if let UserUpdate { role: None, rules: None, password: None, password_hash: None } = update
        {
            return Ok(Effect::Unchanged);
        }
        users::update(self.engine, self.caller, self.namespace, &name, update).await?;
        Ok(Effect::Updated)
    }

    async fn exchange(&self, new: NewExchange) -> Result<Effect, Error> {
        let definition = new.into_definition()?;
        let exists = self.find(Kind::Exchange, &definition.name).await?.is_some();
        // An exchange cannot change, so the engine refuses one that differs, and says in what.
        self.engine.ask(self.namespace, Request::Create(definition, IfExists::Match)).await?;
        Ok(if exists { Effect::Unchanged } else { Effect::Created })
    }

    async fn destinations<N: New>(&mut self, all: Vec<N>, parts: fn(N) -> (Vec<String>, Changes)) {
        for some in all.chunks(AT_ONCE) {
            let mut steps = Vec::new();
            for new in some {
                let (bind, settings) = parts(new.clone());
                steps.push(self.destination(new, Update { bind, unbind: Vec::new(), settings }));
            }
            for (new, effect) in some.iter().zip(join_all(steps).await) {
                self.note(Some(format!("{} {:?}", N::KIND, new.name())), effect);
            }
        }
    }

    async fn destination<N: New>(&self, new: &N, update: Update) -> Result<Effect, Error> {
        let Self { engine, caller, namespace, .. } = *self;
        if self.find(N::KIND, new.name()).await?.is_none() {
            let create = Request::Create(new.clone().into_definition()?, IfExists::Refuse);
            return engine.ask(namespace, create).await.map(|_| Effect::Created);
        }
        let updated =
            destinations::update(engine, caller, namespace, (N::KIND, new.name()), update);
        updated.await.map(Effect::updated_if)
    }

    async fn bindings(&mut self, all: Vec<BindingDefinition>) {
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        for new in &all {
            by_destination.entry((Kind::from(new.kind), &*new.name)).or_default().push(new);
        }
        for some in Vec::from_iter(by_destination).chunks(AT_ONCE) {
            let mut steps = Vec::new();
            for (destination, bindings) in some {
                steps.push(self.bind(*destination, bindings));
            }
            let effects = join_all(steps).await.into_iter().flatten();
            for (new, effect) in some.iter().flat_map(|(_, bindings)| bindings).zip(effects) {
                self.note(Some(new.what()), effect);
            }
        }
    }

    /// The engine may keep a binding as a filter, so only the destination's growth tells how many
    /// were new. Effects are only counted, so it does not matter which.
    async fn bind(
        &self,
        (kind, name): (Kind, &str),
        all: &[&BindingDefinition],
    ) -> Vec<Result<Effect, Error>> {
        let size = || async {
            let found = self.find(kind, name).await.ok().flatten();
            found.map_or(0, |it| it.filters.len() + it.bindings.len())
        };
        let bind = |binding: Result<_, Error>| async move {
            let request =
                Request::Bind { kind, name: name.into(), binding: binding?, is_wanted: true };
            self.engine.ask(self.namespace, request).await.map(|_| Effect::Unchanged)
        };
        let (before, mut effects) = (size().await, Vec::new());
        for new in all {
            effects.push(bind(new.binding()).await);
        }
        let created = size().await.saturating_sub(before);
        effects.iter_mut().flatten().take(created).for_each(|it| *it = Effect::Created);
        effects
    }

    async fn replay_log(&self, max_bytes: u64) -> Result<Effect, Error> {
        let effect = match self.find(Kind::ReplayLog, REPLAY_LOG).await? {
            Some(old) if old.settings == Settings::ReplayLog(ReplayLogSettings { max_bytes }) => {
                return Ok(Effect::Unchanged);
            }
            Some(_) => Effect::Updated,
            None => Effect::Created,
        };
        destinations::set_replay_log(self.engine, self.namespace, max_bytes).await.map(|()| effect)
    }

    async fn find(&self, kind: Kind, name: &str) -> Result<Option<Definition>, Error> {
        match self.engine.describe(self.namespace, Request::Show(kind, name.into())).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(|it| Some(it.definition)),
        }
    }
}
