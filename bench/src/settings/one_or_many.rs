//! A list that a result file holds without brackets if it has one item.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Deserialize)]
#[serde(untagged)]
enum Form<T> {
    Many(Vec<T>),
    One(T),
}

pub fn serialize<T: Serialize, S: Serializer>(list: &[T], to: S) -> Result<S::Ok, S::Error> {
    match list {
        [only] => only.serialize(to),
        _ => list.serialize(to),
    }
}

pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Ok(match Form::deserialize(from)? {
        Form::Many(list) => list,
        Form::One(only) => vec![only],
    })
}
