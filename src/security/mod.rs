//! Who is at the other end of a connection.

mod principal;
mod principal_text;

pub use self::principal::Principal;
