use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::{pending, poll_fn, zip};

use super::{NameFault, NetworkCut, Process, Sim};
use crate::runtime::{FileRegion, Listener, Socket, SocketBuffers, TaskQueue, Work};

const PORT: u16 = 9092;
const HOUR: Duration = Duration::from_secs(3600);

fn start(sim: &Sim, host: &str) -> Process {
    sim.start(host, 2, sim.disk())
}

fn listen(process: &Process) -> io::Result<Box<dyn Listener>> {
    process.core(0).listen(([0, 0, 0, 0], PORT).into(), SocketBuffers::default())
}

/// A server process, a client's socket, and the server's end of it.
fn connected(sim: &Sim) -> (Process, Box<dyn Socket>, Box<dyn Socket>) {
    let (server, client) = (start(sim, "server"), start(sim, "client"));
    let listener = listen(&server).unwrap();
    let near = sim.block_on(client.core(0).connect("server", PORT)).unwrap();
    let accepted = sim.block_on(poll_fn(|cx| listener.poll_accept(cx))).unwrap();
    let far = server.core(1).adopt(accepted).unwrap();
    (server, near, far)
}

async fn write_all(socket: &dyn Socket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[poll_fn(|cx| socket.poll_write(cx, bytes, false)).await?..];
    }
    Ok(())
}

async fn read_to_end(socket: &dyn Socket) -> io::Result<BytesMut> {
    let mut buffer = BytesMut::new();
    while poll_fn(|cx| socket.poll_read(cx, &mut buffer, 4096)).await? > 0 {}
    Ok(buffer)
}

#[test]
fn bytes_arrive_whole_and_in_order_and_the_seed_decides_how() {
    let run = |seed| {
        let sim = Sim::new(seed);
        let (_server, near, far) = connected(&sim);
        let sent: Vec<u8> = (0..20_000).map(|n| (n % 251) as u8).collect();
        let write = async {
            write_all(&*near, &sent).await.unwrap();
            drop(near);
        };
        assert_eq!(sim.block_on(zip(write, read_to_end(&*far))).1.unwrap(), sent);
        sim.trace()
    };
    for seed in 0..10 {
        assert_eq!(run(seed), run(seed));
        assert_ne!(run(seed), run(seed + 1));
    }
}

