//! Decides where a batch is decompressed: on the core if that is quick, or else on a helper thread. The few that are
//! costly are kept from taking the time and memory that the rest need.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{BatchError, Compression};
use crate::runtime::offer_cpu;

/// A zstd window or a snappy block above this is large. gzip's window is 32 KiB, and lz4's blocks 4 MiB at most.
pub(super) const SMALL_BUFFER: usize = 8 << 20;

static LARGE_BUFFER: Mutex<()> = Mutex::new(());

thread_local! {
    static EFFORT: Cell<Effort> = const { Cell::new(Effort::Any) };
    static OWN_PERMIT: RefCell<Weak<MutexGuard<'static, ()>>> = const { RefCell::new(Weak::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Any,
    Light,
    OnCore(CoreBudget),
    GaveUp,
}

/// How much decompression a core will do itself, in the bytes of lz4 that take as long. Waking a helper thread
/// and being woken by it costs more than most batches do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CoreBudget(usize);

impl CoreBudget {
    /// About half a millisecond for ordinary records, like the write of a large batch.
    pub const AMPLE: Self = Self(2 << 20);
    /// For a core that has work waiting. It is about what handing a batch over would cost.
    pub const SCANT: Self = Self(128 << 10);

    /// Does `work` on a batch that has `len` compressed bytes, unless it does not look affordable or proves not to be.
    pub fn try_spend<T>(
        &mut self,
        compression: Compression,
        len: usize,
        work: impl FnOnce() -> T,
    ) -> Option<T> {
        const LIKELY_RATIO: usize = 3;
        // That much is spent even if little comes out, since empty blocks also take time.
        let at_most = self.less(compression, len.saturating_mul(LIKELY_RATIO))?;
        debug_assert!(EFFORT.get() == Effort::Any, "limits on effort are nested");
        EFFORT.set(Effort::OnCore(std::mem::replace(self, Self(0))));
        let output = work();
        let Effort::OnCore(left) = EFFORT.replace(Effort::Any) else { return None };
        self.0 = left.0.min(at_most.0);
        Some(output)
    }

    fn less(self, compression: Compression, bytes: usize) -> Option<Self> {
        let cost = match compression {
            Compression::None | Compression::Lz4 => 1,
            Compression::Snappy => 2,
            Compression::Zstd => 3,
            Compression::Gzip => 6,
        };
        self.0.checked_sub(bytes.checked_mul(cost)?).map(Self)
    }
}

/// Called after `bytes` have been decompressed. Fails if that has used up a core's budget.
pub(super) fn charge(compression: Compression, bytes: usize) -> Result<(), BatchError> {
    let Effort::OnCore(budget) = EFFORT.get() else { return Ok(()) };
    budget.less(compression, bytes).map_or_else(give_up, |left| {
        EFFORT.set(Effort::OnCore(left));
        Ok(())
    })
}

/// Called before work that is too long for a core. Fails inside [`CoreBudget::try_spend`].
pub(super) fn leave_core() -> Result<(), BatchError> {
    if matches!(EFFORT.get(), Effort::OnCore(_)) { give_up() } else { Ok(()) }
}

fn give_up() -> Result<(), BatchError> {
    EFFORT.set(Effort::GaveUp);
    Err(BatchError::Heavy)
}

/// Does `work`, unless it meets a heavy batch: one that expands out of all proportion to its size, or needs
/// a large buffer. The caller can then do it again on threads that ordinary batches do not wait for.
pub fn unless_heavy<T>(work: impl FnOnce() -> T) -> Option<T> {
    debug_assert!(EFFORT.get() == Effort::Any, "limits on effort are nested");
    EFFORT.set(Effort::Light);
    let output = work();
    (EFFORT.replace(Effort::Any) == Effort::Light).then_some(output)
}

/// Called before each piece of work on a heavy batch. Fails inside [`unless_heavy`], and on a core.
pub(super) fn admit_heavy_work() -> Result<(), BatchError> {
    if EFFORT.get() != Effort::Any {
        return give_up();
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
