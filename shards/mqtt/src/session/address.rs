//! What the filter of a SUBSCRIBE stands for.

use trifurca_model::{
    Filter, Kind, Level, RESERVED_PREFIX, Share, Source, StreamStart, Topic, unescape_level,
};

use crate::codec::{Error, Reason};

#[derive(Debug)]
pub struct Address {
    pub source: Source,
    /// The `FILTER` of `$queue/NAME/FILTER`.
    pub aim: Option<Filter>,
    /// The `START` of `$stream/NAME/START`.
    pub start: Option<StreamStart>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let source = match text.split_once('/') {
            Some(("$queue", rest)) => match rest.split_once('/') {
                Some((level, rest)) => {
                    return Self::aimed(name(Kind::Queue, level)?, filter(rest)?);
                }
                None => Source::Queue(name(Kind::Queue, rest)?),
            },
            Some(("$subscription", level)) => {
                Source::Subscription(name(Kind::Subscription, level)?)
            }
            Some(("$stream", rest)) => match rest.split_once('/') {
                Some((level, rest)) => {
                    let source = Source::Stream(name(Kind::Stream, level)?);
                    return Ok(Self { source, aim: None, start: Some(start(rest)?) });
                }
                None => Source::Stream(name(Kind::Stream, rest)?),
            },
            Some(("$share", rest)) => Source::Shared(share(rest)?.into()),
            _ => Source::Filter(filter(text)?),
        };
        Ok(Self { source, aim: None, start: None })
    }

    fn aimed(queue: String, filter: Filter) -> Result<Self, Error> {
        if queue.starts_with(RESERVED_PREFIX) {
            let text = format!("queue names that start with {RESERVED_PREFIX:?} are reserved");
            return Err(Error::new(Reason::NOT_AUTHORIZED, text));
        }
        Ok(Self { source: Source::Queue(queue), aim: Some(filter), start: None })
    }
}

fn filter(text: &str) -> Result<Filter, Error> {
    let filter = Filter::parse(text).map_err(|error| invalid(error.to_string()))?;
    if filter.levels().skip_while(|&level| level != Level::Any).nth(1).is_some() {
        return Err(invalid("`#` must be the last level"));
    }
    Ok(filter)
}

fn share(text: &str) -> Result<Share, Error> {
    let is_plain = |c| Topic::allows(c) && !matches!(c, '+' | '#');
    match text.split_once('/') {
        Some((group, rest)) if !group.is_empty() && group.chars().all(is_plain) => {
            Ok(Share { group: group.into(), filter: filter(rest)? })
        }
        _ => Err(invalid(
            "write $share/GROUP/FILTER, with no wildcard or control character in GROUP",
        )),
    }
}

fn start(level: &str) -> Result<StreamStart, Error> {
    if level.contains('+') {
        return Err(invalid("in a stream's start, write `+` as %2B"));
    }
    let text = unescape_level(level.as_bytes());
    String::from_utf8_lossy(&text).parse::<StreamStart>().map_err(|refusal| invalid(refusal.reason))
}

fn name(kind: Kind, level: &str) -> Result<String, Error> {
    if level.contains(['/', '+', '#']) {
        return Err(invalid(format!(
            "in a {kind} name, write `/`, `+` and `#` as %2F, %2B and %23"
        )));
    }
    let name = String::from_utf8(unescape_level(level.as_bytes()).into_owned())
        .map_err(|_| invalid(format!("the {kind} name is not UTF-8")))?;
    kind.check_name(&name).map_err(|refusal| invalid(refusal.reason))?;
    Ok(name)
}

fn invalid(text: impl Into<String>) -> Error {
    Error::new(Reason::TOPIC_FILTER_INVALID, text)
}

pub fn unsupported(what: &str) -> Error {
    Error::new(Reason::IMPLEMENTATION_SPECIFIC, format!("{what} is not supported"))
}
