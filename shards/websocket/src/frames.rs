//! Frames: taking a client's apart, and putting the server's bytes into them.

use std::mem;

const FIN: u8 = 0x80;
const RESERVED: u8 = 0x70;
const MASKED: u8 = 0x80;

const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

const NORMAL_CLOSURE: u16 = 1000;
const PROTOCOL_ERROR: u16 = 1002;
const UNSUPPORTED_DATA: u16 = 1003;
const INVALID_DATA: u16 = 1007;

const CONTROL_BYTES: u64 = 125;

/// The most in one of the server's messages. Clients bound what they gather, some at 1 MiB.
const MESSAGE_BYTES: usize = u16::MAX as usize;

/// Why no more is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The client has closed.
    Closed,
    /// It has broken a rule: the status code, and what it did.
    Fault(u16, &'static str),
}

#[derive(Debug)]
enum State {
    /// With as much as has come of it.
    Header([u8; 14], u8),
    Payload {
        opcode: u8,
        left_bytes: u64,
        mask: [u8; 4],
    },
    Ended(End),
}

/// One connection's framing.
#[derive(Debug)]
pub struct Frames {
    state: State,
    /// The last data frame did not end its message.
    is_fragmented: bool,
    /// The payload of the control frame that is being read.
    control: Vec<u8>,
    /// Only the latest ping needs an answer.
    pong: Option<Box<[u8]>>,
}

impl Default for Frames {
    fn default() -> Self {
        let state = State::Header([0; _], 0);
        Self { state, is_fragmented: false, control: Vec::new(), pong: None }
    }
}

impl Frames {
    /// Takes all of `input`, and appends the data in it to `data`.
    pub fn receive(&mut self, mut input: &[u8], data: &mut Vec<u8>) {
        while let Some((&first, rest)) = input.split_first() {
            match &mut self.state {
                State::Ended(_) => return,
                State::Header(bytes, len) => {
                    (bytes[usize::from(*len)], input) = (first, rest);
                    *len += 1;
                    let (bytes, len) = (*bytes, usize::from(*len));
                    match self.read_header(&bytes[..len]) {
                        Ok(None) => {}
                        Ok(Some(payload)) => self.state = payload,
                        Err(end) => self.state = State::Ended(end),
                    }
                }
                State::Payload { opcode, left_bytes, mask } => {
                    let piece;
                    (piece, input) = input.split_at((*left_bytes).min(input.len() as u64) as usize);
                    unmask(piece, mask, if *opcode < CLOSE { data } else { &mut self.control });
                    *left_bytes -= piece.len() as u64;
                }
            }
            if let State::Payload { opcode, left_bytes: 0, .. } = self.state {
                self.finish_frame(opcode);
            }
        }
    }

    /// Why no more is read, if that is so.
    pub fn end(&self) -> Option<End> {
        if let State::Ended(end) = self.state { Some(end) } else { None }
    }

    /// Whether [`send`](Self::send) has something to write even without data.
    pub fn owes_answer(&self) -> bool {
        self.pong.is_some()
    }

    /// Appends the frames for `data` to `out`.
    pub fn send(&mut self, data: &[u8], out: &mut Vec<u8>) {
        if let Some(payload) = self.pong.take() {
            put_frame(PONG, &payload, out);
        }
        data.chunks(MESSAGE_BYTES).for_each(|piece| put_frame(BINARY, piece, out));
    }

    /// Appends the last frame.
    pub fn close(&self, out: &mut Vec<u8>) {
        let (status, reason) = match self.end() {
            Some(End::Fault(status, reason)) => (status, reason),
            Some(End::Closed) | None => (NORMAL_CLOSURE, ""),
        };
        put_frame(CLOSE, &[&status.to_be_bytes(), reason.as_bytes()].concat(), out);
    }

    /// The state that follows `header`, once that is whole.
    fn read_header(&mut self, header: &[u8]) -> Result<Option<State>, End> {
        let [first, second, ref rest @ ..] = *header else { return Ok(None) };
        let fault = |reason| Err(End::Fault(PROTOCOL_ERROR, reason));
        if second & MASKED == 0 {
            return fault("a client's WebSocket frame is not masked");
        }
        let (left_bytes, &mask) = match (second & !MASKED, rest.split_last_chunk()) {
            (short @ ..126, Some(([], mask))) => (short.into(), mask),
            (126, Some((&[high, low], mask))) => (u16::from_be_bytes([high, low]).into(), mask),
            (127, Some((long, mask))) if long.len() == 8 => {
                (long.iter().fold(0, |len, &byte| len << 8 | u64::from(byte)), mask)
            }
            _ => return Ok(None),
        };
        let (opcode, is_last) = (first & 0x0f, first & FIN != 0);
        match opcode {
            _ if first & RESERVED != 0 => return fault("a WebSocket frame has a reserved bit set"),
            _ if left_bytes >> 63 != 0 => return fault("a WebSocket frame's length is negative"),
            TEXT => return Err(End::Fault(UNSUPPORTED_DATA, "WebSocket frames must be binary")),
            BINARY | CONTINUATION if self.is_fragmented != (opcode == CONTINUATION) => {
                return fault("a WebSocket message's fragments are out of order");
            }
            BINARY | CONTINUATION => self.is_fragmented = !is_last,
            CLOSE | PING | PONG if is_last && left_bytes <= CONTROL_BYTES => {}
            CLOSE | PING | PONG => return fault("a WebSocket control frame is fragmented or long"),
            _ => return fault("a WebSocket frame has a reserved opcode"),
        }
        Ok(Some(State::Payload { opcode, left_bytes, mask }))
    }

