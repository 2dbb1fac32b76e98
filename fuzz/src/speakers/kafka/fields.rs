//! Writes the requests that the broker's own client has no use for, in the classic encoding.

#[derive(Debug, Default)]
pub struct Fields(pub Vec<u8>);

macro_rules! integers {
    ($($type:ident)*) => {$(
        pub fn $type(mut self, value: $type) -> Self {
            self.0.extend(value.to_be_bytes());
            self
        }
    )*};
}

impl Fields {
    /// Starts a request, whose length and correlation id are still to be filled in.
    pub fn request(key: i16, version: i16) -> Self {
        Self::default().i32(0).i16(key).i16(version).i32(0).string("c")
    }

    integers!(u8 i16 i32 u32 u64);

    pub fn string(self, text: &str) -> Self {
        let mut this = self.i16(text.len() as i16);
        this.0.extend(text.bytes());
        this
    }

    pub fn nullable(self, text: Option<&str>) -> Self {
        match text {
            Some(text) => self.string(text),
            None => self.i16(-1),
        }
    }

    pub fn bytes(self, bytes: &[u8]) -> Self {
        let mut this = self.u32(bytes.len() as u32);
        this.0.extend(bytes);
        this
    }
}
