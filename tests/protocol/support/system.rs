//! What tests borrow from the machine: child processes and ports.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, ExitStatus, Stdio};

use socket2::{Domain, Socket, Type};

use super::*;

/// A child that cannot outlive the tests, even if they are killed: a watchdog shell holds a pipe from
/// this process, and kills the child when the pipe closes.
pub struct Process {
    child: Child,
    watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap();
        let script = format!("trap '' INT TERM HUP; read -r _; kill -KILL {}", child.id());
        let mut watchdog = shell(&script);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { child, watchdog: watchdog.spawn().unwrap() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        assert!(shell(&format!("kill -{name} {}", self.id())).status().unwrap().success());
    }

    pub fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let mut statuses = threads.flat_map(|thread| fs::read_to_string(thread.path().join("status")));
        statuses.all(|status| status.contains("State:\tT"))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("Millrace exits", || self.exit_status().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for process in [&mut self.watchdog, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

pub fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    command
}

/// A bound socket that never listens. Millrace can listen on its port, but the kernel gives the port to
/// nobody else, not even while Millrace is down.
pub struct Port {
    pub address: SocketAddr,
    _reservation: Socket,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self { address: socket.local_addr().unwrap().as_socket().unwrap(), _reservation: socket }
    }
}
