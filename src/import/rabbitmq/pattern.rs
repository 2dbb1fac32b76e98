//! The regular expressions of permissions, and the globs that match no more than they do.

use fancy_regex::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Look, Repetition};

/// Stands for any text in a [`Glob`]. No name has it, while some have a `*`.
pub const STAR: char = '\0';

/// The most globs that one expression is expanded to.
const GLOBS: usize = 128;

/// Text with [`STAR`]s in it, no two in a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glob(pub String);

impl Glob {
    pub fn literal(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.contains(STAR))
    }

    pub fn is_everything(&self) -> bool {
        self.0.chars().eq([STAR])
    }

    /// Whether it matches a name, or all that the text of another glob does.
    pub fn covers(&self, text: &str) -> bool {
        let Some((first, rest)) = self.0.split_once(STAR) else { return self.0 == text };
        let (middle, last) = rest.rsplit_once(STAR).unwrap_or(("", rest));
        let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
        let skip = |text, piece| Some(str::split_once(text, piece)?.1);
        inner.and_then(|inner| middle.split(STAR).try_fold(inner, skip)).is_some()
    }
}

/// An expression as RabbitMQ reads it: it may match anywhere, but the empty one matches nothing.
#[derive(Debug)]
pub struct Pattern {
    regex: Option<Regex>,
    pub globs: Vec<Glob>,
    /// The globs match all that it does.
    pub is_exact: bool,
}

impl Pattern {
    pub fn new(expression: &str) -> Self {
        let expression = if expression.is_empty() { "^$" } else { expression };
        let mut pattern =
            Self { regex: Regex::new(expression).ok(), globs: vec![], is_exact: true };
        // RabbitMQ matches bytes.
        match ParserBuilder::new().unicode(false).utf8(false).build().parse(expression) {
            Ok(hir) => {
                let ways = pattern.expand(&hir);
                let globs: Vec<_> = ways.iter().map(|way| glob(way)).collect();
                pattern.is_exact &= globs.iter().all(Option::is_some);
                pattern.globs = pruned(globs.into_iter().flatten().filter(|it| !it.0.is_empty()));
            }
            Err(_) => pattern.is_exact = false,
        }
        pattern.is_exact |= pattern.is_everything();
        pattern
    }

    pub fn is_everything(&self) -> bool {
        self.globs.iter().any(Glob::is_everything)
    }

    /// Whether it is sure to match a name, or all that the text of a glob does.
    pub fn covers(&self, text: &str) -> bool {
        // Beyond ASCII, our expressions take characters where RabbitMQ's take bytes.
        let is_plain = text.is_ascii() && !text.contains(STAR);
        let matches = |regex: &Regex| regex.is_match(text).unwrap_or(false);
        self.globs.iter().any(|glob| glob.covers(text))
            || (is_plain && self.regex.as_ref().is_some_and(matches))
    }

    /// The ways in which `hir` can match, or some of them.
    fn expand(&mut self, hir: &Hir) -> Vec<Vec<Token>> {
        let mut ways = match hir.kind() {
            HirKind::Empty => vec![vec![]],
            HirKind::Literal(text) => vec![text.0.iter().copied().map(Token::Byte).collect()],
            HirKind::Look(Look::Start) => vec![vec![Token::Start]],
            HirKind::Look(Look::End) => vec![vec![Token::End]],
            HirKind::Capture(group) => self.expand(&group.sub),
            HirKind::Alternation(all) => all.iter().flat_map(|it| self.expand(it)).collect(),
            HirKind::Concat(all) => all.iter().fold(vec![vec![]], |heads, next| {
                let tails = self.expand(next);
                let joined =
                    heads.iter().flat_map(|a| tails.iter().map(move |b| [&a[..], b].concat()));
                joined.take(GLOBS + 1).collect()
            }),
            HirKind::Repetition(repetition) => self.expand_repetition(repetition),
            // Most often it is a dot that nobody has escaped.
            HirKind::Class(_) if is_dot(hir) => self.only(vec![vec![Token::Byte(b'.')]]),
            HirKind::Class(Class::Bytes(class)) if class.is_ascii() => {
                let bytes = class.iter().flat_map(|range| range.start()..=range.end());
                bytes.map(|byte| vec![Token::Byte(byte)]).collect()
            }
            // What the parser makes of `a|b`.
            HirKind::Class(Class::Unicode(class)) if let Some(bytes) = class.to_byte_class() => {
                self.expand(&Hir::class(Class::Bytes(bytes)))
            }
            HirKind::Class(_) | HirKind::Look(_) => self.only(vec![]),
        };
        self.is_exact &= ways.len() <= GLOBS;
        ways.truncate(GLOBS);
        ways
    }

