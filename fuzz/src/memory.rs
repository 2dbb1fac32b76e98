//! Showing that no length in the input is trusted: memory follows the bytes that are really there.

/// The result of `work`, and the most that it had allocated at one time.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let mut result = None;
    let peak_bytes = allocation_counter::measure(|| result = Some(work())).bytes_max;
    (result.expect("the work has been done"), peak_bytes as usize)
}

/// What a decoder may allocate for an input. An item of a byte or two may become a structure of a
/// hundred, in a vector that is doubling.
pub fn allowance(input: &[u8]) -> usize {
    256 * 1024 + 512 * input.len()
}

#[track_caller]
pub fn within<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    let (result, peak_bytes) = measure(work);
    assert!(peak_bytes <= limit_bytes, "it took {peak_bytes} bytes, and may take {limit_bytes}");
    result
}
