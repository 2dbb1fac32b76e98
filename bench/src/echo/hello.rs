//! All that the relay parses: a byte for the side, a byte for a length, and a topic that long.

use anyhow::{Result, bail, ensure};

/// The relay's answer. It closes a connection that it does not take.
pub const WELCOME: u8 = b'+';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Side {
    Publisher = b'p',
    Consumer = b'c',
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello<'a> {
    pub side: Side,
    pub topic: &'a [u8],
}

impl<'a> Hello<'a> {
    pub fn write(self, out: &mut Vec<u8>) {
        let length = u8::try_from(self.topic.len()).expect("a run's topics are short");
        out.extend([self.side as u8, length]);
        out.extend_from_slice(self.topic);
    }

    /// `None` until all of it has come. Nothing may follow it before the welcome.
    pub fn read(input: &'a [u8]) -> Result<Option<Self>> {
        let [side, length, topic @ ..] = input else { return Ok(None) };
        let Some(side) =
            [Side::Publisher, Side::Consumer].into_iter().find(|&it| it as u8 == *side)
        else {
            bail!("it did not start with a hello");
        };
        ensure!(topic.len() <= usize::from(*length), "it did not wait for the welcome");
        Ok((topic.len() == usize::from(*length)).then_some(Self { side, topic }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hello_is_read_when_it_is_whole_and_alone() {
        let (hello, mut bytes) = (Hello { side: Side::Consumer, topic: b"a/b" }, Vec::new());
        hello.write(&mut bytes);
        assert!((0..bytes.len()).all(|end| Hello::read(&bytes[..end]).unwrap().is_none()));
        assert_eq!(Hello::read(&bytes).unwrap(), Some(hello));
        bytes.push(0);
        assert!(Hello::read(&bytes).is_err() && Hello::read(b"GET /").is_err());
    }
}
