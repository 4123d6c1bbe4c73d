//! What it takes to test one service alone: a core in the simulator, and a sender that keeps what it is given.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Ask, Core, CoreMetadata, FIRST_CORE, ReplyTo, Sends};
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::runtime::CoreId;
use crate::runtime::sim::{Process, Sim};
use crate::security::Keyring;

/// The first of a node's two cores. The second never runs, and a test answers for it from the mailbox.
pub struct TestCore {
    pub core: Rc<Core>,
    pub mailbox: Rc<Mailbox>,
    pub process: Process,
    pub sim: Sim,
}

impl TestCore {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let sim = Sim::new(1);
        let disk = sim.disk();
        let config =
            Arc::new(BrokerConfig::from_pairs(&[&[("log.dirs", "/data")], settings].concat()).unwrap());
        let keyring = Keyring::load(&config, &*disk).unwrap();
        let process = sim.start("node", 2, disk);
        let core = Core::new(FIRST_CORE, 2, process.core(0), config, keyring);
        Self { core, mailbox: Rc::default(), process, sim }
    }

    /// Gives the core `image`, as a registered broker all of whose partitions are on this core. Returns the
    /// image before.
    pub fn install(&self, image: Image) -> Arc<Image> {
        let core = &self.core;
        let placement = Arc::new(core.placement().next(&image, core.config.node_id, 1));
        let metadata = CoreMetadata {
            image: Arc::new(image),
            broker_epoch: Some(1),
            placement,
            throttles: core.throttles(),
        };
        core.install(metadata).image
    }

    /// Lets the core's tasks run for this much simulated time.
    pub fn run_for(&self, duration: Duration) {
        self.sim.block_on(self.core.runtime.sleep(duration));
    }
}

impl Drop for TestCore {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// Stands in for the router. It delivers nothing, not even to the sender's own core.
#[derive(Default)]
pub struct Mailbox(RefCell<Vec<(CoreId, Box<dyn Any>)>>);

impl<M: Ask> Sends<M> for Mailbox {
    fn send(&self, to: CoreId, message: M, reply: ReplyTo<M>) {
        self.0.borrow_mut().push((to, Box::new((message, reply))));
    }
}

impl Mailbox {
    /// The oldest message of this type, with the core that it was for and the means to answer it.
    pub fn take<M: Ask>(&self) -> Option<(CoreId, M, ReplyTo<M>)> {
        let mut sent = self.0.borrow_mut();
        let oldest = sent.iter().position(|(_, message)| message.is::<(M, ReplyTo<M>)>())?;
        let (to, message) = sent.remove(oldest);
        let (message, reply) = *message.downcast().unwrap();
        Some((to, message, reply))
    }
}
