//! The patterns that rules are written in: of topics, and of names.

use crate::topic::QUEUE_PREFIX;
use crate::{Filter, Kind, Level, dotted};

/// A filter in either spelling, which may also name sends to queues (`$queue/NAME`) and have
/// levels that stand for the user (`%u`) and for its client id (`%c`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern(pub Vec<Part>);

/// One level of a [`TopicPattern`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// This level alone.
    Literal(Box<[u8]>),
    /// Any one level.
    One,
    /// Any number of levels, none too.
    Any,
    /// The user's name, as one literal level.
    User,
    /// The client id, as one literal level.
    Client,
}

impl TopicPattern {
    /// Reads a pattern, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (queue, filter) = match text.strip_prefix(QUEUE_PREFIX) {
            Some(name) if name.contains('/') => return Err("a queue's name is one level".into()),
            Some(name) => (Some(Part::Literal(b"$queue"[..].into())), Filter::parse(name)),
            None => (None, dotted::typed_filter(text)),
        };
        let filter = filter.map_err(|error| error.to_string())?;
        let parts = filter.levels().map(|level| match level {
            Level::One => Ok(Part::One),
            Level::Any => Ok(Part::Any),
            Level::Literal(b"%u") => Ok(Part::User),
            Level::Literal(b"%c") => Ok(Part::Client),
            Level::Literal(it) if it.windows(2).any(|pair| matches!(pair, b"%u" | b"%c")) => {
                Err("%u and %c must each be a whole level".to_owned())
            }
            Level::Literal(it) => Ok(Part::Literal(it.into())),
        });
        queue.map(Ok).into_iter().chain(parts).collect::<Result<_, _>>().map(Self)
    }

    /// Reads a topic that stands for itself and all below it, with or without a final `#`, and
    /// returns it spelled with slashes.
    pub fn parse_subtree(text: &str) -> Result<Vec<u8>, String> {
        let Self(mut parts) = Self::parse(text)?;
        parts.pop_if(|last| *last == Part::Any);
        let literal = |part| if let Part::Literal(level) = part { Some(level) } else { None };
        let levels: Option<Vec<_>> = parts.into_iter().map(literal).collect();
        let levels = levels.filter(|levels| !levels.is_empty());
        Ok(levels.ok_or("a subtree is a topic, with no wildcard but a final `#`")?.join(&b'/'))
    }
}

/// What a [`NamePattern`] can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// A destination of this kind.
    Destination(Kind),
    /// A consumer group.
    Group,
}

/// `[KIND:]GLOB`, where `*` stands for any text and `%u` for the user's name. With no kind it is
/// for every kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamePattern {
    resource: Option<Resource>,
    /// The texts between the stars.
    pieces: Vec<String>,
}

impl NamePattern {
    /// Reads a pattern, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let resource = |kind| Some(Resource::Destination(kind));
        let (resource, glob) = match text.split_once(':') {
            Some(("queue", glob)) => (resource(Kind::Queue), glob),
            Some(("stream", glob)) => (resource(Kind::Stream), glob),
            Some(("subscription", glob)) => (resource(Kind::Subscription), glob),
            Some(("exchange", glob)) => (resource(Kind::Exchange), glob),
            Some(("group", glob)) => (Some(Resource::Group), glob),
            _ => (None, text),
        };
        if glob.is_empty() {
            return Err("it names nothing".into());
        }
        Ok(Self { resource, pieces: glob.split('*').map(Into::into).collect() })
    }

    /// The pattern for `user`, whose name is literal text whatever it holds.
    pub fn for_user(mut self, user: &str) -> Self {
        self.pieces.iter_mut().for_each(|piece| *piece = piece.replace("%u", user));
        self
    }

    /// Whether it names this.
    pub fn matches(&self, resource: Resource, name: &str) -> bool {
        let (first, rest) = self.pieces.split_first().expect("a split has a piece");
        let Some(name) = name.strip_prefix(first.as_str()) else { return false };
        let is_named = match rest.split_last() {
            None => name.is_empty(),
            Some((last, middle)) => name.strip_suffix(last.as_str()).is_some_and(|name| {
                let skip = |name, piece: &String| Some(str::split_once(name, piece.as_str())?.1);
                middle.iter().try_fold(name, skip).is_some()
            }),
        };
        is_named && self.resource.is_none_or(|only| only == resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_pattern_reads_the_same_in_either_spelling() {
        let expected = [Part::Literal(b"a"[..].into()), Part::User, Part::One, Part::Any];
        assert_eq!(TopicPattern::parse("a/%u/+/#").unwrap().0, expected);
        assert_eq!(TopicPattern::parse("a.%u.*.#").unwrap().0, expected);
        assert!(TopicPattern::parse("a/x-%u").unwrap_err().contains("whole level"));
    }

    #[test]
    fn a_queues_name_keeps_its_dots() {
        assert_eq!(
            TopicPattern::parse("$queue/a.b").unwrap().0[1],
            Part::Literal(b"a.b"[..].into())
        );
    }

    #[test]
    fn a_subtree_has_no_wildcard_but_the_last() {
        assert_eq!(TopicPattern::parse_subtree("a.b.#").unwrap(), b"a/b");
        assert!(["#", "a/+/b", "a/%u"].iter().all(|it| TopicPattern::parse_subtree(it).is_err()));
    }

    #[test]
    fn a_star_is_any_text_and_a_users_name_is_not_a_pattern() {
        let queue = Resource::Destination(Kind::Queue);
        let matches =
            |text, name| NamePattern::parse(text).unwrap().for_user("a*").matches(queue, name);
        assert!(matches("*", "x") && matches("a*b*c", "a-b-b-c") && matches("queue:%u.*", "a*.1"));
        assert!(!matches("ab*ba", "aba") && !matches("%u", "ab") && !matches("stream:*", "x"));
    }
}
