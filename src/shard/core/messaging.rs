//! The one way from a core to another: a named message, and a reply.
//!
//! A service declares its messages with [`Ask`], lists those that it may send with [`sends!`], and receives
//! with [`Handler`]. Only `shard/messages.rs` knows them all, and joins the two ends.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::Core;
use super::by_core::ByCore;
use crate::metadata::PartitionId;
use crate::runtime::CoreId;
use crate::wire::ErrorCode;

/// A message between cores.
pub trait Ask: Send + 'static {
    type Reply: Send + 'static;
}

pub type ReplyTo<M> = Responder<<M as Ask>::Reply>;

/// The service that receives `M`. It runs on the receiving core, and must not block it.
pub trait Handler<M: Ask> {
    fn handle(self: &Rc<Self>, message: M, reply: ReplyTo<M>);
}

/// The means to send `M` to any core. One core's messages to another keep their order, whatever their types.
///
/// A message to the sender's own core is handled inside the call. So hold no borrow that its handler takes.
pub trait Sends<M: Ask> {
    fn send(&self, to: CoreId, message: M, reply: ReplyTo<M>);

    /// Sends `message` now, before the answer is first polled.
    fn ask(&self, to: CoreId, message: M) -> Answer<M::Reply> {
        let (reply, answer) = Responder::new();
        self.send(to, message, reply);
        answer
    }

    /// Like `ask`, for when nobody waits for the answer.
    fn tell(&self, to: CoreId, message: M) {
        self.send(to, message, Responder(None));
    }
}

/// Declares a trait for the messages that one service may send. The service holds it as a trait object.
macro_rules! sends {
    ($name:ident: $($message:ty),+ $(,)?) => {
        pub trait $name: $($crate::shard::core::Sends<$message> +)+ {}

        impl<T: $($crate::shard::core::Sends<$message> +)+> $name for T {}
    };
}

pub(in crate::shard) use sends;

/// The way back to whoever asked. It can be kept for as long as the answer takes.
///
/// A reply does not travel by a lane, so it can overtake messages that were sent before it.
#[derive(Debug)]
pub struct Responder<T>(Option<oneshot::Sender<T>>);

impl<T> Responder<T> {
    pub fn new() -> (Self, Answer<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(Some(sender)), Answer(receiver))
    }

    /// The asker may have gone, which is no error.
    pub fn send(self, answer: T) {
        if let Some(sender) = self.0 {
            let _ = sender.send(answer);
        }
    }
}

/// What a [`Responder`] will be given.
pub struct Answer<T>(oneshot::Receiver<T>);

impl<T> Answer<T> {
    /// The answer, if it has been given already.
    pub fn now(self) -> Result<T, Self> {
        self.0.try_recv().map_err(|_| self)
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T, Stopped>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_err(|oneshot::RecvError| Stopped)
    }
}

/// The message was dropped unanswered, because the broker is stopping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the broker is stopping")]
pub struct Stopped;

impl Core {
    /// Asks every core at once. The answers are in order of core.
    pub async fn ask_all<M: Ask>(
        &self,
        sender: &(impl Sends<M> + ?Sized),
        mut message: impl FnMut() -> M,
    ) -> Result<Vec<M::Reply>, Stopped> {
        let asked: Vec<_> = self.cores().map(|core| sender.ask(core, message())).collect();
        let mut answers = Vec::with_capacity(asked.len());
        for answer in asked {
            answers.push(answer.await?);
        }
        Ok(answers)
    }

    /// Sends each item to its partition's owner now, with one message to each core, and resolves to the
    /// answers in the order of `items`. An item that is already an error keeps that error.
    pub fn ask_owners<T, A, M, S>(
        &self,
        sender: &S,
        items: Vec<Result<(PartitionId, T), ErrorCode>>,
        message: fn(Vec<(PartitionId, T)>) -> M,
    ) -> impl Future<Output = Result<Vec<Result<A, ErrorCode>>, Stopped>> + use<T, A, M, S>
    where
        M: Ask<Reply = Vec<Result<A, ErrorCode>>>,
        S: Sends<M> + ?Sized,
    {
        let mut answers = Vec::with_capacity(items.len());
        let mut by_owner = ByCore::default();
        for (position, item) in items.into_iter().enumerate() {
            // Any core can say that a partition is not here.
            let routed =
                item.map(|item| by_owner.push(self.owner(item.0).unwrap_or(self.id), (position, item)));
            answers.push(Err(routed.err().unwrap_or(ErrorCode::RequestTimedOut)));
        }
        let ask = |(owner, items): (CoreId, Vec<_>)| {
            let (positions, items): (Vec<usize>, _) = items.into_iter().unzip();
            (positions, sender.ask(owner, message(items)))
        };
        let asked: Vec<_> = by_owner.ending_with(self.id).into_iter().map(ask).collect();
        async move {
            for (positions, answer) in asked {
                let owned = answer.await?;
                debug_assert_eq!(owned.len(), positions.len(), "an owner answers for every item");
                positions.into_iter().zip(owned).for_each(|(position, answer)| answers[position] = answer);
            }
            Ok(answers)
        }
    }
}
