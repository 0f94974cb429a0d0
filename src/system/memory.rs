//! Returns freed memory to the operating system. By default, glibc retains each thread's peak, and a first scan of
//! 52,300 issues then exceeds 128 MB.

/// Training takes 1.5 times as long with musl's own allocator.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Makes threads share their arenas, and returns large blocks as soon as they are freed. Call it at start-up.
pub fn configure_allocator() {
    cfg_select! {
        target_env = "gnu" => {
            // SAFETY: `mallopt` takes no pointer, and may be called at any time.
            unsafe {
                libc::mallopt(libc::M_ARENA_MAX, 2);
                libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
                libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
            }
        }
        target_env = "musl" => {
            // mimalloc's feature `no_thp` disables transparent huge pages, which would double the resident size.
            mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        }
        _ => {}
    }
}

/// Returns the small freed blocks now.
pub fn release_free_pages() {
    // SAFETY: `malloc_trim` takes no pointer, and may be called at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
