//! Takes a request to the active controller, wherever that is.

use std::rc::Rc;
use std::time::Duration;

use crate::shard::{Shard, Stopped};
use crate::wire::{ErrorCode, Request};

/// A request that the active controller serves.
pub trait ForController: Request + Clone {
    /// Carries it out on this node.
    async fn execute(self, shard: &Rc<Shard>) -> Result<Self::Response, Stopped>;

    /// The error that concerns the whole request.
    fn error_code(response: &Self::Response) -> ErrorCode;
}

/// Why there is no response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AskError {
    /// Nothing has come of the request, and nothing will.
    #[error("no active controller could be reached")]
    Unreachable,
    /// The request may have taken effect, or may still.
    #[error("the controller did not answer")]
    Unknown,
}

impl Shard {
    /// Sends `request` again only while it is certain that nothing has come of it.
    /// A response never says `NOT_CONTROLLER` or `REQUEST_TIMED_OUT`.
    pub async fn ask_controller<R: ForController>(
        self: &Rc<Self>,
        request: R,
        timeout: Duration,
    ) -> Result<R::Response, AskError> {
        let answer = self.runtime.before(self.runtime.now() + timeout, request.execute(self)).await;
        let response = answer.and_then(Result::ok).ok_or(AskError::Unknown)?;
        match R::error_code(&response) {
            ErrorCode::NotController => Err(AskError::Unreachable),
            ErrorCode::RequestTimedOut => Err(AskError::Unknown),
            _ => Ok(response),
        }
    }
}
