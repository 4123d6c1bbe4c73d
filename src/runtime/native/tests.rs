use std::future::pending;

use bytes::BytesMut;
use futures_lite::future::{poll_fn, yield_now, zip};

use super::*;
use crate::config::IoBackend;
use crate::runtime::FileRegion;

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
fn a_task_that_never_rests_starves_neither_timers_nor_the_controller() {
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
fn a_controller_that_never_rests_starves_neither_timers_nor_the_broker() {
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

#[test]
fn a_file_larger_than_the_socket_buffers_arrives_whole_and_then_the_close() {
    on_a_core(async |runtime| {
        let home = tempfile::tempdir().unwrap();
        let content: Vec<u8> = (0..16 << 20).map(|n: u32| (n % 251) as u8).collect();
        std::fs::write(home.path().join("file"), &content).unwrap();
        let file = runtime.disk().open(&home.path().join("file")).unwrap();
        runtime.sync_file(file.clone(), Work::Disk(0)).await.unwrap();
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
