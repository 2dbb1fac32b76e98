//! The pool of buffers that the kernel receives into, shared by all of a thread's sockets.

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;

pub(super) const GROUP: u16 = 0;
/// A power of two, as the kernel requires.
pub(super) const COUNT: u16 = 512;
const BUFFER_BYTES: usize = 8 * 1024;
const ENTRIES_BYTES: usize = COUNT as usize * size_of::<BufRingEntry>();

/// Anonymous, page-aligned memory that the kernel may write to behind the compiler's back.
#[derive(Debug)]
struct Mapping {
    start: *mut u8,
    len: usize,
}

impl Mapping {
    fn new(len: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // The kernel takes the buffers in turn, so each page would soon fault inside a receive.
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start: start.cast(), len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and borrows of it have ended.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

#[derive(Debug)]
pub(super) struct Buffers {
    entries: Mapping,
    data: Mapping,
    tail: u16,
}

impl Buffers {
    /// # Safety
    ///
    /// The pool must outlive every receive submitted to `ring`.
    pub(super) unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        let entries = Mapping::new(ENTRIES_BYTES)?;
        let data = Mapping::new(usize::from(COUNT) * BUFFER_BYTES)?;
        // SAFETY: the entries are page-aligned and `COUNT` long, and the caller keeps them alive.
        unsafe {
            ring.submitter().register_buf_ring_with_flags(entries.start as u64, COUNT, GROUP, 0)
        }?;
        let mut buffers = Self { entries, data, tail: 0 };
        (0..COUNT).for_each(|id| buffers.recycle(id));
        buffers.publish();
        Ok(buffers)
    }

    /// # Safety
    ///
    /// A completion must have handed over buffer `id`, and it must not have been recycled since.
    pub(super) unsafe fn filled(&self, id: u16, len: usize) -> &[u8] {
        assert!(id < COUNT && len <= BUFFER_BYTES);
        // SAFETY: the range is inside the mapping, and the kernel leaves it alone until `recycle`,
        // which this borrow rules out.
        unsafe { std::slice::from_raw_parts(self.start_of(id), len) }
    }

    /// Gives a buffer back. The kernel sees it after `publish`.
    pub(super) fn recycle(&mut self, id: u16) {
        // SAFETY: the index is inside the mapping. There are as many entries as buffers and this
        // buffer was out, so the kernel has consumed the entry at the tail.
        let entry = unsafe {
            &mut *self.entries.start.cast::<BufRingEntry>().add(usize::from(self.tail % COUNT))
        };
        entry.set_addr(self.start_of(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }

    pub(super) fn publish(&mut self) {
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        let tail = unsafe {
            AtomicU16::from_ptr(BufRingEntry::tail(self.entries.start.cast()).cast_mut())
        };
        tail.store(self.tail, Ordering::Release);
    }

    fn start_of(&self, id: u16) -> *const u8 {
        self.data.start.wrapping_add(usize::from(id) * BUFFER_BYTES)
    }
}
