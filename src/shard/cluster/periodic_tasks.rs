//! What the active controller does on its own: it elects missing leaders, restores preferred ones, and grows the
//! internal topics.
//!
//! Kafka's `PeriodicTaskControlManager`.

use std::rc::Rc;
use std::time::Duration;

use tracing::debug;

use super::quorum_view::QuorumView;
use crate::controller::{ElectMissingLeaders, GrowInternalTopics, RestorePreferredLeaders};
use crate::runtime::TaskQueue;
use crate::shard::core::{Core, FIRST_CORE, sends};

/// The time between attempts while this controller cannot write, or another is the active one.
const RETRY_DELAY: Duration = Duration::from_secs(1);

sends!(PeriodicTaskSender: ElectMissingLeaders, RestorePreferredLeaders, GrowInternalTopics);

pub struct PeriodicTasks {
    core: Rc<Core>,
    quorum: Rc<QuorumView>,
    sender: Rc<dyn PeriodicTaskSender>,
}

impl PeriodicTasks {
    pub(super) fn new(
        core: &Rc<Core>,
        quorum: &Rc<QuorumView>,
        sender: Rc<dyn PeriodicTaskSender>,
    ) -> Rc<Self> {
        Rc::new(Self { core: core.clone(), quorum: quorum.clone(), sender })
    }

    /// The tasks act only while this node is the active controller.
    pub fn start(self: &Rc<Self>) {
        let runtime = &self.core.runtime;
        runtime.spawn(TaskQueue::Controller, self.clone().elect_missing_leaders());
        runtime.spawn(TaskQueue::Controller, self.clone().grow_internal_topics());
        if let Some(interval) = self.core.config.membership.leader_rebalance_interval {
            runtime.spawn(TaskQueue::Controller, self.clone().restore_preferred_leaders(interval));
        }
    }

    /// A new controller's settings may allow an election that the last one's did not.
    async fn elect_missing_leaders(self: Rc<Self>) {
        loop {
            let known = self.quorum.controllers();
            if self.quorum.is_active_controller() {
                self.sender.tell(FIRST_CORE, ElectMissingLeaders);
            }
            self.quorum.await_controller_change(&known).await;
        }
    }

    async fn grow_internal_topics(self: Rc<Self>) {
        loop {
            self.quorum.await_image(|image| GrowInternalTopics::is_due(&self.core.config, image)).await;
            if self.quorum.is_active_controller() {
                self.sender.tell(FIRST_CORE, GrowInternalTopics);
            }
            self.core.runtime.sleep(RETRY_DELAY).await;
        }
    }

    async fn restore_preferred_leaders(self: Rc<Self>, interval: Duration) {
        loop {
            self.quorum.await_image(|image| image.brokers().nth(1).is_some()).await;
            self.core.runtime.sleep(interval).await;
            if self.quorum.is_active_controller()
                && let Ok(Err(error)) = self.sender.ask(FIRST_CORE, RestorePreferredLeaders).await
            {
                debug!("the preferred leaders were not restored: {error}");
            }
        }
    }
}
