//! Who is at the other end of a connection.

mod principal;

pub use self::principal::Principal;
