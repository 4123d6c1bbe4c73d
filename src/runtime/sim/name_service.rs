//! What can go wrong when a host's name is looked up.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use slab::Slab;

use super::Host;

#[derive(Debug, Clone, Copy)]
pub enum NameFault {
    /// The right answer comes after this long.
    Slow(Duration),
    /// An error comes after this long.
    Failing(Duration),
}

#[derive(Default)]
pub struct NameService {
    /// Each fault, with the number of look-ups that it has affected.
    faults: RefCell<Slab<(Host, NameFault, Cell<usize>)>>,
}

/// Ends when it is dropped. Look-ups that have already begun are still affected.
#[must_use]
pub struct NameOutage {
    service: Rc<NameService>,
    key: usize,
}

impl NameService {
    pub fn spoil(self: &Rc<Self>, name: &str, fault: NameFault) -> NameOutage {
        let key = self.faults.borrow_mut().insert((name.into(), fault, Cell::new(0)));
        NameOutage { service: self.clone(), key }
    }

    /// How much longer than usual a look-up of `name` takes, and whether it fails.
    pub fn begin_look_up(&self, name: &str) -> (Duration, io::Result<()>) {
        let faults = self.faults.borrow();
        let Some((_, (_, fault, met))) = faults.iter().find(|(_, (host, ..))| host == name) else {
            return (Duration::ZERO, Ok(()));
        };
        met.update(|met| met + 1);
        match *fault {
            NameFault::Slow(delay) => (delay, Ok(())),
            NameFault::Failing(delay) => (delay, Err(io::Error::other("the name cannot be resolved"))),
        }
    }
}

impl NameOutage {
    pub fn look_ups(&self) -> usize {
        self.service.faults.borrow()[self.key].2.get()
    }
}

impl Drop for NameOutage {
    fn drop(&mut self) {
        self.service.faults.borrow_mut().remove(self.key);
    }
}
