//! A connection's channel numbers, and what each stands for.

use super::channel::Channel;

/// What a channel number stands for.
#[derive(Debug, Default)]
pub(super) enum Slot {
    #[default]
    Free,
    Open(Box<Channel>),
    /// The broker has closed it, and discards its frames until the client agrees.
    Closing,
}

/// A connection's channels by number, which `channel_max` bounds.
#[derive(Debug, Default)]
pub(super) struct Channels {
    slots: Vec<Slot>,
    openings: u32,
}

impl Channels {
    pub fn open(&mut self, number: u16) {
        self.openings = self.openings.wrapping_add(1);
        let channel = Channel { number, opening: self.openings, ..Channel::default() };
        self.replace(number, Slot::Open(Box::new(channel)));
    }

    pub fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        let index = usize::from(number);
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, Slot::default);
        }
        std::mem::replace(&mut self.slots[index], slot)
    }

    pub fn is_closing(&self, number: u16) -> bool {
        matches!(self.slots.get(usize::from(number)), Some(Slot::Closing))
    }

    #[inline]
    pub fn open_ref(&self, number: u16) -> Option<&Channel> {
        match self.slots.get(usize::from(number))? {
            Slot::Open(channel) => Some(channel),
            _ => None,
        }
    }

    #[inline]
    pub fn open_mut(&mut self, number: u16) -> Option<&mut Channel> {
        self.slots.get_mut(usize::from(number))?.open_mut()
    }

    pub fn all_open_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.slots.iter_mut().filter_map(Slot::open_mut)
    }
}

impl Slot {
    #[inline]
    fn open_mut(&mut self) -> Option<&mut Channel> {
        match self {
            Self::Open(channel) => Some(channel),
            _ => None,
        }
    }
}
