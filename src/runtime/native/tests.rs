use std::future::pending;
use std::task::{Context, Poll};

use bytes::BytesMut;
use futures_lite::future::{poll_fn, yield_now, zip};

use super::scheduler::QUEUE_SLICE;
use super::*;
use crate::config::IoBackend;
use crate::runtime::FileRegion;

/// How long one item of a busy task's work takes.
const ITEM: Duration = Duration::from_micros(25);

fn on_a_core(test: impl AsyncFnOnce(Rc<dyn Runtime>) + Clone + Send + 'static) {
    on_each_backend(Duration::ZERO, test);
}

/// A thread can be a core only once.
fn on_each_backend(polling: Duration, test: impl AsyncFnOnce(Rc<dyn Runtime>) + Clone + Send + 'static) {
    for backend in [IoBackend::IoUring, IoBackend::Epoll] {
        println!("on {backend:?}");
        let (machine, test) = (Machine::new(None, Some(backend)).unwrap().polling_for(polling), test.clone());
        std::thread::spawn(move || machine.run_core(0, test).unwrap()).join().unwrap();
    }
}

async fn connected_pair(runtime: &(dyn Runtime + 'static)) -> (Box<dyn Socket>, Box<dyn Socket>) {
    let listener = runtime.listen("127.0.0.1:0".parse().unwrap(), SocketBuffers::default()).unwrap();
    let connecting = runtime.connect("127.0.0.1", listener.address().port());
    let (client, accepted) = zip(connecting, poll_fn(|cx| listener.poll_accept(cx))).await;
    (client.unwrap(), runtime.adopt(accepted.unwrap()).unwrap())
}

#[test]
fn a_parked_core_is_woken_by_timers_and_by_other_threads() {
    on_a_core(async |runtime| {
        let deadline = runtime.now() + Duration::from_millis(20);
        assert_eq!(runtime.before(deadline, pending::<()>()).await, None);
        assert!(runtime.now() >= deadline);
        for n in 0..1000 {
            assert_eq!(runtime.offload(Work::Compute, move || n + 1).await, n + 1);
        }
        assert!(runtime.usage().idle > Duration::ZERO);
    });
}

#[test]
fn a_task_that_never_waits_starves_neither_timers_nor_the_controller() {
    on_a_core(async |runtime| {
        runtime.spawn(TaskQueue::Requests, async {
            loop {
                yield_now().await;
            }
        });
        let (sender, receiver) = oneshot::channel();
        let controller = runtime.clone();
        runtime.spawn(TaskQueue::Controller, async move {
            controller.sleep(Duration::from_millis(1)).await;
            sender.send("ran").unwrap();
        });
        assert_eq!(receiver.await, Ok("ran"));
    });
}

#[test]
fn a_controller_that_never_waits_starves_neither_timers_nor_requests() {
    on_a_core(async |runtime| {
        runtime.spawn(TaskQueue::Controller, async {
            loop {
                yield_now().await;
            }
        });
        for _ in 0..3 {
            runtime.sleep(Duration::from_millis(1)).await;
        }
        assert!(runtime.usage().controller > Duration::ZERO);
    });
}

fn spin_for(duration: Duration) {
    let end = Instant::now() + duration;
    while Instant::now() < end {}
}

/// Keeps `queue` busy for ever, and calls `after_item` with the time that each item of work took.
fn saturate(runtime: &Rc<dyn Runtime>, queue: TaskQueue, mut after_item: impl FnMut(Duration) + 'static) {
    let core = runtime.clone();
    runtime.spawn(queue, async move {
        loop {
            let started = Instant::now();
            spin_for(ITEM);
            after_item(started.elapsed());
            core.yield_if_needed().await;
        }
    });
}

/// The time that each queue's tasks get, given how many busy tasks each has, until `Background` has had `enough`.
async fn divide_core(runtime: &Rc<dyn Runtime>, tasks: [usize; 3], enough: Duration) -> [Duration; 3] {
    let times = Rc::new(RefCell::new([Duration::ZERO; 3]));
    let (sender, receiver) = oneshot::channel();
    let sender = Rc::new(Cell::new(Some(sender)));
    for queue in [TaskQueue::Requests, TaskQueue::Controller, TaskQueue::Background] {
        for _ in 0..tasks[queue as usize] {
            let times = times.clone();
            let sender = sender.clone();
            saturate(runtime, queue, move |took| {
                let mut times = times.borrow_mut();
                // Before this item counts, so that the others have made up for any that Linux interrupted.
                if queue == TaskQueue::Background
                    && times[queue as usize] >= enough
                    && let Some(sender) = sender.take()
                {
                    sender.send(*times).unwrap();
                }
                times[queue as usize] += took;
            });
        }
    }
    receiver.await.unwrap()
}

#[test]
fn shares_divide_a_saturated_core_however_many_tasks_each_queue_has() {
    on_a_core(async |runtime| {
        let times = divide_core(&runtime, [2, 1, 30], Duration::from_millis(60)).await;
        println!("{times:?}");
        let [requests, controller, background] = times;
        assert!((6.0..16.0).contains(&requests.div_duration_f64(background)));
        assert!((0.6..1.6).contains(&requests.div_duration_f64(controller)));
    });
}

#[test]
fn background_work_has_the_whole_of_a_core_that_has_no_requests() {
    on_a_core(async |runtime| {
        let started = Instant::now();
        let [.., background] = divide_core(&runtime, [0, 0, 1], Duration::from_millis(200)).await;
        assert!(background > started.elapsed() / 2, "{background:?} of {:?}", started.elapsed());
    });
}

/// A busy machine can spoil any one sample.
fn median(mut samples: Vec<u32>) -> u32 {
    println!("{samples:?}");
    samples.sort_unstable();
    samples[samples.len() / 2]
}

#[test]
fn a_request_waits_about_one_slice_behind_background_work() {
    on_a_core(async |runtime| {
        let (client, server) = connected_pair(&*runtime).await;
        let client: Rc<dyn Socket> = client.into();
        // `None` asks the next item of background work to send a request.
        let items_since_sent = Rc::new(Cell::new(None));
        for _ in 0..30 {
            let client = client.clone();
            let items_since_sent = items_since_sent.clone();
            saturate(&runtime, TaskQueue::Background, move |_| {
                if items_since_sent.get().is_none() {
                    let sent = client.poll_write(&mut Context::from_waker(Waker::noop()), b"?", false);
                    assert!(sent.is_ready());
                }
                items_since_sent.update(|items| Some(items.map_or(0, |items| items + 1)));
            });
        }
        let mut waits = Vec::new();
        for _ in 0..51 {
            poll_fn(|cx| server.poll_read(cx, &mut BytesMut::new(), 16)).await.unwrap();
            waits.push(items_since_sent.take().unwrap());
        }
        assert!(ITEM * median(waits) <= QUEUE_SLICE);
    });
}

#[test]
fn time_spent_parked_gives_background_work_no_lead_over_requests() {
    on_a_core(async |runtime| {
        let mut waits = Vec::new();
        for _ in 0..9 {
            // The park ends with an event, so that the work below starts in the same round.
            runtime.offload(Work::Compute, || std::thread::sleep(Duration::from_millis(30))).await;
            let items = Rc::new(Cell::new(0));
            let (sender, finished) = oneshot::channel();
            let core = runtime.clone();
            let counted = items.clone();
            runtime.spawn(TaskQueue::Background, async move {
                for _ in 0..100 {
                    spin_for(ITEM);
                    counted.update(|items| items + 1);
                    core.yield_if_needed().await;
                }
                sender.send(()).unwrap();
            });
            yield_now().await;
            yield_now().await;
            waits.push(items.get());
            finished.await.unwrap();
        }
        assert!(ITEM * median(waits) <= 2 * QUEUE_SLICE);
    });
}

#[test]
fn a_core_parks_again_after_tasks_of_every_queue_finish_with_wake_ups_outstanding() {
    on_a_core(async |runtime| {
        for queue in [TaskQueue::Requests, TaskQueue::Controller, TaskQueue::Background] {
            let (sender, receiver) = oneshot::channel();
            runtime.spawn(queue, async move {
                let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
                waker.wake_by_ref();
                sender.send(waker).unwrap();
            });
            let stale: Waker = receiver.await.unwrap();
            stale.wake_by_ref();
            runtime.offload(Work::Compute, move || stale.wake()).await;
        }
        let before = runtime.usage();
        runtime.sleep(Duration::from_millis(200)).await;
        let after = runtime.usage();
        assert!(after.idle > before.idle);
        assert!(after.cpu - before.cpu < Duration::from_millis(10));
    });
}

#[test]
fn other_threads_wake_the_tasks_of_every_queue() {
    on_a_core(async |runtime| {
        let start = |queue| {
            let (sender, receiver) = oneshot::channel();
            let core = runtime.clone();
            runtime.spawn(queue, async move {
                let mut count = 0;
                for _ in 0..300 {
                    count = core.offload(Work::Compute, move || count + 1).await;
                }
                sender.send(count).unwrap();
            });
            receiver
        };
        for receiver in [TaskQueue::Requests, TaskQueue::Controller, TaskQueue::Background].map(start) {
            assert_eq!(receiver.await, Ok(300));
        }
    });
}

#[test]
fn a_durable_write_lands_at_its_position_on_a_disk_and_in_memory() {
    on_a_core(async |runtime| {
        for home in [tempfile::tempdir(), tempfile::tempdir_in("/dev/shm")].map(Result::unwrap) {
            let path = home.path().join("file");
            runtime.disk().create(&path).unwrap();
            let file = runtime.disk().open_durable(&path).unwrap();
            let len = file.block_size();
            let mut buffer = crate::runtime::AlignedBuffer::zeroed(2 * len);
            buffer.fill(7);
            let write = DurableWrite { file, position: len as u64, buffer, len };
            let (outcome, buffer) = runtime.write_durably(write, Work::Journal(0)).await;
            outcome.unwrap();
            assert_eq!(buffer.len(), 2 * len);
            assert!(std::fs::read(&path).unwrap() == [vec![0; len], vec![7; len]].concat());
        }
    });
}

#[test]
fn a_file_larger_than_the_socket_buffers_arrives_whole_and_then_the_close() {
    on_a_core(async |runtime| {
        let home = tempfile::tempdir().unwrap();
        let content: Vec<u8> = (0..16 << 20).map(|n: u32| (n % 251) as u8).collect();
        std::fs::write(home.path().join("file"), &content).unwrap();
        let file = runtime.disk().open(&home.path().join("file")).unwrap();
        let (client, server) = connected_pair(&*runtime).await;
        let mut region = FileRegion { file, position: 0, len: content.len(), fresh: true, disk: 0 };
        let send = async move {
            while region.len > 0 {
                let sent = poll_fn(|cx| server.poll_send_file(cx, &region)).await.unwrap();
                region.position += sent as u64;
                region.len -= sent;
            }
        };
        let mut received = BytesMut::new();
        let receive =
            async { while poll_fn(|cx| client.poll_read(cx, &mut received, 1 << 16)).await.unwrap() > 0 {} };
        zip(send, receive).await;
        assert!(received == content);
    });
}

#[test]
fn look_ups_that_hang_hold_up_no_other() {
    on_a_core(async |runtime| {
        let hang = |_| {
            let (release, released) = std::sync::mpsc::channel::<()>();
            runtime.look_up("localhost", Box::new(move |_| released.recv().unwrap_or(())));
            release
        };
        let _hanging: Vec<_> = (0..20).map(hang).collect();
        let found = runtime.before(runtime.now() + Duration::from_secs(45), runtime.resolve("localhost"));
        assert!(found.await.expect("it waited behind the others").unwrap()[0].ip().is_loopback());
    });
}

#[test]
fn a_long_job_is_told_to_pause_and_a_core_is_not() {
    on_a_core(async |runtime| {
        runtime.offload(Work::Patterns, || while !crate::runtime::should_pause() {}).await;
        assert!(!crate::runtime::should_pause());
    });
}

#[test]
fn a_port_cannot_be_bound_twice() {
    on_a_core(async |runtime| {
        let first = runtime.listen("127.0.0.1:0".parse().unwrap(), SocketBuffers::default()).unwrap();
        let second = runtime.listen(first.address(), SocketBuffers::default());
        assert_eq!(second.err().map(|error| error.kind()), Some(io::ErrorKind::AddrInUse));
    });
}

#[test]
fn a_released_socket_keeps_its_unread_bytes() {
    on_a_core(async |runtime| {
        let (client, server) = connected_pair(&*runtime).await;
        poll_fn(|cx| client.poll_write(cx, b"ab", false)).await.unwrap();
        let mut received = BytesMut::new();
        poll_fn(|cx| server.poll_read(cx, &mut received, 1)).await.unwrap();
        let server = runtime.adopt(server.release("127.0.0.1:1".parse().unwrap())).unwrap();
        poll_fn(|cx| server.poll_read(cx, &mut received, 1)).await.unwrap();
        assert_eq!(received, b"ab"[..]);
    });
}

#[test]
fn only_the_controllers_tasks_count_as_its_time() {
    const WORK: Duration = Duration::from_millis(2);
    on_a_core(async |runtime| {
        for queue in [TaskQueue::Requests, TaskQueue::Controller] {
            assert_eq!(runtime.usage().controller, Duration::ZERO);
            let (sender, done) = oneshot::channel();
            runtime.spawn(queue, async move {
                std::thread::sleep(WORK);
                sender.send(()).unwrap();
            });
            done.await.unwrap();
        }
        let usage = runtime.usage();
        assert!(usage.controller >= WORK && usage.busy >= usage.controller + WORK);
    });
}

#[test]
fn a_polling_core_hears_of_everything_and_counts_its_polling_as_idle() {
    let test = async |runtime: Rc<dyn Runtime>| {
        assert_eq!(runtime.offload(Work::Compute, || 7).await, 7);
        let (client, server) = connected_pair(&*runtime).await;
        let (mut heard, sent) = (BytesMut::new(), poll_fn(|cx| client.poll_write(cx, b"hi", false)));
        let (read, _) = zip(poll_fn(|cx| server.poll_read(cx, &mut heard, 10)), sent).await;
        assert_eq!(read.unwrap(), 2);

        let (before, parks) = (runtime.usage(), voluntary_switches());
        for _ in 0..20 {
            runtime.sleep(Duration::from_millis(10)).await;
        }
        let after = runtime.usage();
        assert!(voluntary_switches() - parks < 10, "it parked");
        assert!(after.idle - before.idle > after.busy.saturating_sub(before.busy));
    };
    on_each_backend(Duration::from_hours(1), test);
}

fn voluntary_switches() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse().ok())
        .unwrap()
}
