//! Nothing durable is lost, and nothing is invented, wherever a crash falls.

use std::collections::BTreeSet;

use super::*;

/// What the log has been told, and what it has promised.
#[derive(Default)]
struct Model {
    /// How often the topic has been deleted and made again.
    incarnation: u64,
    epoch: i32,
    batches: Vec<Batch>,
    /// The batches that a cleaning has been asked to drop.
    droppable: BTreeSet<i64>,
    /// All before this offset must be found.
    promised_end: i64,
    promised_start: i64,
    requested_start: i64,
    /// No segment past this has been compacted.
    cleaned_end: i64,
    /// A gap or an interrupted truncation may end the log early, even with no loss of power.
    may_fall_short: bool,
    restarting_at: Option<i64>,
    /// A truncation took every snapshot that covers the deleted or compacted batches.
    has_lost_history: bool,
}

impl Model {
    fn check_digest(&self, rig: &Rig) {
        assert!(self.has_lost_history || rig.digest == HeaderDigest::of(&self.batches));
    }

    fn start_afresh(&mut self, offset: i64) {
        let (promised_end, promised_start, requested_start) = (offset, offset, offset);
        let Self { incarnation, epoch, .. } = *self;
        *self = Self { incarnation, epoch, promised_end, promised_start, requested_start, ..Self::default() };
    }
}

