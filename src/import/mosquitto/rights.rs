//! The rules that an ACL comes to for one user.
//!
//! Mosquitto takes the first that matches of: the user's denials, its grants, the patterns' denials,
//! their grants. Here a denial always wins, so a pattern's denial is kept only where it is needed.

use trifurca_model::{Part, Rules};

use super::acl::{Access, Acl, Line};
use crate::import::{Problems, spelling};

/// The first levels that reach destinations here, and were plain topics there.
const DESTINATIONS: [&str; 4] = ["$queue", "$exchange", "$stream", "$subscription"];

/// A line, with the user's name filled in.
struct Entry<'a> {
    line: &'a Line,
    parts: Vec<Part>,
    rule: String,
}

/// Takes the problems of one user.
struct Reporter<'a> {
    user: Option<&'a str>,
    problems: &'a mut Problems,
}

/// `None` is a client with no login. It is an error if a denial cannot be kept.
pub fn rules(acl: &Acl, user: Option<&str>, problems: &mut Problems) -> Result<Rules, String> {
    let mut reporter = Reporter { user, problems };
    let topics = user.map_or(Some(&acl.anonymous), |user| acl.users.get(user));
    let (mut own, mut shared) = (Vec::new(), Vec::new());
    for line in topics.into_iter().flatten() {
        let parts = line.filter.split('/').map(spelling::part).collect();
        own.extend(reporter.entry(line, parts)?);
    }
    for line in &acl.patterns {
        if user.is_some_and(|name| name.contains(['+', '#', '/'])) {
            reporter.add(line, "not imported: no pattern is for a name with `+`, `#` or `/`");
        } else if let Some(parts) = filled_in(&line.filter, user) {
            shared.extend(reporter.entry(line, parts)?);
        }
    }
    let (publish, deny_publish) = reporter.direction(Access::Write, &own, &shared);
    let (subscribe, deny_subscribe) = reporter.direction(Access::Read, &own, &shared);
    // Mosquitto grants any subscription, and screens what it delivers.
    let rules = Rules { narrow_subscriptions: true, ..Rules::default() };
    Ok(Rules { publish, deny_publish, subscribe, deny_subscribe, ..rules })
}

/// The levels of a pattern, unless it names the user and there is none.
fn filled_in(pattern: &str, user: Option<&str>) -> Option<Vec<Part>> {
    let part = |level: &str| match level {
        "%c" => Some(Part::Client),
        _ if level.contains("%u") => Some(spelling::part(&level.replace("%u", user?))),
        _ => Some(spelling::part(level)),
    };
    pattern.split('/').map(part).collect()
}

impl Reporter<'_> {
    fn add(&mut self, line: &Line, message: impl std::fmt::Display) {
        let whom = self.user.map_or("anonymous clients".into(), |name| format!("user {name:?}"));
        self.problems.add(format_args!("line {} of the ACL, for {whom}", line.number), message);
    }

    /// For a problem of the line itself, which a pattern would otherwise have once for each user.
    fn add_once(&mut self, line: &Line, message: impl std::fmt::Display) {
        if line.filter.contains("%u") {
            self.add(line, message);
        } else {
            self.problems.add(format_args!("line {} of the ACL", line.number), message);
        }
    }

    /// A grant that no rule can spell is left out, and such a denial is made wider.
    fn entry<'a>(&mut self, line: &'a Line, parts: Vec<Part>) -> Result<Option<Entry<'a>>, String> {
        let is_denial = line.access == Access::Deny;
        if DESTINATIONS.iter().any(|it| parts[0] == spelling::part(it)) {
            if !is_denial {
                self.add_once(
                    line,
                    "not imported: here such topics lead to queues, streams or exchanges",
                );
            }
            return Ok(None);
        }
        if let Some(rule) = spelling::rule(&parts) {
            return Ok(Some(Entry { line, parts, rule }));
        }
        if !is_denial {
            let filter = &line.filter;
            self.add_once(line, format_args!("not imported: no rule can spell {filter:?}"));
            return Ok(None);
        }
        let was_hidden = is_hidden(&parts);
        let is_spelled = |part: &Part| spelling::rule(std::slice::from_ref(part)).is_some();
        let widen = |part| if is_spelled(&part) { part } else { Part::One };
        let parts: Vec<_> = parts.into_iter().map(widen).collect();
        let rule = spelling::rule(&parts).filter(|_| is_hidden(&parts) == was_hidden);
        let rule =
            rule.ok_or_else(|| format!("no rule can deny what line {} does", line.number))?;
        self.add_once(line, format_args!("no rule can spell it, so all of {rule:?} is denied"));
        Ok(Some(Entry { line, parts, rule }))
    }

    /// The rules that allow reading or else writing, and those that deny it.
    fn direction(
        &mut self,
        of: Access,
        own: &[Entry],
        shared: &[Entry],
    ) -> (Vec<String>, Vec<String>) {
        let grants = |it: &&Entry| [of, Access::ReadWrite].contains(&it.line.access);
        let denies = |it: &&Entry| it.line.access == Access::Deny;
        let mut denials: Vec<_> = own.iter().filter(denies).collect();
        for denial in shared.iter().filter(denies) {
            let meets = |grant: &Entry| overlap(&grant.parts, &denial.parts);
            let own_grants = || own.iter().filter(grants);
            let is_overruled = own_grants().any(|it| covers(&it.parts, &denial.parts));
            if is_overruled || !shared.iter().filter(grants).any(meets) {
                continue;
            }
            for grant in own_grants().filter(|it| meets(it)) {
                let deed = if of == Access::Read { "read" } else { "write" };
                let number = denial.line.number;
                self.add(
                    grant.line,
                    format_args!("may no longer {deed} what line {number} denies"),
                );
            }
            denials.push(denial);
        }
        (spelled(own.iter().chain(shared).filter(grants)), spelled(denials))
    }
}

fn spelled<'a>(entries: impl IntoIterator<Item = &'a Entry<'a>>) -> Vec<String> {
    let mut rules: Vec<_> = entries.into_iter().map(|it| it.rule.clone()).collect();
    rules.sort();
    rules.dedup();
    rules
}

fn is_hidden(parts: &[Part]) -> bool {
    matches!(&parts[0], Part::Literal(level) if level.starts_with(b"$"))
}

/// Whether `outer` matches all that `inner` does, for any client id.
fn covers(outer: &[Part], inner: &[Part]) -> bool {
    let admits = |outer: &Part, inner: &Part| outer == inner || *outer == Part::One;
    let agree = |outer: &[Part]| {
        outer.iter().zip(inner).all(|(outer, inner)| *inner != Part::Any && admits(outer, inner))
    };
    is_hidden(outer) == is_hidden(inner)
        && match outer {
            [head @ .., Part::Any] => inner.len() >= head.len() && agree(head),
            _ => inner.len() == outer.len() && agree(outer),
        }
}

/// Whether both match some topic, for some client id.
fn overlap(a: &[Part], b: &[Part]) -> bool {
    fn meet(a: &[Part], b: &[Part]) -> bool {
        match (a, b) {
            ([Part::Any], _) | (_, [Part::Any]) | ([], []) => true,
            ([Part::Literal(a), ..], [Part::Literal(b), ..]) if a != b => false,
            ([_, a @ ..], [_, b @ ..]) => meet(a, b),
            _ => false,
        }
    }
    is_hidden(a) == is_hidden(b) && meet(a, b)
}
