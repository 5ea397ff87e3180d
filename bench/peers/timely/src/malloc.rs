//! One binary for both allocators: `PEER_MALLOC=mimalloc` chooses mimalloc over the system's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::sync::LazyLock;

use mimalloc::MiMalloc;

// SAFETY: nothing changes the environment. `std::env` would allocate.
static MIMALLOC: LazyLock<bool> = LazyLock::new(|| unsafe {
    let value = libc::getenv(c"PEER_MALLOC".as_ptr());
    !value.is_null() && CStr::from_ptr(value) == c"mimalloc"
});

struct Chosen;

#[global_allocator]
static ALLOCATOR: Chosen = Chosen;

macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        #[inline]
        unsafe fn $name(&self, $($argument: $type),*) -> $result {
            unsafe {
                if *MIMALLOC { MiMalloc.$name($($argument),*) } else { System.$name($($argument),*) }
            }
        }
    };
}

// SAFETY: the choice is made once, so every block returns to the allocator that it came from.
unsafe impl GlobalAlloc for Chosen {
    forward!(alloc(layout: Layout) -> *mut u8);
    forward!(alloc_zeroed(layout: Layout) -> *mut u8);
    forward!(realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8);
    forward!(dealloc(block: *mut u8, layout: Layout) -> ());
}