    fn expand_repetition(&mut self, it: &Repetition) -> Vec<Vec<Token>> {
        match (it.min, it.max) {
            (0, None) if is_dot(&it.sub) => vec![vec![Token::Star]],
            (1, None) if is_dot(&it.sub) => vec![vec![Token::Plus]],
            (0, Some(1)) => [vec![vec![]], self.expand(&it.sub)].concat(),
            (0, _) => self.only(vec![vec![]]),
            _ => self.only(vec![]),
        }
    }

    /// For `ways` that are not all.
    fn only(&mut self, ways: Vec<Vec<Token>>) -> Vec<Vec<Token>> {
        self.is_exact = false;
        ways
    }
}

/// Globs for what all of `patterns` match: those of their own that serve, and of `names` the rest.
pub fn common<'a>(patterns: &[&Pattern], names: impl Iterator<Item = &'a str>) -> Vec<Glob> {
    let own = patterns.iter().flat_map(|it| it.globs.iter().cloned());
    let named = names.filter(|name| !name.contains(STAR)).map(|name| Glob(name.into()));
    pruned(own.chain(named).filter(|glob| patterns.iter().all(|it| it.covers(&glob.0))))
}

/// Sorted, and without those that another covers.
fn pruned(globs: impl Iterator<Item = Glob>) -> Vec<Glob> {
    let mut globs: Vec<_> = globs.collect();
    globs.sort();
    globs.dedup();
    let wide: Vec<_> = globs.iter().filter(|it| it.literal().is_none()).cloned().collect();
    globs.retain(|glob| !wide.iter().any(|other| other != glob && other.covers(&glob.0)));
    globs
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    Byte(u8),
    Star,
    /// Any text but the empty one.
    Plus,
    Start,
    End,
}

fn is_dot(hir: &Hir) -> bool {
    *hir == Hir::dot(Dot::AnyByteExceptLF) || *hir == Hir::dot(Dot::AnyByte)
}

fn glob(way: &[Token]) -> Option<Glob> {
    let (is_open_before, is_open_after) =
        (way.first() != Some(&Token::Start), way.last() != Some(&Token::End));
    let way = way.strip_prefix(&[Token::Start]).unwrap_or(way);
    let way = way.strip_suffix(&[Token::End]).unwrap_or(way);
    // No name is empty.
    let way = if way == [Token::Plus] { &[Token::Star] } else { way };
    let [before, after] = [is_open_before, is_open_after].map(|it| it.then_some(Token::Star));
    let byte = |token| match token {
        Token::Byte(0) | Token::Plus | Token::Start | Token::End => None,
        Token::Byte(byte) => Some(byte),
        Token::Star => Some(STAR as u8),
    };
    let tokens = before.into_iter().chain(way.iter().copied()).chain(after);
    let mut bytes: Vec<_> = tokens.map(byte).collect::<Option<_>>()?;
    bytes.dedup_by(|a, b| (*a, *b) == (STAR as u8, STAR as u8));
    String::from_utf8(bytes).ok().map(Glob)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_expressions_have_globs() {
        for (expression, globs, is_exact) in [
            (".*", "*", true),
            ("^.+$", "*", true),
            ("", "", true),
            ("^$", "", true),
            ("orders", "*orders*", true),
            (r"^(a\..*|b|a\.x)$", "a.* b", true),
            ("^q[12]s?$|-dlq$", "*-dlq q1 q1s q2 q2s", true),
            ("^(a|b)$", "a b", true),
            ("^amq.gen.*$", "amq.gen*", false),
            (r"^a\d+$|^b$", "b", false),
            ("^(?!a).*", "", false),
        ] {
            let pattern = Pattern::new(expression);
            let found: Vec<_> = pattern.globs.iter().map(|it| it.0.replace(STAR, "*")).collect();
            assert_eq!((&*found.join(" "), pattern.is_exact), (globs, is_exact), "{expression}");
        }
    }

    #[test]
    fn globs_never_match_more_than_their_expression_and_exact_ones_no_less() {
        let pieces =
            ["a", "b", ".", r"\.", ".*", ".+", "^", "$", "|", "(a|b)", "?", "*", "[^a]", "[ab]"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str], lengths| -> String {
            (0..rng.usize(lengths)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
        };
        let names: Vec<_> = (0..60).map(|_| text(&["a", "b", ".", "c"], 1..5)).collect();
        for _ in 0..1500 {
            let expression = text(&pieces, 1..6);
            let Pattern { regex: Some(regex), globs, is_exact } = Pattern::new(&expression) else {
                continue;
            };
            for name in &names {
                let (found, truth) =
                    (globs.iter().any(|it| it.covers(name)), regex.is_match(name).unwrap());
                assert!(found == truth || (truth && !is_exact), "{expression} {name} {globs:?}");
            }
        }
    }
}
