//! The nested lists of topics and partitions that a response repeats from its request.

use trifurca_model::{PartitionName, limits};

use crate::codec::{DecodeError, Decoder, Encoder};

/// Each topic of a request, with its partitions' indexes.
#[derive(Debug)]
pub(super) struct Topics(Vec<(String, Vec<i32>)>);

impl Topics {
    /// Reads the lists. `partition` reads the fields that follow each index.
    pub fn read<'a>(
        request: &mut Decoder<'a>,
        mut partition: impl FnMut(&mut Decoder<'a>, PartitionName) -> Result<(), DecodeError>,
    ) -> Result<Self, DecodeError> {
        let mut topics = Vec::new();
        for _ in 0..request.array()? {
            let name = request.string()?;
            // The name is copied for each partition. One that is too long for a stream is swapped
            // for the empty name, which no stream has either.
            let stream = if name.len() > limits::STREAM_NAME_BYTES { "" } else { name };
            let mut indexes = Vec::new();
            for _ in 0..request.array()? {
                let index = request.i32()?;
                // A negative index turns into one that no stream reaches.
                let name = PartitionName { stream: stream.into(), index: index.cast_unsigned() };
                partition(request, name)?;
                request.tags()?;
                indexes.push(index);
            }
            request.tags()?;
            topics.push((name.into(), indexes));
        }
        Ok(Self(topics))
    }

    /// Writes the lists. `partition` writes the fields that follow each index, from its result.
    pub fn write<T>(
        &self,
        response: &mut Encoder<'_>,
        results: impl IntoIterator<Item = T>,
        mut partition: impl FnMut(&mut Encoder<'_>, T),
    ) {
        let mut results = results.into_iter();
        response.array(self.0.len());
        for (name, indexes) in &self.0 {
            response.string(name);
            response.array(indexes.len());
            for &index in indexes {
                response.i32(index);
                partition(response, results.next().expect("one result for each partition"));
                response.tags();
            }
            response.tags();
        }
    }
}
