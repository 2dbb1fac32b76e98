//! A user's topic patterns, ready to be held against topics and filters.

use trifurca_model::{Level, Part, Topic, TopicPattern, escape_level, unescape_level};

/// The first levels whose second is an escaped name.
const NAMING: [&[u8]; 2] = [b"$queue", b"$exchange"];

#[derive(Debug, Default)]
pub struct Patterns(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    /// None is [`Part::User`].
    parts: Vec<Part>,
    /// Its leading literal levels, which settle most topics with one comparison.
    head: Box<[u8]>,
    tail: Tail,
}

/// What follows a pattern's head.
#[derive(Clone, Copy, Debug)]
enum Tail {
    Nothing,
    Anything,
    Other,
}

impl Patterns {
    /// The checked `rules` of `user`.
    pub fn new(rules: &[String], user: &str) -> Self {
        let compile = |text: &String| Pattern::new(TopicPattern::parse(text).ok()?, user);
        Self(rules.iter().filter_map(compile).collect())
    }

    pub fn names_client(&self) -> bool {
        self.0.iter().any(|pattern| pattern.parts.contains(&Part::Client))
    }

    /// Whether one of them matches `topic`.
    #[inline]
    pub fn matches(&self, topic: Topic<'_>, client_id: Option<&str>) -> bool {
        self.0.iter().any(|pattern| pattern.matches(topic, client_id))
    }

    /// Whether one of them matches all that `area` does.
    pub fn cover(&self, area: &[Level<'_>], client_id: Option<&str>) -> bool {
        self.0.iter().any(|it| covers(&it.parts, area.iter().copied(), client_id))
    }

    /// Whether one of them matches anything that `area` does.
    pub fn overlap(&self, area: &[Level<'_>], client_id: Option<&str>) -> bool {
        self.0.iter().any(|it| overlaps(&it.parts, area, client_id))
    }
}

impl Pattern {
    /// `None` if the user's name would make it one of the topics that start with `$`.
    fn new(TopicPattern(mut parts): TopicPattern, user: &str) -> Option<Self> {
        if parts[0] == Part::User && user.starts_with('$') {
            return None;
        }
        if let [Part::Literal(first), Part::Literal(name), ..] = &mut parts[..]
            && NAMING.contains(&&**first)
        {
            *name = escaped(&unescape_level(name)).into();
        }
        for part in parts.iter_mut().filter(|part| **part == Part::User) {
            *part = Part::Literal(escaped(user.as_bytes()).into());
        }
        let literals: Vec<_> = (parts.iter())
            .map_while(|part| if let Part::Literal(level) = part { Some(&**level) } else { None })
            .collect();
        let tail = match &parts[literals.len()..] {
            [] => Tail::Nothing,
            [Part::Any] if parts[0] != Part::Literal([].into()) => Tail::Anything,
            _ => Tail::Other,
        };
        Some(Self { head: literals.join(&b'/').into(), tail, parts })
    }

    #[inline]
    fn matches(&self, topic: Topic<'_>, client_id: Option<&str>) -> bool {
        let Some(rest) = topic.as_bytes().strip_prefix(&*self.head) else { return false };
        match self.tail {
            Tail::Nothing => rest.is_empty(),
            Tail::Anything if self.head.is_empty() => !topic.is_hidden(),
            Tail::Anything => matches!(rest, [] | [b'/', ..]),
            Tail::Other => covers(&self.parts, topic.levels().map(Level::Literal), client_id),
        }
    }
}

/// The usual spelling of a topic that names a queue or an exchange with needless escapes. Rules
/// judge that, or `$queue/%61` would get around one about `$queue/a`.
pub fn respell(topic: Topic<'_>) -> Option<Vec<u8>> {
    let mut levels = topic.as_bytes().splitn(3, |&byte| byte == b'/');
    let first = levels.next().filter(|first| NAMING.contains(first))?;
    let name = escaped(&unescape_level(levels.next().filter(|name| name.contains(&b'%'))?));
    Some([first, &name].into_iter().chain(levels).collect::<Vec<_>>().join(&b'/'))
}

/// The pattern that matches just what `levels` do.
pub fn parts_of<'a>(levels: impl IntoIterator<Item = Level<'a>>) -> Vec<Part> {
    let part = |level| match level {
        Level::Literal(text) => Part::Literal(<[u8]>::to_vec(text).into()),
        Level::One => Part::One,
        Level::Any => Part::Any,
    };
    levels.into_iter().map(part).collect()
}

/// Whether `parts` match all that `levels` do. It may say no where only a change of spelling
/// would show that they do, as for `+/#` and `#`.
pub fn covers<'a>(
    parts: &[Part],
    mut levels: impl Iterator<Item = Level<'a>> + Clone,
    client_id: Option<&str>,
) -> bool {
    if levels.clone().next().is_some_and(is_hidden) && !matches!(parts[0], Part::Literal(_)) {
        return false;
    }
    // Where to go on if the latest `#` has to take one more level.
    let (mut at, mut fallback) = (0, None);
    loop {
        if parts.get(at) == Some(&Part::Any) {
            at += 1;
            fallback = Some((at, levels.clone()));
            continue;
        }
        match (parts.get(at), levels.next()) {
            (None, None) => return true,
            (Some(Part::One), Some(Level::One)) => at += 1,
            (Some(part), Some(Level::Literal(level))) if admits(part, level, client_id) => at += 1,
            _ => {
                let Some((from, rest)) = &mut fallback else { return false };
                if rest.next().is_none() {
                    return false;
                }
                (at, levels) = (*from, rest.clone());
            }
        }
    }
}

