//! Reading an LZ4 frame at a cost that follows its bytes.
//!
//! `lz4_flex`'s frame decoder clears a buffer of the block size that a frame declares. That may be
//! 4 MiB for a few bytes of records, and ordinary producers declare as much.

use lz4_flex::block::{DecompressError, decompress_into_with_dict};
use trifurca_model::wire::Reader;
use twox_hash::XxHash32;

use super::compression::Failure;

const MAGIC: u32 = 0x184d_2204;

/// In a block's size, marks a block that is not compressed.
const STORED: u32 = 1 << 31;

/// A block first gets room for this many times its size, and as many times more if that is short.
const GROWTH: usize = 4;

/// The bits of the descriptor's first byte.
mod flag {
    pub const VERSION_1: u8 = 0x40;
    pub const INDEPENDENT_BLOCKS: u8 = 0x20;
    pub const BLOCK_CHECKSUMS: u8 = 0x10;
    pub const CONTENT_SIZE: u8 = 0x08;
    pub const CONTENT_CHECKSUM: u8 = 0x04;
    pub const OPTIONS: u8 = INDEPENDENT_BLOCKS | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
}

/// What a frame says of itself.
struct Descriptor {
    flags: u8,
    block_bytes: usize,
    content_bytes: Option<u64>,
}

impl Descriptor {
    fn read(reader: &mut Reader<'_>) -> Result<Self, Failure> {
        require(u32::from_le_bytes(reader.array()?) == MAGIC)?;
        let start = reader.rest();
        let [flags, block_size] = reader.array()?;
        require(flags & !flag::OPTIONS == flag::VERSION_1)?;
        let block_bytes = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(Failure::Damaged),
        };
        let sized = flags & flag::CONTENT_SIZE != 0;
        let content_bytes = sized.then(|| reader.array().map(u64::from_le_bytes)).transpose()?;
        let hash = XxHash32::oneshot(0, &start[..start.len() - reader.rest().len()]);
        require(reader.u8()? == (hash >> 8) as u8)?;
        Ok(Self { flags, block_bytes, content_bytes })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// Writes the content of `input`, which must be exactly one frame, to the empty `out`.
pub(super) fn inflate(input: &[u8], out: &mut Vec<u8>, limit_bytes: usize) -> Result<(), Failure> {
    let mut reader = Reader::new(input);
    let frame = Descriptor::read(&mut reader)?;
    while let size @ 1.. = u32::from_le_bytes(reader.array()?) {
        let block = reader.take((size & !STORED) as usize)?;
        // Clients disagree on whether an empty block ends the frame.
        require((1..=frame.block_bytes).contains(&block.len()))?;
        if frame.has(flag::BLOCK_CHECKSUMS) {
            check_hash(block, &mut reader)?;
        }
        if size & STORED == 0 {
            inflate_block(&frame, block, out, limit_bytes)?;
        } else if block.len() <= limit_bytes - out.len() {
            out.extend_from_slice(block);
        } else {
            return Err(Failure::TooLarge);
        }
    }
    if frame.has(flag::CONTENT_CHECKSUM) {
        check_hash(out, &mut reader)?;
    }
    require(reader.is_empty() && frame.content_bytes.is_none_or(|len| len == out.len() as u64))
}

fn inflate_block(
    frame: &Descriptor,
    block: &[u8],
    out: &mut Vec<u8>,
    limit_bytes: usize,
) -> Result<(), Failure> {
    let start = out.len();
    let most_bytes = frame.block_bytes.min(limit_bytes - start);
    let mut room_bytes = block.len();
    loop {
        room_bytes = most_bytes.min(room_bytes * GROWTH);
        out.resize(start + room_bytes, 0);
        let (earlier, room) = out.split_at_mut(start);
        let dictionary = if frame.has(flag::INDEPENDENT_BLOCKS) { &[][..] } else { earlier };
        match decompress_into_with_dict(block, room, dictionary) {
            Ok(len) => {
                out.truncate(start + len);
                return require(len > 0);
            }
            Err(DecompressError::OutputTooSmall { .. }) if room_bytes < most_bytes => {}
            Err(DecompressError::OutputTooSmall { .. }) if most_bytes < frame.block_bytes => {
                return Err(Failure::TooLarge);
            }
            Err(_) => return Err(Failure::Damaged),
        }
    }
}

fn check_hash(bytes: &[u8], reader: &mut Reader<'_>) -> Result<(), Failure> {
    require(u32::from_le_bytes(reader.array()?) == XxHash32::oneshot(0, bytes))
}

fn require(condition: bool) -> Result<(), Failure> {
    if condition { Ok(()) } else { Err(Failure::Damaged) }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

    use super::*;

    fn frame(info: FrameInfo, content: &[u8]) -> Vec<u8> {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap()
    }

    fn with_every_check(content: &[u8]) -> FrameInfo {
        let size = Some(content.len() as u64);
        FrameInfo::new().block_checksums(true).content_checksum(true).content_size(size)
    }

    #[test]
    fn a_small_frame_takes_little_room_whatever_block_size_it_declares() {
        let input = frame(FrameInfo::new().block_size(BlockSize::Max4MB), &[7; 100]);
        let mut out = Vec::new();
        assert!(inflate(&input, &mut out, usize::MAX).is_ok());
        assert_eq!(out, [7; 100]);
        assert!(out.capacity() < 1000);
    }

    #[test]
    fn linked_independent_and_stored_blocks_are_read_up_to_the_limit() {
        let mut rng = fastrand::Rng::with_seed(1);
        let noise: Vec<_> = (0..140_000).map(|_| rng.u8(..)).collect();
        for content in [noise[..999].repeat(300), noise] {
            for mode in [BlockMode::Linked, BlockMode::Independent] {
                let info = with_every_check(&content).block_size(BlockSize::Max64KB);
                let (input, mut out) = (frame(info.block_mode(mode), &content), Vec::new());
                assert!(inflate(&input, &mut out, content.len()).is_ok() && out == content);
                let short = inflate(&input, &mut Vec::new(), content.len() - 1);
                assert!(matches!(short, Err(Failure::TooLarge)));
            }
        }
    }

    #[test]
    fn any_flipped_bit_is_noticed() {
        let input = frame(with_every_check(&[7; 100]), &[7; 100]);
        for bit in 0..input.len() * 8 {
            let mut input = input.clone();
            input[bit / 8] ^= 1 << (bit % 8);
            assert!(inflate(&input, &mut Vec::new(), 1000).is_err(), "{bit}");
        }
    }
}
