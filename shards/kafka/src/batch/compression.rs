//! Kafka's four compression codecs, with a bound on what they inflate to.

use std::fmt;
use std::io::{self, Read, Write};

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use trifurca_model::wire::Reader;

use super::{BatchError, lz4};

/// Opens the framing that Java clients put around snappy blocks. Two version numbers follow.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// Snappy's densest element is a copy of 64 bytes that takes 3.
const SNAPPY_MAX_RATIO: usize = 22;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// One gzip member.
    Gzip = 1,
    /// One raw snappy block, or several in xerial's framing.
    Snappy = 2,
    /// One LZ4 frame.
    Lz4 = 3,
    /// Zstandard frames.
    Zstd = 4,
}

pub(super) enum Failure {
    Damaged,
    TooLarge,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(_: E) -> Self {
        Self::Damaged
    }
}

impl Compression {
    /// Every codec, in the order of their numbers.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name that clients' `compression.type` has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(super) fn from_id(id: u8) -> Result<Self, BatchError> {
        Self::ALL.get(usize::from(id)).copied().ok_or(BatchError::UnknownCompression(id))
    }

    /// The plain form of `input`: itself, or what this writes over `out`.
    pub(super) fn inflate<'a>(
        self,
        input: &'a [u8],
        out: &'a mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<&'a [u8], BatchError> {
        out.clear();
        let mut rest = input;
        let result = match self {
            Self::None => return Ok(input),
            Self::Gzip => drain(flate2::bufread::GzDecoder::new(&mut rest), out, limit_bytes),
            Self::Snappy => inflate_snappy(std::mem::take(&mut rest), out, limit_bytes),
            Self::Lz4 => lz4::inflate(std::mem::take(&mut rest), out, limit_bytes),
            Self::Zstd => zstd::Decoder::with_buffer(&mut rest)
                .map_err(Failure::from)
                .and_then(|decoder| drain(decoder, out, limit_bytes)),
        };
        match result {
            // Clients disagree on what trailing bytes mean, so none may be stored.
            Ok(()) if rest.is_empty() => Ok(out),
            Ok(()) | Err(Failure::Damaged) => Err(BatchError::Inflate(self)),
            Err(Failure::TooLarge) => Err(BatchError::InflatedTooLarge { limit_bytes }),
        }
    }

    /// Appends the compressed form of `input`.
    pub(super) fn deflate(self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.extend_from_slice(input),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Self::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(input)?),
            Self::Lz4 => {
                let info = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(info, out);
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Self::Zstd => out.extend(zstd::bulk::compress(input, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn drain(decoder: impl Read, out: &mut Vec<u8>, limit_bytes: usize) -> Result<(), Failure> {
    let mut decoder = decoder.take(limit_bytes as u64);
    decoder.read_to_end(out)?;
    // Probing apart keeps `out` from doubling for the one byte too many.
    if decoder.limit() == 0 && decoder.into_inner().read(&mut [0])? != 0 {
        return Err(Failure::TooLarge);
    }
    Ok(())
}

fn inflate_snappy(input: &[u8], out: &mut Vec<u8>, limit_bytes: usize) -> Result<(), Failure> {
    let Some(framed) = input.strip_prefix(XERIAL_MAGIC) else {
        return inflate_snappy_block(input, out, limit_bytes);
    };
    let mut reader = Reader::new(framed);
    let _versions = reader.array::<8>()?;
    while !reader.is_empty() {
        let len = reader.u32()? as usize;
        inflate_snappy_block(reader.take(len)?, out, limit_bytes)?;
    }
    Ok(())
}

fn inflate_snappy_block(block: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), Failure> {
    let claimed = snap::raw::decompress_len(block)?;
    let start = out.len();
    if claimed / SNAPPY_MAX_RATIO > block.len() {
        return Err(Failure::Damaged);
    }
    if claimed > limit - start {
        return Err(Failure::TooLarge);
    }
    out.resize(start + claimed, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(())
}
