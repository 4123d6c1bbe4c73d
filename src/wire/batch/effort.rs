//! Keeps the few batches that are costly to decompress from taking the time and memory that the rest need.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::BatchError;
use crate::runtime::offer_cpu;

static LARGE_BUFFER: Mutex<()> = Mutex::new(());

thread_local! {
    static EFFORT: Cell<Effort> = const { Cell::new(Effort::Any) };
    static OWN_PERMIT: RefCell<Weak<MutexGuard<'static, ()>>> = const { RefCell::new(Weak::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Any,
    Light,
    GaveUp,
}

/// Does `work`, unless it meets a heavy batch: one that expands out of all proportion to its size, or needs
/// a large buffer. The caller can then do it again on threads that ordinary batches do not wait for.
pub fn unless_heavy<T>(work: impl FnOnce() -> T) -> Option<T> {
    debug_assert!(EFFORT.get() == Effort::Any, "calls of unless_heavy are nested");
    EFFORT.set(Effort::Light);
    let output = work();
    (EFFORT.replace(Effort::Any) == Effort::Light).then_some(output)
}

/// Called before each piece of work on a heavy batch. Fails inside [`unless_heavy`].
pub(super) fn admit_heavy_work() -> Result<(), BatchError> {
    if EFFORT.get() != Effort::Any {
        EFFORT.set(Effort::GaveUp);
        return Err(BatchError::Heavy);
    }
    offer_cpu();
    Ok(())
}

/// The right to a buffer of up to a whole batch's records, which one thread of the process has at a time.
pub(super) struct LargeBufferPermit {
    _held: Rc<MutexGuard<'static, ()>>,
}

impl LargeBufferPermit {
    /// Blocks, unless this thread has the permit already.
    pub fn take() -> Result<Self, BatchError> {
        admit_heavy_work()?;
        let held = OWN_PERMIT.with_borrow(Weak::upgrade);
        let held =
            held.unwrap_or_else(|| Rc::new(LARGE_BUFFER.lock().unwrap_or_else(PoisonError::into_inner)));
        OWN_PERMIT.set(Rc::downgrade(&held));
        Ok(Self { _held: held })
    }
}
