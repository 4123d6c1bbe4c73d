//! A registered broker. The image holds it as the log does.

use crate::wire::{Str, structs};

pub type BrokerId = i32;

structs! {
    flexible from 0;

    pub struct Broker {
        id: BrokerId,
        /// Rises each time the broker registers, and so tells its lives apart.
        epoch: i64,
        rack: Option<Str>,
        endpoints: Vec<Endpoint>,
    }

    /// The address that clients of one listener are told to use.
    pub struct Endpoint {
        listener: Str,
        host: Str,
        port: u16,
    }
}

impl Broker {
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}