struct World {
    disk: Arc<SimDisk>,
    rng: fastrand::Rng,
    model: Model,
    checks: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            disk: SimDisk::new(seed),
            rng: fastrand::Rng::with_seed(seed),
            model: Model::default(),
            checks: 0,
        }
    }

    /// Starts the log, checks it, and works on it, until the steps run out or the disk crashes.
    fn live(&mut self, steps: usize) {
        let outcome = self.try_live(steps);
        assert!(outcome.is_ok() || self.disk.has_crashed(), "{outcome:?}");
    }

    fn try_live(&mut self, steps: usize) -> io::Result<()> {
        let mut rig = Rig::open(&self.disk, id(self.model.incarnation))?;
        if self.disk.has_crashed() {
            return Ok(());
        }
        self.check(&rig);
        self.model.epoch += 1;
        rig.log.assign_epoch_start_offset(self.model.epoch);
        for _ in 0..steps {
            match self.rng.u8(..60) {
                0..3 => rig = self.truncate(rig)?,
                3 => rig = self.restart(rig)?,
                _ => self.step(&mut rig)?,
            }
            if !rig.log.has_unflushed_gap() {
                self.model.promised_end = self.model.promised_end.max(rig.log.durable_offset().0);
            }
            self.model.promised_start = rig.log.saved_start_offset().0;
        }
        Ok(())
    }

    fn step(&mut self, rig: &mut Rig) -> io::Result<()> {
        match self.rng.u8(..80) {
            0..3 => rig.roll(),
            3..7 => rig.sync(),
            7..12 => {
                let flush = rig.begin_flush();
                (0..self.rng.u8(..3)).try_for_each(|_| self.append(rig))?;
                rig.finish_flush(flush)
            }
            12..14 => {
                let (start, end) = (rig.log.start_offset().0, rig.log.end_offset().0);
                self.model.requested_start = self.rng.i64(start..=end).max(self.model.requested_start);
                rig.log.increment_start_offset(self.model.requested_start.min(end));
                Ok(())
            }
            14..18 => self.clean(rig),
            18 if self.rng.u8(..3) == 0 => self.recreate(rig),
            19..24 => self.copy(rig),
            60..75 => rig.sync_by_journal(id(self.model.incarnation)),
            75..78 => rig.return_journal_file(),
            78..80 => rig.log.dir().checkpoint_journal(),
            _ => self.append(rig),
        }
    }

    /// One batch at a time, since a crash may leave any front part of a longer write.
    fn copy(&mut self, rig: &mut Rig) -> io::Result<()> {
        let gap = if self.rng.u8(..4) == 0 { 3 } else { 0 };
        let batch = stored(rig.log.end_offset().0 + gap, self.model.epoch);
        self.model.may_fall_short |= gap > 0;
        rig.copy(std::slice::from_ref(&batch))?;
        self.model.batches.push(batch);
        Ok(())
    }

    /// To the start of a batch that has not been compacted, as a follower's is.
    fn truncate(&mut self, mut rig: Rig) -> io::Result<Rig> {
        let floor = self.model.cleaned_end.max(self.model.requested_start);
        let bases = self
            .model
            .batches
            .windows(2)
            .filter(|pair| pair[0].header.next_offset() == pair[1].header.base_offset);
        let bases: Vec<_> =
            bases.map(|pair| pair[1].header.base_offset).filter(|&base| base >= floor).collect();
        let Some(offset) = self.rng.choice(bases).filter(|_| !rig.log.has_unflushed_gap()) else {
            return Ok(rig);
        };
        self.model.has_lost_history |=
            floor > 0 && !rig.log.snapshots.iter().any(|snapshot| (floor..=offset).contains(snapshot));
        let late_flush = rig.begin_flush().filter(|_| self.rng.bool());
        (self.model.promised_end, self.model.may_fall_short) = (self.model.promised_end.min(offset), true);
        let mut rig = rig.truncate(offset)?;
        rig.finish_flush(late_flush)?;
        self.model.batches.retain(|batch| batch.header.base_offset < offset);
        self.model.epoch += 1;
        assert_eq!(rig.log.end_offset().0, offset);
        self.model.check_digest(&rig);
        Ok(rig)
    }

    fn restart(&mut self, rig: Rig) -> io::Result<Rig> {
        let offset = self.rng.i64(0..200);
        self.model.restarting_at = Some(offset);
        let rig = rig.restart_at(offset)?;
        self.model.start_afresh(offset);
        Ok(rig)
    }

    fn append(&mut self, rig: &mut Rig) -> io::Result<()> {
        let times: Vec<_> = (0..self.rng.u8(1..4)).map(|_| self.rng.i64(0..1000)).collect();
        let value = vec![self.rng.u8(1..); self.rng.usize(..100)];
        self.model.batches.push(rig.append(batch(&times, &value), self.model.epoch)?);
        Ok(())
    }

    fn clean(&mut self, rig: &mut Rig) -> io::Result<()> {
        let cleaning = rig.log.begin_cleaning().unwrap();
        if let count @ 1.. = cleaning.segments.len() {
            let sources = self.rng.usize(..count)..count;
            self.model.cleaned_end =
                self.model.cleaned_end.max(rig.log.segment_offsets().nth(count).unwrap());
            self.model.has_lost_history |= rig.log.snapshots.last() < Some(&self.model.cleaned_end);
            let mut rewrite = cleaning.rewrite(sources.clone())?;
            for segment in &cleaning.segments[sources] {
                let mut scanner = segment.scan();
                while let Some(header) = scanner.header()? {
                    if self.rng.bool() {
                        self.model.droppable.insert(header.base_offset);
                    } else {
                        rewrite.push(scanner.batch(&header)?)?;
                    }
                    scanner.advance(&header);
                }
            }
            rig.log.swapped(rewrite.commit()?);
        }
        rig.log.end_cleaning();
        Ok(())
    }

    fn recreate(&mut self, rig: &mut Rig) -> io::Result<()> {
        let (dir, old) = (rig.log.dir().clone(), self.model.incarnation);
        self.model = Model { incarnation: old + 1, ..Model::default() };
        let discarded = dir.discard(&name(0), id(old))?.unwrap();
        rig.digest = HeaderDigest::default();
        rig.log = dir.open_log(&name(0), id(old + 1), CONFIG, &mut rig.digest, NOW)?;
        dir.purge(&discarded)
    }

    fn check(&mut self, rig: &Rig) {
        self.checks += 1;
        let model = &mut self.model;
        let (start, end) = (rig.log.start_offset().0, rig.log.end_offset().0);
        if model.restarting_at.take().is_some_and(|offset| start == end && [0, offset].contains(&end))
            && rig.digest == HeaderDigest::default()
        {
            model.start_afresh(end);
        }
        model.may_fall_short = false;
        assert!(end >= model.promised_end, "the log ends at {end}, before {}", model.promised_end);
        assert!((model.promised_start..=model.requested_start).contains(&start), "the log starts at {start}");
        model.requested_start = start;
        model.batches.retain(|batch| batch.header.base_offset < end);
        let last_end = model.batches.last().map_or(start, |last| last.header.next_offset());
        // A roll may have led over a gap.
        assert!(last_end == end || (last_end < end && rig.log.active.size == 0), "{last_end} is not {end}");

        let found = rig.read_all();
        let mut expected = model.batches.clone();
        expected.retain(|batch| {
            batch.header.next_offset() > start
                && (!model.droppable.contains(&batch.header.base_offset) || found.contains(batch))
        });
        let offsets =
            |batches: &[Batch]| Vec::from_iter(batches.iter().map(|batch| batch.header.base_offset));
        assert_eq!(offsets(&found), offsets(&expected));
        assert_eq!(found, expected);
        model.check_digest(rig);
        for header in found.iter().map(|batch| batch.header) {
            assert_eq!(rig.log.epoch_at(header.last_offset()), Some(header.leader_epoch));
        }
        reading::check_times(rig, &found, end, [0, 500, 900, 990]);
    }

    fn kill(&mut self) {
        self.disk.restart();
    }

    /// Without a loss of power, every finished append is still there.
    fn expect_everything(&self) {
        if self.model.may_fall_short || self.model.restarting_at.is_some() {
            return;
        }
        let rig = Rig::open(&self.disk, id(self.model.incarnation)).unwrap();
        assert!(
            rig.log.end_offset().0 >= self.model.batches.last().map_or(0, |last| last.header.next_offset())
        );
        self.model.check_digest(&rig);
    }
}

