//! Waits that the watchdog sees, and waits that end when it has found them hopeless.

use std::pin::pin;
use std::rc::Rc;

use super::watchdog::Findings;
use super::{Call, Ticks};
use crate::shard::messages::Listed;
use crate::shard::{Responder, Shard, Stopped};

/// A connection says only once that it waits for memory, so that counts for long enough to find the cause.
const SHORTAGE_TICKS: u32 = 3;

impl Shard {
    /// A request waits for this core's memory, which requests for a disk that has just frozen may be holding.
    pub fn note_shortage_of_memory(&self) {
        self.health.short_of_memory_for.set(SHORTAGE_TICKS);
    }

    /// Gives the calls that have stalled. Where other disks' requests wait for memory, this core gives up on
    /// a call sooner, and tells nobody.
    pub(super) fn age_waits(&self) -> Findings {
        let (health, limit) = (&self.health, Ticks::of(&self.config).limit);
        let shortage = health.short_of_memory_for.replace(health.short_of_memory_for.get().saturating_sub(1));
        let is_pressed = shortage > 0 && self.config.log_dirs.len() > 1;
        let (mut findings, before) = (Findings::default(), health.given_up.take());
        for (&call, waits) in health.waits.borrow_mut().iter_mut() {
            findings.stalls.extend(waits.tick(limit).then_some(call));
            findings.hopeless.extend(waits.is_hopeless(limit).then_some(call));
            findings.returning.extend(waits.is_returning(limit).then_some(call));
            // A sync can take this long on a disk that is only busy, which is when memory is short too.
            if call.1 == Call::Write && waits.is_overdue() && (is_pressed || before.contains(&call)) {
                health.given_up.borrow_mut().push(call);
            }
        }
        findings
    }

    /// In any kind of call.
    pub(in crate::shard) fn is_stalled(&self, dir: usize) -> bool {
        self.health.verdict.borrow().is_stalled(dir)
    }

    pub(in crate::shard) fn has_stalled(&self, dir: usize, call: Call) -> bool {
        self.health.verdict.borrow().stalls.contains(&(dir, call))
            || self.health.given_up.borrow().contains(&(dir, call))
    }

    pub(in crate::shard) fn takes_no_writes(&self, dir: usize) -> bool {
        self.has_stalled(dir, Call::Write) || self.has_stalled(dir, Call::Check)
    }

    /// Waits for a call on directory `dir`, where the watchdog sees it.
    pub(in crate::shard) async fn watched<T>(
        &self,
        dir: usize,
        call: Call,
        outcome: impl Future<Output = T>,
    ) -> T {
        let _waiting = self.health.waits.borrow_mut().entry((dir, call)).or_default().begin();
        let outcome = outcome.await;
        self.health.waits.borrow_mut().entry((dir, call)).or_default().note_return();
        outcome
    }

    /// The outcome of a read from directory `dir`, unless its reads stall first.
    pub async fn watched_read<T: 'static>(
        self: &Rc<Self>,
        dir: usize,
        read: impl Future<Output = T> + 'static,
    ) -> Option<T> {
        // The stall lasts until the read returns, whether or not anybody still wants it.
        let (shard, (reply, outcome)) = (self.clone(), Responder::new());
        self.spawn(async move { reply.send(shard.watched(dir, Call::Read, read).await) });
        self.unless(|| self.has_stalled(dir, Call::Read), outcome).await?.ok()
    }

    /// The output of `work`, or `None` once the watchdog's verdict makes it `is_hopeless`.
    pub(in crate::shard) async fn unless<T>(
        &self,
        is_hopeless: impl Fn() -> bool,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let (mut work, tick) = (pin!(work), Ticks::of(&self.config).length);
        while !is_hopeless() {
            if let Some(output) = self.runtime.before(self.runtime.now() + tick, &mut work).await {
                return Some(output);
            }
        }
        None
    }

    /// Like `ask_all`, but leaves out the answers of stuck cores. They get the message when they run again.
    pub(in crate::shard) async fn ask_running<M: Listed>(
        self: &Rc<Self>,
        mut message: impl FnMut() -> M,
    ) -> Result<Vec<M::Reply>, Stopped> {
        let asked: Vec<_> = self.cores().map(|core| (core, self.ask(core, message()))).collect();
        let mut answers = Vec::with_capacity(asked.len());
        for (core, answer) in asked {
            answers.extend(self.unless(|| self.is_stuck(core), answer).await.transpose()?);
        }
        Ok(answers)
    }
}
