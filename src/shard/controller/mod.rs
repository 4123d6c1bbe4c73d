//! The controller, as the rest of the broker uses it. Its one task runs on the first core.

mod driver;
mod feed;
mod forming;
mod inbox;
mod internal_topics;
mod links;
mod metronome;
mod observer;
mod persisting;
mod serving;
mod start;
#[cfg(test)]
mod tests;
mod view;
mod voters;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use tracing::warn;

pub use self::start::{Identity, StartError};
pub use self::view::{Announce, Controllers};
pub use self::voters::{ChangeVoters, DescribeQuorum, VoterChange};

use self::feed::Feed;
use self::inbox::Inbox;
use self::view::View;
use super::messages::Listed;
use super::{FIRST_CORE, Shard, Stopped};
use crate::config::BrokerConfig;
use crate::controller::ApiError;
use crate::metadata::Image;
use crate::wire::messages::allocate_producer_ids::AllocateProducerIdsRequest;
use crate::wire::messages::create_topics::{CreatableTopic, CreatableTopicResult, CreateTopicsRequest};
use crate::wire::{ErrorCode, Str};

/// How long a command waits if its request names no time. It is Kafka's `request.timeout.ms`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Requests that only need a topic or an id in passing are better told to come back.
const PASSING_TIMEOUT: Duration = Duration::from_secs(5);

/// One core's share of the controller's state.
#[derive(Default)]
pub(super) struct ControllerLink {
    /// These two are used only on the first core.
    inbox: Inbox,
    feed: Feed,
    view: View,
    /// Committed as given to this core, and not yet passed to a producer.
    producer_ids: RefCell<Range<i64>>,
}

impl Shard {
    /// Has the controller carry out a command. Success means that it is durable and that every core sees it.
    ///
    /// A command that times out may still take effect. A `timeout_ms` of zero or less means the default.
    pub async fn command<C, T>(
        self: &Rc<Self>,
        command: C,
        timeout_ms: i32,
    ) -> Result<Result<T, ApiError>, Stopped>
    where
        C: Listed<Reply = Result<T, ApiError>>,
    {
        let timeout = if timeout_ms > 0 { Duration::from_millis(timeout_ms as u64) } else { DEFAULT_TIMEOUT };
        let answer = self.runtime.before(self.runtime.now() + timeout, self.ask(FIRST_CORE, command)).await;
        answer.unwrap_or_else(|| {
            Ok(Err(ApiError::new(ErrorCode::RequestTimedOut, "The change is not done yet.")))
        })
    }

    /// Tries to make topics as first use does. The next image tells which of them exist.
    pub async fn auto_create_topics(self: &Rc<Self>, names: Vec<Str>) -> Result<(), Stopped> {
        let topics = names.iter().map(|name| on_first_use(name, &self.config, &self.image())).collect();
        let (deadline, timeout_ms) =
            (self.runtime.now() + PASSING_TIMEOUT, PASSING_TIMEOUT.as_millis() as i32);
        let request = CreateTopicsRequest { topics, timeout_ms, validate_only: false };
        let results = match self.ask_controller(request, PASSING_TIMEOUT).await {
            Ok(response) => response.topics,
            Err(error) => {
                warn!("cannot make topics on first use: {error}");
                return Ok(());
            }
        };
        let exists = |it: &CreatableTopicResult| {
            matches!(it.error_code, ErrorCode::None | ErrorCode::TopicAlreadyExists)
        };
        let (made, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(exists);
        if let Some(CreatableTopicResult { name, error_message, .. }) = refused.first() {
            warn!(
                "cannot make the topic {name:?} on first use: {}",
                error_message.as_deref().unwrap_or_default()
            );
        }
        let arrival = async {
            self.await_image(|image| made.iter().all(|it| image.topic(&it.name).is_some())).await;
            let index = self.image().index();
            self.await_index(index).await;
        };
        self.runtime.before(deadline, arrival).await;
        Ok(())
    }

    /// Makes a coordinators' topic if need be. The image tells whether that worked.
    pub async fn ensure_topic(self: &Rc<Self>, name: &'static str) -> Result<(), Stopped> {
        if self.image().topic(name).is_none() {
            self.auto_create_topics(vec![Str::new_static(name)]).await?;
        }
        Ok(())
    }

    /// An id that no producer has had, or `None` if the controller cannot give this core any just now.
    pub async fn new_producer_id(self: &Rc<Self>) -> Result<Option<i64>, Stopped> {
        let ids = &self.controller.producer_ids;
        if ids.borrow().is_empty()
            && let Some(block) = self.allocate_producer_ids().await
        {
            // Another request may have got a block meanwhile. Ids are plentiful, so the rest of it is let go.
            ids.replace(block);
        }
        Ok(ids.borrow_mut().next())
    }

    async fn allocate_producer_ids(self: &Rc<Self>) -> Option<Range<i64>> {
        let request =
            AllocateProducerIdsRequest { broker_id: self.config.node_id, broker_epoch: self.broker_epoch()? };
        let block = self.ask_controller(request, PASSING_TIMEOUT).await.ok()?;
        let end = block.producer_id_start.checked_add(block.producer_id_len.into())?;
        (block.error_code == ErrorCode::None).then_some(block.producer_id_start..end)
    }
}

fn on_first_use(name: &Str, config: &BrokerConfig, image: &Image) -> CreatableTopic {
    // What this broker's settings leave open is for the controller's to decide.
    internal_topics::to_create(name, config, image).unwrap_or_else(|| CreatableTopic {
        name: name.clone(),
        num_partitions: if config.topics.is_num_partitions_set { config.topics.num_partitions } else { -1 },
        replication_factor: if config.topics.is_replication_factor_set {
            config.topics.default_replication_factor
        } else {
            -1
        },
        ..Default::default()
    })
}
