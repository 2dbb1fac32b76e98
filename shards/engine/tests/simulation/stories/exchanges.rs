//! Exchanges and bindings come and go. What was answered survives, and messages follow it.

use std::collections::{BTreeMap, BTreeSet};

use trifurca_engine::Upkeep;
use trifurca_model::ExchangeType::{Direct, Fanout, Headers, Topic};
use trifurca_model::{
    Argument, Binding, ExchangeSettings, ExchangeType, Kind, QueueSettings, Request, Settings,
};

use crate::Outcome;
use crate::amqp::{Letter, Sender, Worker};
use crate::stage::{Coverage, Stage, Story, create, delete};

const EXCHANGES: [(&str, ExchangeType); 5] = [
    ("direct", Direct),
    ("fanout", Fanout),
    ("headers", Headers),
    ("topic", Topic),
    (PASSING, Fanout),
];
/// The one that is not durable.
const PASSING: &str = "passing";
/// An exchange, and the one that gets what matches nothing in it.
const ALTERNATE: (&str, &str) = ("direct", "headers");
const QUEUES: [&str; 3] = ["a", "b", "c"];
const KEYS: [&str; 3] = ["x.y", "x.z", "y"];
/// Each with the keys that it matches.
const PATTERNS: [(&str, &[&str]); 3] =
    [("x.*", &["x.y", "x.z"]), ("#.y", &["x.y", "y"]), ("y", &["y"])];

/// The plainest router there could be, to compare the engine with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Topology {
    exchanges: BTreeSet<String>,
    /// Each with the queue or exchange that it leads to.
    bindings: BTreeSet<(String, Binding)>,
}

#[derive(Default)]
pub struct Exchanges {
    sender: Sender,
    topology: Topology,
    /// The ticket of the one change that is not answered, and what it leads to.
    change: Option<(u64, Topology)>,
    /// Nothing is published during a change, so each message has one right set of queues.
    wants_change: bool,
    routes: BTreeMap<u32, BTreeSet<String>>,
    changes_cut_off: usize,
}

impl Story for Exchanges {
    const CLIMAX: Option<Upkeep> = Some(Upkeep::Checkpointing);

    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        QUEUES.iter().try_for_each(|queue| stage.create(queue, QueueSettings::default(), &[]))?;
        Ok(Self::default())
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.check_survival(stage)?;
        self.sender.connect(&mut stage.world);
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        if self.change.is_some() {
            return;
        }
        if !self.wants_change {
            self.wants_change = stage.one_in(3);
            self.publish(stage);
        } else if self.sender.is_idle() {
            self.wants_change = stage.rng.bool();
            let mut next = self.topology.clone();
            let request = next.change(stage);
            self.change = Some((stage.world.ask(request), next));
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        if let Some((ticket, next)) = &self.change
            && let Some(answer) = stage.world.take_answer(*ticket)
        {
            answer?;
            (self.topology, self.change) = (next.clone(), None);
        }
        self.sender.listen(&mut stage.world)
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.check_survival(stage)?;
        let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
        for queue in QUEUES {
            let arrivals = Worker::default().drain(stage, &[queue])?;
            ensure!(arrivals.is_sorted_by_key(|it| it.delivery.id), "{queue} is out of order");
            for arrival in arrivals {
                reached.entry(arrival.delivery.number()).or_default().insert(queue.to_owned());
            }
        }
        for (number, sent) in self.sender.all() {
            let (found, route) =
                (reached.remove(&number).unwrap_or_default(), &self.routes[&number]);
            let is_right = if sent.is_confirmed { found == *route } else { found.is_subset(route) };
            ensure!(is_right, "{number} has reached {found:?} in place of {route:?}: {sent:?}");
        }
        Ok(Coverage::from([
            ("changes cut off", self.changes_cut_off),
            ("routed to several", self.routes.values().filter(|it| it.len() > 1).count()),
        ]))
    }
}

impl Exchanges {
    fn publish(&mut self, stage: &mut Stage) {
        let (exchange, key, label) =
            (stage.pick(&EXCHANGES).0, stage.pick(&KEYS), stage.pick(&KEYS));
        let letter = Letter { exchange, key, label: Some(label), ..Letter::default() };
        if self.topology.exchanges.contains(exchange)
            && let Some(number) = self.sender.offer(&stage.world, letter)
        {
            let mut reached = BTreeSet::new();
            self.topology.route(exchange, &letter, &mut reached);
            reached.retain(|name| QUEUES.contains(&name.as_str()));
            self.routes.insert(number, reached);
        }
    }