#[test]
fn the_seed_decides_the_order_of_tasks() {
    let order = |seed| {
        let sim = Sim::new(seed);
        let (core, order) = (start(&sim, "host").core(0), Rc::new(RefCell::new(Vec::new())));
        for n in 0..10 {
            let order = order.clone();
            core.spawn(TaskQueue::Requests, async move { order.borrow_mut().push(n) });
        }
        sim.block_on(core.sleep(HOUR));
        order.take()
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_reader_that_stalls_holds_the_writer_back() {
    let sim = Sim::new(0);
    let (server, near, _far) = connected(&sim);
    let (core, bytes) = (server.core(0), vec![0; 1 << 20]);
    assert!(sim.block_on(core.before(core.now() + HOUR, write_all(&*near, &bytes))).is_none());
}

#[test]
fn a_file_region_is_sent_from_its_file() {
    let sim = Sim::new(0);
    let (server, near, far) = connected(&sim);
    let file = server.core(0).disk().write("segment".as_ref(), b"0123456789").unwrap();
    let mut region = FileRegion { file, position: 2, len: 5, fresh: true, disk: 0 };
    while region.len > 0 {
        let sent = sim.block_on(poll_fn(|cx| far.poll_send_file(cx, &region))).unwrap();
        (region.position, region.len) = (region.position + sent as u64, region.len - sent);
    }
    drop(far);
    assert_eq!(sim.block_on(read_to_end(&*near)).unwrap(), "23456");
}

#[test]
fn a_reset_fails_both_ends() {
    let sim = Sim::new(0);
    let (server, near, far) = connected(&sim);
    server.reset_a_connection();
    assert_eq!(sim.block_on(read_to_end(&*near)).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(sim.block_on(write_all(&*far, b"x")).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_killed_process_does_nothing_more_and_frees_its_port() {
    let sim = Sim::new(0);
    let (server, near, _far) = connected(&sim);
    let old_listener = listen(&server).unwrap();
    assert_eq!(listen(&server).err().unwrap().kind(), ErrorKind::AddrInUse);
    server.core(0).spawn(TaskQueue::Requests, async { panic!("the task outlived its process") });
    server.core(1).offload_boxed(Work::Compute, Box::new(|| panic!("the job outlived its process")));
    server.kill();

    sim.block_on(poll_fn(|cx| near.poll_closed(cx)));
    let restarted = start(&sim, "server");
    let connect = || sim.block_on(restarted.core(0).connect("localhost", PORT)).map(drop);
    assert_eq!(connect().unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let _listener = listen(&restarted).unwrap();
    drop(old_listener);
    connect().unwrap();
    sim.block_on(restarted.core(0).sleep(HOUR));
}

/// What `work` gives within an hour.
fn in_an_hour<T>(sim: &Sim, work: impl Future<Output = T>) -> Option<T> {
    let clock = start(sim, "clock").core(0);
    sim.block_on(clock.before(clock.now() + HOUR, work))
}

async fn read_some(socket: &dyn Socket) -> BytesMut {
    let mut buffer = BytesMut::new();
    poll_fn(|cx| socket.poll_read(cx, &mut buffer, 4096)).await.unwrap();
    buffer
}

#[test]
fn a_silent_cut_holds_one_direction_and_its_close_until_it_heals() {
    let sim = Sim::new(0);
    let (_server, near, far) = connected(&sim);
    let cut = sim.cut("client", "server", NetworkCut::Silent);
    sim.block_on(write_all(&*far, b"x")).unwrap();
    assert_eq!(sim.block_on(read_some(&*near)), "x");
    sim.block_on(write_all(&*near, b"late")).unwrap();
    drop(near);
    assert!(in_an_hour(&sim, read_some(&*far)).is_none());
    drop(cut);
    assert_eq!(sim.block_on(read_to_end(&*far)).unwrap(), "late");
}

#[test]
fn a_cut_path_refuses_connections_or_keeps_them_waiting() {
    let sim = Sim::new(0);
    let (server, client) = (start(&sim, "server"), start(&sim, "client").core(0));
    let _listener = listen(&server).unwrap();
    let cut = sim.cut("server", "client", NetworkCut::Refusing);
    assert_eq!(
        sim.block_on(client.connect("server", PORT)).err().unwrap().kind(),
        ErrorKind::ConnectionRefused
    );
    drop(cut);
    let (cut, mut connecting) =
        (sim.cut("server", "client", NetworkCut::Silent), Box::pin(client.connect("server", PORT)));
    assert!(in_an_hour(&sim, &mut connecting).is_none());
    drop(cut);
    assert!(sim.block_on(connecting).is_ok());
}

#[test]
fn a_machine_that_is_switched_off_says_nothing() {
    let sim = Sim::new(0);
    let (server, near, far) = connected(&sim);
    server.switch_off();
    drop(far);
    assert!(in_an_hour(&sim, poll_fn(|cx| near.poll_closed(cx))).is_none());
    assert!(in_an_hour(&sim, start(&sim, "client").core(0).connect("server", PORT)).is_none());
}

#[test]
fn a_paused_process_runs_no_task_and_no_job_until_it_resumes() {
    let sim = Sim::new(0);
    let (process, (report, mut task)) = (start(&sim, "host"), oneshot::channel());
    process.core(0).spawn(TaskQueue::Requests, async { report.send(1).unwrap() });
    let mut job = Box::pin(process.core(0).offload(Work::Compute, || 2));
    process.pause();
    assert!(in_an_hour(&sim, &mut task).is_none() && in_an_hour(&sim, &mut job).is_none());
    process.resume();
    assert_eq!(sim.block_on(zip(task, job)), (Ok(1), 2));
}

#[test]
fn a_trapped_request_waits_and_can_be_delivered_twice() {
    const FRAME: &[u8] = b"\0\0\0\x02hi";
    let sim = Sim::new(0);
    let (server, near, far) = connected(&sim);
    let trap = sim.trap(|request| request.frame.ends_with(b"hi"));
    sim.block_on(write_all(&*near, FRAME)).unwrap();
    drop(near);
    let caught = sim.block_on(trap.next());

    let listener = listen(&server).unwrap();
    sim.repeat(&caught.request);
    let again = server.core(0).adopt(sim.block_on(poll_fn(|cx| listener.poll_accept(cx))).unwrap()).unwrap();
    assert_eq!(sim.block_on(read_to_end(&*again)).unwrap(), FRAME);
    assert!(in_an_hour(&sim, poll_fn(|cx| far.poll_closed(cx))).is_none());
    drop(caught.held);
    assert_eq!(sim.block_on(read_to_end(&*far)).unwrap(), FRAME);
}

#[test]
fn a_stalled_disk_holds_back_only_its_own_jobs() {
    let sim = Sim::new(0);
    let process = start(&sim, "host");
    let core = process.core(0);
    process.stall_disk(1);
    let mut stalled = Box::pin(core.offload(Work::Disk(1), || 1));
    assert_eq!(sim.block_on(core.offload(Work::Disk(0), || 0)), 0);
    assert_eq!(sim.block_on(core.before(core.now() + HOUR, &mut stalled)), None);
    process.resume_disk(1);
    assert_eq!(sim.block_on(stalled), 1);
}

#[test]
#[should_panic(expected = "deadlock")]
fn waiting_for_nothing_is_reported() {
    Sim::new(0).block_on(pending::<()>());
}

#[test]
fn callers_share_a_look_up_that_hangs_and_other_names_are_answered() {
    let sim = Sim::new(1);
    let [_, _, client] = ["dead", "alive", "client"].map(|host| start(&sim, host).core(0));
    let outage = sim.spoil_name("dead", NameFault::Failing(Duration::from_secs(30)));
    sim.block_on(async {
        let soon = || client.now() + Duration::from_secs(1);
        for _ in 0..10 {
            assert!(client.before(soon(), client.resolve("dead")).await.is_none());
            assert!(client.before(soon(), client.resolve("alive")).await.unwrap().is_ok());
        }
        assert!(client.resolve("dead").await.is_err());
        assert_eq!(outage.look_ups(), 1);
        drop(outage);
        assert!(client.resolve("dead").await.is_ok());
    });
}

#[test]
fn an_answer_that_came_too_late_serves_the_next_caller_for_a_while() {
    let sim = Sim::new(1);
    let [_, client] = ["server", "client"].map(|host| start(&sim, host).core(0));
    let _outage = sim.spoil_name("server", NameFault::Slow(Duration::from_secs(5)));
    sim.block_on(async {
        for (pause_s, is_in_time) in [(0, false), (10, true), (100, false)] {
            client.sleep(Duration::from_secs(pause_s)).await;
            let answer = client.before(client.now() + Duration::from_secs(1), client.resolve("server")).await;
            assert_eq!(answer.is_some(), is_in_time);
        }
    });
}

#[test]
fn an_address_that_is_silent_or_refuses_does_not_hide_a_names_others() {
    let sim = Sim::new(1);
    let [_, _, server, client] = ["silent", "refusing", "server", "client"].map(|it| start(&sim, it).core(0));
    let _listener = server.listen(([0, 0, 0, 0], PORT).into(), Default::default()).unwrap();
    let _cut = sim.cut("client", "silent", NetworkCut::Silent);
    sim.block_on(async {
        let mut addresses = Vec::new();
        for name in ["silent", "refusing", "server"] {
            addresses.push((client.resolve(name).await.unwrap()[0].ip(), PORT).into());
        }
        let connecting = client.connect_to_any(&addresses);
        assert!(client.before(client.now() + Duration::from_secs(1), connecting).await.unwrap().is_ok());
    });
}
