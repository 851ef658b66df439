//! The format of SOPS: age `keys`, the `section` that holds the data key, and encrypted `values`.

pub(super) mod dotenv;
mod keys;
pub(super) mod section;
#[cfg(test)]
mod tests;
pub(super) mod values;

pub use self::keys::Keys;
pub(super) use self::values::{Decrypter, Revealed};
