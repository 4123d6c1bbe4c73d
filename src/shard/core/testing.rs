//! What it takes to test one service alone: a core in the simulator, and a sender that keeps what it is given.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Ask, Core, CoreMetadata, FIRST_CORE, Handler, ReplyTo, Sends};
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

type Receiver<M> = Box<dyn Fn(M, ReplyTo<M>)>;

/// Stands in for the router. It keeps every message, even one for the sender's own core, unless the test has
/// named a receiver for its type.
#[derive(Default)]
pub struct Mailbox {
    kept: RefCell<Vec<(CoreId, Box<dyn Any>)>>,
    /// A `Receiver<M>` under the id of each `M`.
    receivers: RefCell<BTreeMap<TypeId, Rc<dyn Any>>>,
}

impl<M: Ask> Sends<M> for Mailbox {
    fn send(&self, to: CoreId, message: M, reply: ReplyTo<M>) {
        let receiver = self.receivers.borrow().get(&TypeId::of::<M>()).filter(|_| to == FIRST_CORE).cloned();
        match receiver {
            Some(receiver) => receiver.downcast_ref::<Receiver<M>>().unwrap()(message, reply),
            None => self.kept.borrow_mut().push((to, Box::new((message, reply)))),
        }
    }
}

impl Mailbox {
    /// From now on, passes each `M` for the test's core to `receive`, inside the call that sends it.
    pub fn on<M: Ask>(&self, receive: impl Fn(M, ReplyTo<M>) + 'static) {
        let receiver: Receiver<M> = Box::new(receive);
        self.receivers.borrow_mut().insert(TypeId::of::<M>(), Rc::new(receiver));
    }

    /// From now on, `service` handles each `M` for the test's core, as it would in a broker.
    pub fn route<M: Ask>(&self, service: &Rc<impl Handler<M> + 'static>) {
        let service = Rc::downgrade(service);
        self.on::<M>(move |message, reply| {
            if let Some(service) = service.upgrade() {
                service.handle(message, reply);
            }
        });
    }

    /// The oldest message of this type, with the core that it was for and the means to answer it.
    pub fn take<M: Ask>(&self) -> Option<(CoreId, M, ReplyTo<M>)> {
        let mut sent = self.kept.borrow_mut();
        let oldest = sent.iter().position(|(_, message)| message.is::<(M, ReplyTo<M>)>())?;
        let (to, message) = sent.remove(oldest);
        let (message, reply) = *message.downcast().unwrap();
        Some((to, message, reply))
    }
}