    fn finish_frame(&mut self, opcode: u8) {
        let control = mem::take(&mut self.control);
        self.state = match opcode {
            CLOSE => State::Ended(read_close(&control)),
            _ => State::Header([0; _], 0),
        };
        if opcode == PING {
            self.pong = Some(control.into());
        }
    }
}

fn read_close(payload: &[u8]) -> End {
    let status =
        payload.split_first_chunk().map(|(&status, why)| (u16::from_be_bytes(status), why));
    match status {
        None if payload.is_empty() => End::Closed,
        Some((1000..=1003 | 1007..=1014 | 3000..=4999, why)) => match str::from_utf8(why) {
            Ok(_) => End::Closed,
            Err(_) => End::Fault(INVALID_DATA, "a WebSocket's reason for closing is not UTF-8"),
        },
        _ => End::Fault(PROTOCOL_ERROR, "a WebSocket closes with no valid status"),
    }
}

/// Appends `masked` without its mask, and turns the mask on to the byte that comes next.
fn unmask(masked: &[u8], mask: &mut [u8; 4], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(masked);
    let ((words, rest), key) = (out[start..].as_chunks_mut(), u32::from_ne_bytes(*mask));
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ key).to_ne_bytes());
    rest.iter_mut().zip(*mask).for_each(|(byte, key)| *byte ^= key);
    mask.rotate_left(rest.len());
}

fn put_frame(opcode: u8, payload: &[u8], out: &mut Vec<u8>) {
    match u16::try_from(payload.len()).expect("longer data is split") {
        short @ ..126 => out.extend_from_slice(&[FIN | opcode, short as u8]),
        len => out.extend([FIN | opcode, 126].into_iter().chain(len.to_be_bytes())),
    }
    out.extend_from_slice(payload);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// "Hello" under the mask of the examples in RFC 6455, after its length.
    const HELLO: &[u8] = b"\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";

    #[test]
    fn frames_may_be_cut_anywhere() {
        let parts: [&[u8]; _] = [
            b"\x02\x85",
            HELLO,
            b"\x89\x85",
            HELLO,
            b"\x00\xfe\x00\x05",
            HELLO,
            b"\x00\x80\x01\x02\x03\x04",
            b"\x80\xff\0\0\0\0\0\0\0\x05",
            HELLO,
            b"\x88\x80\x01\x02\x03\x04",
            b"\x82\x85",
            HELLO,
        ];
        let input = parts.concat();
        for size in 1..=input.len() {
            let (mut frames, mut data, mut out) = (Frames::default(), Vec::new(), Vec::new());
            input.chunks(size).for_each(|piece| frames.receive(piece, &mut data));
            assert_eq!((&data[..], frames.end()), (&b"HelloHelloHello"[..], Some(End::Closed)));
            frames.send(b"hi", &mut out);
            frames.close(&mut out);
            assert_eq!(out, b"\x8a\x05Hello\x82\x02hi\x88\x02\x03\xe8");
        }
    }

    #[test]
    fn a_frame_that_breaks_a_rule_ends_the_input() {
        for (header, status) in [
            (b"\x82\x05", PROTOCOL_ERROR),
            (b"\x81\x85", UNSUPPORTED_DATA),
            (b"\xc2\x85", PROTOCOL_ERROR),
            (b"\x80\x85", PROTOCOL_ERROR),
            (b"\x09\x85", PROTOCOL_ERROR),
            (b"\x89\xfe", PROTOCOL_ERROR),
            (b"\x83\x85", PROTOCOL_ERROR),
            (b"\x88\x81", PROTOCOL_ERROR),
            (b"\x88\x85", PROTOCOL_ERROR),
        ] {
            let (mut frames, mut data) = (Frames::default(), Vec::new());
            frames.receive(&[header, HELLO].concat(), &mut data);
            assert!(matches!(frames.end(), Some(End::Fault(it, _)) if it == status), "{header:x?}");
            assert_eq!(data, []);
        }
    }

    #[test]
    fn long_data_is_sent_as_several_messages() {
        let mut out = Vec::new();
        Frames::default().send(&[7; MESSAGE_BYTES + 1], &mut out);
        assert_eq!(out[..5], [0x82, 126, 0xff, 0xff, 7]);
        assert_eq!(out[4 + MESSAGE_BYTES..], [0x82, 1, 7]);
    }
}
