//! Hints to the CPU about memory that is about to be read.

/// Starts loading bytes into the CPU's cache. Mapped pages come cold from memory, and a reader that
/// follows lengths from record to record would otherwise wait for each line in turn.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    bytes.iter().step_by(64).for_each(prefetch_value);
}

#[inline]
pub fn prefetch_value<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 CPU has SSE, and a prefetch neither reads nor faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither reads nor faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = value;
}