    /// A change that was cut off may have happened or not, but not in part.
    fn check_survival(&mut self, stage: &mut Stage) -> Outcome {
        let mut found = Topology::default();
        for description in [stage.list(Kind::Exchange)?, stage.list(Kind::Queue)?].concat() {
            let name = description.definition.name;
            found
                .bindings
                .extend(description.definition.bindings.into_iter().map(|it| (name.clone(), it)));
            found.exchanges.extend(type_of(&name).map(|_| name));
        }
        let mut possible = vec![self.topology.clone()];
        possible.extend(self.change.take().map(|(_, next)| next));
        possible.iter_mut().for_each(|topology| topology.remove(PASSING));
        ensure!(possible.contains(&found), "the broker has {found:?}, and none of {possible:?}");
        self.changes_cut_off += possible.len() - 1;
        self.topology = found;
        Ok(())
    }
}

impl Topology {
    /// Makes some change, and returns the request for the same.
    fn change(&mut self, stage: &mut Stage) -> Request {
        let (exchange, kind) = stage.pick(&EXCHANGES);
        if self.exchanges.insert(exchange.into()) {
            let (durable, alternate) =
                (exchange != PASSING, alternate_of(exchange).map(Into::into));
            let settings = ExchangeSettings { durable, alternate, ..ExchangeSettings::new(kind) };
            return create(exchange, Settings::Exchange(settings), &[]);
        }
        if stage.one_in(15) {
            self.remove(exchange);
            return delete(Kind::Exchange, exchange);
        }
        let is_wanted = self.bindings.is_empty() || !stage.one_in(4);
        let (name, binding) = if is_wanted {
            let other = stage.pick(&EXCHANGES).0;
            let is_chained = self.exchanges.contains(other) && stage.one_in(3);
            (
                if is_chained { other } else { stage.pick(&QUEUES) }.into(),
                binding(stage, exchange, kind),
            )
        } else {
            stage.rng.choice(&self.bindings).expect("there is one").clone()
        };
        let entry = (name.clone(), binding.clone());
        _ = if is_wanted { self.bindings.insert(entry) } else { self.bindings.remove(&entry) };
        let kind = if type_of(&name).is_some() { Kind::Exchange } else { Kind::Queue };
        Request::Bind { kind, name, binding, is_wanted }
    }

    fn remove(&mut self, exchange: &str) {
        self.exchanges.remove(exchange);
        self.bindings.retain(|(to, binding)| to != exchange && binding.exchange != exchange);
    }

    /// Adds `name` to `reached`, with all that the message gets to from there.
    fn route(&self, name: &str, letter: &Letter, reached: &mut BTreeSet<String>) {
        if !reached.insert(name.into()) || !self.exchanges.contains(name) {
            return;
        }
        let matching =
            self.bindings.iter().filter(|(_, it)| it.exchange == name && matches(it, letter));
        let mut next: Vec<&str> = matching.map(|(to, _)| to.as_str()).collect();
        if next.is_empty() {
            next.extend(alternate_of(name));
        }
        next.into_iter().for_each(|to| self.route(to, letter, reached));
    }
}

fn type_of(name: &str) -> Option<ExchangeType> {
    EXCHANGES.iter().find(|(exchange, _)| *exchange == name).map(|(_, kind)| *kind)
}

fn alternate_of(exchange: &str) -> Option<&'static str> {
    (exchange == ALTERNATE.0).then_some(ALTERNATE.1)
}

fn binding(stage: &mut Stage, exchange: &str, kind: ExchangeType) -> Binding {
    let key = if kind == Topic { stage.pick(&PATTERNS).0 } else { stage.pick(&KEYS) };
    let label = (kind == Headers).then(|| ("label".into(), Argument::Text(key.into())));
    Binding { exchange: exchange.into(), key: key.into(), arguments: label.into_iter().collect() }
}

fn matches(binding: &Binding, letter: &Letter) -> bool {
    match type_of(&binding.exchange).expect("it is one of the story's") {
        Direct => binding.key == letter.key,
        Fanout => true,
        Headers => Some(binding.key.as_str()) == letter.label,
        Topic => PATTERNS.iter().any(|(it, keys)| *it == binding.key && keys.contains(&letter.key)),
    }
}
