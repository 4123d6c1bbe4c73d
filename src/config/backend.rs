//! How the cores wait for I/O.

use super::layers::Layers;

pub const IO_BACKEND: &str = "millrace.io.backend";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IoBackend {
    IoUring,
    Epoll,
}

impl IoBackend {
    /// `None` for `auto`.
    pub(super) fn new(layers: Layers<'_>) -> Option<Self> {
        let name = layers.broker_value(IO_BACKEND).text();
        [Self::IoUring, Self::Epoll].into_iter().find(|backend| backend.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}
