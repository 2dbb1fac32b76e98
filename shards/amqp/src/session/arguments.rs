//! Reads the arguments of a declaration or a consumer. One that nobody asks for is ignored.

use std::fmt::Display;
use std::ops::RangeInclusive;

use trifurca_model::limits;

use crate::codec::{Table, Value};
use crate::fault::{Code, Fault, Quoted};

/// Each reader gives `None` if the argument is missing, and 406 for a wrong type or value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arguments<'a>(pub Table<'a>);

impl<'a> Arguments<'a> {
    /// Reads the argument `name` with `parse`, which takes what `expected` describes.
    pub fn read<T>(
        self,
        name: &str,
        expected: impl Display,
        parse: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        let invalid =
            || invalid(name, format_args!("expected {expected}, got {}", describe(value)));
        parse(value).ok_or_else(invalid).map(Some)
    }

    pub fn flag(self, name: &str) -> Result<bool, Fault> {
        let parse = |value| if let Value::Bool(flag) = value { Some(flag) } else { None };
        Ok(self.read(name, "a boolean", parse)?.unwrap_or_default())
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>, Fault> {
        self.read(name, "an integer", integer)
    }

    pub fn within<T>(self, name: &str, range: RangeInclusive<T>) -> Result<Option<T>, Fault>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let expected = format_args!("an integer from {} to {}", range.start(), range.end());
        let parse = |value| T::try_from(integer(value)?).ok().filter(|it| range.contains(it));
        self.read(name, expected, parse)
    }

    pub fn size(self, name: &str) -> Result<Option<u64>, Fault> {
        self.read(name, "an integer from 0 up", |value| integer(value)?.try_into().ok())
    }

    pub fn duration_ms(self, name: &str, least_ms: u64) -> Result<Option<u64>, Fault> {
        self.within(name, least_ms..=limits::WAIT_MS)
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>, Fault> {
        self.read(name, "a UTF-8 string", text)
    }

    /// Reads one of `choices`, by what each is `called`.
    pub fn choice<T: Copy>(
        self,
        name: &str,
        choices: &[T],
        called: impl Fn(T) -> &'static str,
    ) -> Result<Option<T>, Fault> {
        let names: Vec<_> = choices.iter().map(|&choice| called(choice)).collect();
        let parse = |value| Some(choices[names.iter().position(|&it| Some(it) == text(value))?]);
        self.read(name, format_args!("one of {}", names.join(", ")), parse)
    }

    /// Refuses the first argument that `is_refused`, for this `problem`.
    pub fn refuse(self, is_refused: impl Fn(&str) -> bool, problem: &str) -> Result<(), Fault> {
        let mut names = self.0.entries().map(|(name, _)| String::from_utf8_lossy(name));
        names.find(|name| is_refused(name)).map_or(Ok(()), |name| Err(invalid(&name, problem)))
    }
}

/// The fault of the argument `name`.
pub(super) fn invalid(name: &str, problem: impl Display) -> Fault {
    Code::PreconditionFailed.because(format!("invalid arg {name:?}: {problem}"))
}

fn integer(value: Value<'_>) -> Option<i64> {
    if let Value::Integer(number) = value { Some(number) } else { None }
}

pub(super) fn text(value: Value<'_>) -> Option<&str> {
    if let Value::Text(bytes) = value { std::str::from_utf8(bytes).ok() } else { None }
}

fn describe(value: Value<'_>) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Text(text) => format!("the string {}", Quoted(crate::codec::shorten(text))),
        Value::Float(_) | Value::Double(_) => "a floating-point number".into(),
        Value::Decimal { .. } => "a decimal".into(),
        Value::Timestamp(_) => "a timestamp".into(),
        Value::Bytes(_) => "a byte array".into(),
        Value::Array(_) => "an array".into(),
        Value::Table(_) => "a table".into(),
        Value::Void => "void".into(),
    }
}
