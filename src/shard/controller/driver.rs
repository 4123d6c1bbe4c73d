//! The controller's task: decide, make durable, publish, and only then reply.

use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future::yield_now;
use tracing::{error, warn};

use super::inbox::Parked;
use super::{Announce, Controllers};
use crate::config::BrokerConfig;
use crate::controller::{Controller, ControllerError, Refusal};
use crate::quorum::{Store, WriteError};
use crate::runtime::{Runtime, Work};
use crate::shard::{Shard, Stopped};
use crate::wire::ErrorCode;

/// A helper thread of the metadata log's own, so that it never queues behind a partition's I/O.
pub(super) fn disk_work(config: &BrokerConfig) -> Work {
    Work::Disk(config.log_dirs.len())
}

/// The controller and its log. They go to the helper thread for whatever blocks or takes long.
pub(super) struct Driver {
    pub controller: Controller,
    pub store: Store,
}

#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Stopped(#[from] Stopped),
    #[error(transparent)]
    Broken(#[from] ControllerError),
}

impl Driver {
    /// Sleeps until a command comes: a sole voter has no heartbeats to send and no election to time.
    pub async fn run(self, shard: Rc<Shard>) {
        if let Err(Halt::Broken(error)) = self.serve(&shard).await {
            error!("the controller has stopped: {error}");
            // Dropping a command tells its sender so.
            loop {
                shard.controller.inbox.take().await;
            }
        }
    }

    async fn serve(mut self, shard: &Rc<Shard>) -> Result<(), Halt> {
        let (runtime, work) = (&*shard.runtime, disk_work(&shard.config));
        let mut published = self.controller.commit_index();
        let mut parked: Vec<Parked> = Vec::new();
        loop {
            for job in shard.controller.inbox.take().await {
                parked.extend(job(&mut self.controller));
                yield_now().await;
            }
            let written;
            (self, written) = self.commit(runtime, work).await?;

            let committed = self.controller.commit_index();
            if std::mem::replace(&mut published, committed) != committed {
                self.publish(shard).await?;
            }
            parked.extract_if(.., |reply| reply.index <= committed).for_each(|reply| (reply.settle)(Ok(())));
            if let Err(error) = written {
                warn!("{error}");
                let refusal = refusal(&error);
                parked.drain(..).for_each(|reply| (reply.settle)(Err(refusal.clone())));
            }

            if self.store.wants_snapshot(shard.config.metadata_snapshot_bytes) {
                let now_ms = runtime.unix_ms();
                self = runtime.offload(work, move || self.snapshot(now_ms)).await;
            }
        }
    }

    pub async fn publish(&self, shard: &Rc<Shard>) -> Result<(), Stopped> {
        let (mut image, index) = (self.controller.image().clone(), self.controller.commit_index());
        image.set_index(index);
        shard.publish(Arc::new(image)).await?;
        let active = Some(shard.config.node_id);
        let controllers = Arc::new(Controllers { active, is_active_here: true, ..Default::default() });
        shard.ask_all(|| Announce { index, controllers: controllers.clone() }).await.map(drop)
    }

    /// Runs the quorum until it has nothing left to do, or a write fails.
    async fn commit(
        self,
        runtime: &(dyn Runtime + 'static),
        work: Work,
    ) -> Result<(Self, Result<(), WriteError>), ControllerError> {
        let Self { mut controller, mut store } = self;
        let mut written = Ok(());
        while written.is_ok()
            && let Some((round, write)) = controller.next_round()
        {
            if let Some(write) = write {
                let now_ms = runtime.unix_ms();
                (written, store) = runtime.offload(work, move || (store.append(write, now_ms), store)).await;
            }
            match written {
                Ok(()) => controller.finish_round(round)?,
                Err(_) => controller.abandon_round(round)?,
            }
        }
        Ok((Self { controller, store }, written))
    }

    fn snapshot(mut self, now_ms: i64) -> Self {
        if let Err(error) = self.store.replace(self.controller.compact(), now_ms) {
            warn!("no snapshot was taken: {error}");
        }
        self
    }
}

/// Both codes are retriable. Only the first says that the change was not made.
fn refusal(error: &WriteError) -> Refusal {
    let code = match error {
        WriteError::Refused(_) => ErrorCode::KafkaStorageError,
        WriteError::Unknown(_) => ErrorCode::RequestTimedOut,
    };
    Refusal::new(code, error.to_string())
}
