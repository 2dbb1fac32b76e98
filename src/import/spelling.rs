//! Spelling a filter as a rule, where some characters mean more than they do in a filter.

use std::borrow::Cow;

use trifurca_model::{Part, TopicPattern};

/// The rule that stands for just these levels, if one does.
pub fn rule(parts: &[Part]) -> Option<String> {
    let slashed = parts.iter().map(level).collect::<Vec<_>>().join("/");
    // With no slash, a rule is read as dotted.
    let text = if parts.len() == 1 { slashed.replace('.', "\\.") } else { slashed };
    TopicPattern::parse(&text).is_ok_and(|read| read.0 == parts).then_some(text)
}

fn level(part: &Part) -> Cow<'_, str> {
    match part {
        Part::Literal(text) => String::from_utf8_lossy(text),
        Part::One => "+".into(),
        Part::Any => "#".into(),
        Part::User => "%u".into(),
        Part::Client => "%c".into(),
    }
}

/// One level of a filter.
pub fn part(level: &str) -> Part {
    match level {
        "+" => Part::One,
        "#" => Part::Any,
        _ => Part::Literal(level.as_bytes().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_means_what_the_filter_did_or_there_is_none() {
        let spelled = |filter: &str| rule(&Vec::from_iter(filter.split('/').map(part)));
        assert_eq!(spelled("v1.0/+/*/#").unwrap(), "v1.0/+/*/#");
        assert_eq!(spelled("v1.0").unwrap(), "v1\\.0");
        assert_eq!([spelled("*"), spelled("a/%u"), spelled("a/50%cut")], [None, None, None]);
    }
}
