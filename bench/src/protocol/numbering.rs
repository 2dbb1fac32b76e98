//! The numbers that tell apart the topics below a publisher's own, and the names of their queues.

/// Numbers from 0 that have one width, so a message has the same size however many there are.
#[derive(Clone, Copy, Debug)]
pub struct Numbering {
    pub count: u32,
    pub digits: usize,
}

impl Numbering {
    pub fn narrow(count: u16) -> Self {
        Self { count: count.into(), digits: 5 }
    }

    /// For up to ten million.
    pub fn wide(count: u32) -> Self {
        Self { count, digits: 7 }
    }
}

/// The ends of the numbered names, or one empty end without a numbering.
pub fn suffixes(numbering: Option<Numbering>, separator: char) -> impl Iterator<Item = String> {
    (0..numbering.map_or(1, |it| it.count)).map(move |number| match numbering {
        Some(Numbering { digits, .. }) => format!("{separator}{number:0digits$}"),
        None => String::new(),
    })
}

/// The first of the topics that a publisher to `topic` uses.
pub fn first_topic(topic: &str, numbering: Option<Numbering>, separator: char) -> String {
    topic.to_owned() + &suffixes(numbering, separator).next().unwrap_or_default()
}

/// Adds one to a number in ASCII digits.
#[inline]
pub fn increment(digits: &mut [u8]) {
    for digit in digits.iter_mut().rev() {
        if *digit < b'9' {
            *digit += 1;
            return;
        }
        *digit = b'0';
    }
}