/// Whether some topic may match both.
pub fn overlaps(parts: &[Part], area: &[Level<'_>], client_id: Option<&str>) -> bool {
    let starts_hidden = matches!(&parts[0], Part::Literal(it) if is_hidden(Level::Literal(it)));
    if starts_hidden != is_hidden(area[0]) {
        return false;
    }
    // For the parts so far: whether they and each start of the area can match the same levels.
    let mut reached = vec![false; area.len() + 1];
    reached[0] = true;
    for part in parts.iter().map(Some).chain([None]) {
        let mut next = vec![false; reached.len()];
        for at in 0..reached.len() {
            let (level, is_any) = (area.get(at), part == Some(&Part::Any));
            if !reached[at] {
                continue;
            } else if is_any || level == Some(&Level::Any) {
                next[at] = true;
                reached.get_mut(at + 1).into_iter().for_each(|after| *after = true);
            } else if let Some((part, level)) = part.zip(level) {
                next[at + 1] |= match level {
                    Level::Literal(level) => admits(part, level, client_id),
                    _ => *part != Part::Client || client_id.is_some(),
                };
            }
        }
        if part.is_some() {
            reached = next;
        }
    }
    reached[area.len()]
}

#[inline]
fn admits(part: &Part, level: &[u8], client_id: Option<&str>) -> bool {
    match (part, client_id) {
        (Part::Literal(literal), _) => **literal == *level,
        (Part::One | Part::Any, _) => true,
        // What needs an escape cannot stand in a level as it is, but for `%` itself.
        (Part::Client, Some(id)) if level.contains(&b'%') => escaped(id.as_bytes()) == level,
        (Part::Client, Some(id)) => id.as_bytes() == level,
        (Part::Client, None) | (Part::User, _) => false,
    }
}

fn is_hidden(first: Level<'_>) -> bool {
    matches!(first, Level::Literal([b'$', ..]))
}

fn escaped(name: &[u8]) -> Vec<u8> {
    let mut level = Vec::new();
    escape_level(name, &mut level);
    level
}

#[cfg(test)]
mod tests {
    use trifurca_model::Filter;

    use super::*;

    fn allows(rule: &str, (user, client_id): (&str, &str), topic: &str) -> bool {
        let topic = Topic::parse(topic.as_bytes()).unwrap();
        Patterns::new(&[rule.into()], user).matches(topic, Some(client_id))
    }

    /// What a filter means, by its definition.
    fn plainly_matches(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            (["#", rest @ ..], _) => (0..=topic.len()).any(|n| plainly_matches(rest, &topic[n..])),
            ([wanted, filter @ ..], [level, topic @ ..]) => {
                (*wanted == "+" || wanted == level) && plainly_matches(filter, topic)
            }
            _ => filter.is_empty() && topic.is_empty(),
        }
    }

    /// Every sequence of 1 to `most` of the words, but the empty topic.
    fn names(words: &[&'static str], most: usize) -> Vec<Vec<&'static str>> {
        let mut all = vec![Vec::new()];
        for length in 0..most {
            let shorter: Vec<_> = all.iter().filter(|it| it.len() == length).cloned().collect();
            all.extend(
                shorter.iter().flat_map(|it| words.iter().map(|w| [it, &[*w][..]].concat())),
            );
        }
        all.retain(|name| !name.join("/").is_empty());
        all
    }

    #[test]
    fn patterns_agree_with_the_topics_that_they_stand_for() {
        let (filters, topics) =
            (names(&["a", "", "$", "+", "#"], 3), names(&["a", "", "$", "z"], 5));
        let matched = |filter: &Vec<&str>| -> Vec<bool> {
            let sees = |topic: &[&str]| topic[0] != "$" || filter[0] == "$";
            topics.iter().map(|topic| sees(topic) && plainly_matches(filter, topic)).collect()
        };
        let sets: Vec<_> = filters.iter().map(matched).collect();
        for (rule, allowed) in filters.iter().zip(&sets) {
            let patterns = Patterns::new(&[rule.join("/")], "");
            for (topic, &expected) in topics.iter().zip(allowed) {
                let found = patterns.matches(Topic::from_checked(topic.join("/").as_bytes()), None);
                assert_eq!(found, expected, "{rule:?} {topic:?}");
            }
            for (filter, wanted) in filters.iter().zip(&sets) {
                let filter = Filter::parse(&filter.join("/")).unwrap();
                let (area, both) = (Vec::from_iter(filter.levels()), || allowed.iter().zip(wanted));
                let (is_within, meets) = (both().all(|(a, w)| a >= w), both().any(|(a, w)| a & w));
                assert!(is_within || !patterns.cover(&area, None), "{rule:?} {filter}");
                assert!(!meets || patterns.overlap(&area, None), "{rule:?} {filter}");
            }
        }
    }

    #[test]
    fn the_usual_filters_are_covered_and_told_apart() {
        let judge = |rule: &str, filter| {
            let (patterns, filter) = (Patterns::new(&[rule.into()], ""), Filter::parse(filter));
            let area = Vec::from_iter(filter.as_ref().unwrap().levels());
            (patterns.cover(&area, None), patterns.overlap(&area, None))
        };
        assert_eq!([judge("a/#", "a/+/#"), judge("a/+/c", "a/+/c")], [(true, true); 2]);
        assert_eq!([judge("a/+", "a/#"), judge("a/b", "+/+")], [(false, true); 2]);
        assert_eq!(
            [judge("a/#", "b/#"), judge("#", "$SYS/#"), judge("a/+", "+")],
            [(false, false); 3]
        );
    }

    #[test]
    fn a_name_is_one_literal_level() {
        assert!(allows("u/%u/%c", ("a/b", "#"), "u/a%2Fb/%23"));
        assert!(!allows("u/%u/#", ("a/b", "c"), "u/a/b") && !allows("u/%c", ("a", "+"), "u/x"));
        assert!(!allows("u/%c", ("a", "%23"), "u/%23"));
        assert!(!allows("%u/#", ("$SYS", "c"), "$SYS/x") && !allows("%c/#", ("a", "$x"), "$x/y"));
    }

    #[test]
    fn a_needless_escape_is_no_other_queue() {
        let respelled = |text: &str| respell(Topic::from_checked(text.as_bytes()));
        assert_eq!(respelled("$queue/%61%2f").unwrap(), b"$queue/a%2F");
        assert_eq!(respelled("$exchange/%61/%62").unwrap(), b"$exchange/a/%62");
        assert_eq!(respelled("a/%61"), None);
        assert!(allows("$queue/100%", ("a", "b"), "$queue/100%25"));
    }
}
