//! Seeds the order of hash maps and of `tokio::select!`.
//!
//! Both come from the standard library's `RandomState`, which asks `getrandom` once for each thread. It links that
//! symbol weakly, so that a program can put its own in its place.

use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

static SEED: AtomicU64 = AtomicU64::new(0);
/// The agent's futures are large in a debug build.
const STACK: usize = 64 << 20;

pub fn on_seeded_thread<T: Send + 'static>(
    seed: u64,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    SEED.store(seed, Ordering::Relaxed);
    std::thread::Builder::new().stack_size(STACK).spawn(work).ok()?.join().ok()
}

/// # Safety
/// As for the C function: `buffer` must be valid for `length` bytes.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
    let mut random = fastrand::Rng::with_seed(SEED.fetch_add(1, Ordering::Relaxed));
    for offset in 0..length {
        // SAFETY: the caller vouches for `length` bytes.
        unsafe { buffer.cast::<u8>().add(offset).write(random.u8(..)) };
    }
    length.cast_signed()
}
