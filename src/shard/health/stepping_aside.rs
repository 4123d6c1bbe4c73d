//! What a core does about the watchdog's verdict: it answers those who wait for a stalled disk, and has
//! its replicas step aside or come back.
//!
//! Each tick compares the verdict with the image afresh, so a request that is lost or late does no harm.

use std::rc::Rc;
use std::sync::Arc;

use tracing::{info, warn};

use super::Call;
use super::watchdog::{Fitness, Step, Verdict};
use crate::metadata::{Partition, PartitionId, is_internal};
use crate::shard::hosted::{Handle, Hosted, State};
use crate::shard::storage::sweep;
use crate::shard::{FIRST_CORE, Shard};
use crate::text::counted;
use crate::wire::ErrorCode;
use crate::wire::messages::offline_replicas::{OfflineReplicasRequest, ReplicaAtEpoch};

const MAX_PER_REQUEST: usize = 4096;

type Steps = Vec<(Step, ReplicaAtEpoch)>;

impl Shard {
    /// For each state of a partition whose log is open here.
    pub(in crate::shard) fn note_if_aside(&self, partition: &Partition) {
        self.health.may_be_aside.update(|it| it || partition.offline.contains(&self.config.node_id));
    }

    /// While all is well, no partition is visited.
    pub(super) fn act_on_verdict(self: &Rc<Self>) {
        let verdict = self.verdict();
        if self.health.may_be_aside.take() || verdict.has_fault() || !self.health.given_up.borrow().is_empty()
        {
            self.spawn(self.clone().review(verdict));
        }
    }

    async fn review(self: Rc<Self>, verdict: Arc<Verdict>) {
        let mut steps = Steps::new();
        sweep(self.handles(), |handle| {
            self.answer_stalled(&handle);
            steps.extend(self.step_of(&handle.borrow(), &verdict));
        })
        .await;
        if self.core() == FIRST_CORE && !verdict.stuck.is_empty() {
            self.add_steps_of_stuck_cores(&verdict, &mut steps).await;
        }
        if !steps.is_empty() && !self.is_stopping() && !self.health.is_asking.replace(true) {
            for some in steps.chunks(MAX_PER_REQUEST) {
                self.ask_for(some).await;
            }
            self.health.is_asking.set(false);
        }
    }

    /// Their requests hold memory, and hold up their connections' replies for other disks.
    fn answer_stalled(self: &Rc<Self>, handle: &Handle) {
        self.refuse_writes_if_stalled(handle);
        let Hosted { dir, commits, .. } = &mut *handle.borrow_mut();
        if dir.is_some_and(|dir| self.has_stalled(dir, Call::Sync)) {
            commits.fail_unsynced(ErrorCode::KafkaStorageError);
        }
    }

    fn step_of(&self, hosted: &Hosted, verdict: &Verdict) -> Option<(Step, ReplicaAtEpoch)> {
        let (image, is_open) = (self.image.borrow(), matches!(hosted.state, State::Online(_)));
        let partition = image.partition(hosted.id)?;
        if is_open {
            self.note_if_aside(partition);
        }
        let is_internal = is_internal(&hosted.name.topic);
        let fitness = hosted.dirs_in_use().map(|dir| verdict.fitness(Some(dir), is_internal));
        let fitness = fitness.fold(verdict.fitness(None, is_internal), Fitness::max);
        let keeps_failing = self.health.failures.borrow().persist_in(hosted.id);
        let fitness = if keeps_failing { fitness.max(Fitness::Impaired) } else { fitness };
        let step = fitness.step(partition, self.config.node_id, hosted.config.min_insync_replicas)?;
        // One whose disk has failed is offline too, and stays so.
        (is_open || step == Step::Aside).then(|| (step, named(hosted.id, partition)))
    }

    async fn add_steps_of_stuck_cores(&self, verdict: &Verdict, steps: &mut Steps) {
        let image = self.image();
        sweep(image.topics().flat_map(|topic| topic.iter()), |(id, partition)| {
            if self.owner(id).is_some_and(|owner| verdict.stuck.contains(&owner)) {
                let step = Fitness::Unfit.step(partition, self.config.node_id, 1);
                steps.extend(step.map(|step| (step, named(id, partition))));
            }
        })
        .await;
    }

    async fn ask_for(self: &Rc<Self>, steps: &[(Step, ReplicaAtEpoch)]) {
        let Some(broker_epoch) = self.broker_epoch() else { return };
        let taking = |wanted| steps.iter().filter(move |it| it.0 == wanted).map(|it| it.1.clone());
        let request = OfflineReplicasRequest {
            broker_id: self.config.node_id,
            broker_epoch,
            stepping_aside: taking(Step::Aside).collect(),
            coming_back: taking(Step::Back).collect(),
            ..Default::default()
        };
        let timeout = self.config.quorum.request_timeout;
        let Ok(response) = self.ask_controller(request, timeout).await else { return };
        if let aside @ 1.. = response.stepped_aside {
            warn!(
                "{} stepped aside, as this broker cannot take their writes",
                counted(aside as usize, "replica")
            );
        }
        if let back @ 1.. = response.came_back {
            info!("{} that had stepped aside may be in sync again", counted(back as usize, "replica"));
        }
    }
}

fn named(id: PartitionId, partition: &Partition) -> ReplicaAtEpoch {
    ReplicaAtEpoch { topic_id: id.topic, index: id.index, partition_epoch: partition.partition_epoch }
}
