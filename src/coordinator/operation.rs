//! How a coordinator's requests are declared, and matched with their answers.

use super::StateMachine;

/// The caller's id for one request. Each is answered exactly once, at once or later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub usize);

/// Ties a request to the type of its answer.
pub trait Operation: Into<<Self::StateMachine as StateMachine>::Command> {
    type StateMachine: StateMachine;
    type Output;

    /// `None` for the answer to another kind of request.
    fn output(answer: <Self::StateMachine as StateMachine>::Answer) -> Option<Self::Output>;
}

/// Declares a state machine's `Command` and `Answer`.
macro_rules! operations {
    (for $machine:ty; $($(#[$doc:meta])* $name:ident($request:ty) -> $output:ty;)*) => {
        #[derive(Debug)]
        pub enum Command {
            $($name($request),)*
        }

        #[derive(Debug)]
        pub enum Answer {
            $($(#[$doc])* $name($output),)*
        }

        $(
            impl From<$request> for Command {
                fn from(request: $request) -> Self {
                    Self::$name(request)
                }
            }

            impl $crate::coordinator::Operation for $request {
                type StateMachine = $machine;
                type Output = $output;

                fn output(answer: Answer) -> Option<$output> {
                    if let Answer::$name(output) = answer { Some(output) } else { None }
                }
            }
        )*
    };
}

pub(crate) use operations;
