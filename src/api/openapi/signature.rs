//! What a handler takes and gives, as its type tells.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::{Extension, Json};
use schemars::JsonSchema;

use super::Draft;
use crate::api::error::Error;
use crate::api::extract::{Body, Names, OptionalBody, Query};

/// A handler whose parameters are `T`, as axum lists them.
pub trait Signature<T> {
    const TAKES_QUERY: bool;

    fn describe(draft: &mut Draft<'_>);
}

/// A parameter of a handler.
pub trait Input {
    const IS_QUERY: bool = false;

    fn describe(_: &mut Draft<'_>) {}
}

/// The result of a handler.
pub trait Output {
    fn describe(draft: &mut Draft<'_>);
}

macro_rules! signature {
    ($($input:ident)*) => {
        impl<F, M, R, $($input: Input),*> Signature<(M, $($input,)*)> for F
        where
            F: FnOnce($($input),*) -> R,
            R: Future<Output: Output>,
        {
            const TAKES_QUERY: bool = $($input::IS_QUERY)||*;

            fn describe(draft: &mut Draft<'_>) {
                $($input::describe(draft);)*
                R::Output::describe(draft);
            }
        }
    };
}

signature!(A);
signature!(A B);
signature!(A B C);
signature!(A B C D);

impl<T> Input for State<T> {}
impl<T> Input for Extension<T> {}
impl<T> Input for Names<T> {}
impl Input for HeaderMap {}

impl<T: JsonSchema> Input for Query<T> {
    const IS_QUERY: bool = true;

    fn describe(draft: &mut Draft<'_>) {
        draft.query::<T>();
    }
}

impl<T: JsonSchema, const MOST_BYTES: usize> Input for Body<T, MOST_BYTES> {
    fn describe(draft: &mut Draft<'_>) {
        draft.body::<T>(true);
    }
}

impl<T: JsonSchema> Input for OptionalBody<T> {
    fn describe(draft: &mut Draft<'_>) {
        draft.body::<T>(false);
    }
}

impl<T: Output> Output for Result<T, Error> {
    fn describe(draft: &mut Draft<'_>) {
        T::describe(draft);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(draft: &mut Draft<'_>) {
        draft.json::<T>(200);
    }
}