fn crash_at_every_operation(seeds: std::ops::Range<u64>, crash: impl Fn(&mut World)) {
    for seed in seeds {
        for changes in 0.. {
            println!("seed {seed}, crash after {changes} changes");
            let mut world = World::new(seed);
            // An earlier run leaves a torn tail, so that recovery is interrupted too.
            world.live(25);
            world.disk.lose_power();
            world.disk.crash_after(changes);
            world.live(40);
            if !world.disk.has_crashed() {
                break;
            }
            crash(&mut world);
            world.live(5);
            world.disk.lose_power();
            world.live(0);
        }
    }
}

#[test]
fn power_may_fail_at_any_operation() {
    crash_at_every_operation(0..6, |world| world.disk.lose_power());
}

#[test]
fn the_process_may_die_at_any_operation() {
    crash_at_every_operation(6..10, |world| {
        world.kill();
        // Only a check tells the model what the earlier loss of power took.
        if world.checks > 1 {
            world.expect_everything();
        }
    });
}

#[test]
fn a_log_outlives_many_crashes() {
    for seed in 0..80 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..20 {
            world.disk.crash_after(world.rng.u64(..150));
            world.live(60);
            if world.rng.bool() { world.kill() } else { world.disk.lose_power() }
        }
    }
}

#[test]
fn formatting_may_be_interrupted() {
    for (seed, changes) in (0..10).flat_map(|seed| (0..20).map(move |changes| (seed, changes))) {
        let mut world = World::new(seed);
        world.disk.crash_after(changes);
        world.live(0);
        if seed % 2 == 0 {
            world.kill()
        } else {
            world.disk.lose_power()
        }
        world.live(30);
        world.disk.lose_power();
        world.live(0);
    }
}
