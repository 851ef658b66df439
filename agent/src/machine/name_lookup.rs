//! Keeps a static glibc from loading the host's NSS modules.
//!
//! glibc loads each module that `/etc/nsswitch.conf` names, such as `resolve`, `myhostname` or `sss`. A module brings
//! the host's own libc into the process, and that can crash a static program built with another. `files` and `dns`
//! are built in since glibc 2.34, which `packaging/build` demands.
//!
//! A test compiles this file alone into a static program, so it uses nothing but `std`.

/// Call it before any thread starts. It does nothing in a program that is linked dynamically.
#[expect(unsafe_code, reason = "no crate wraps this function of glibc's")]
pub fn use_built_in_sources() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        /// From `nss.h`. It overrides one line of `nsswitch.conf` for this process.
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }

    if !cfg!(target_feature = "crt-static") {
        return;
    }
    for (database, sources) in [
        (c"hosts", c"files dns"),
        (c"services", c"files"),
        (c"passwd", c"files"),
        (c"group", c"files"),
        (c"initgroups", c"files"),
    ] {
        // SAFETY: both strings end in a NUL and live forever. It fails only for a database that glibc lacks.
        unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
    }
}
