//! A Millrace process that a test owns: it can be stopped, killed and started again on the same data.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Mutex;

use tempfile::TempDir;

use super::system::{Port, Process, shell};
use super::*;

const PROPERTIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/broker.properties");

/// A node's directory, ports and settings, with no process.
pub struct Stopped {
    home: TempDir,
    /// The client, controller and HTTP ports.
    ports: [Port; 3],
    file: Option<PathBuf>,
    overrides: BTreeMap<String, String>,
    environment: Vec<(String, String)>,
    open_files: Option<usize>,
    earlier_logs: Mutex<String>,
}

impl Stopped {
    /// Several cores and tiny lanes, because that is where the bugs are.
    pub fn new() -> Self {
        let ports = [(); 3].map(|()| Port::reserve());
        let [client, controller, http] = ports.each_ref().map(|port| port.address);
        let node = Self {
            home: TempDir::with_prefix("millrace-").unwrap(),
            ports,
            file: Some(PROPERTIES.into()),
            overrides: BTreeMap::new(),
            environment: Vec::new(),
            open_files: None,
            earlier_logs: Mutex::default(),
        };
        let data = node.data();
        node.set("listeners", format!("PLAINTEXT://{client},CONTROLLER://{controller}"))
            .set("controller.quorum.voters", format!("{NODE_ID}@{controller}"))
            .set("log.dirs", data.display())
            .set("millrace.http.listener", http)
            .set("millrace.cores", 3)
            .set("millrace.lane.capacity", 2)
            .set("millrace.io.backend", backend())
    }

    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.overrides.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn unset(mut self, key: &str) -> Self {
        self.overrides.remove(key);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn limit_open_files(mut self, limit: usize) -> Self {
        self.open_files = Some(limit);
        self
    }

    /// Runs with this properties file, or with none, in place of tests/broker.properties.
    pub fn file(mut self, contents: Option<&str>) -> Self {
        self.file = contents.map(|contents| {
            let path = self.path("server.properties");
            fs::write(&path, contents).unwrap();
            path
        });
        self
    }

    /// A path in the node's temporary directory, which is also its working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// A partition's files with this extension, oldest first.
    pub fn partition_files(&self, topic: &Topic, partition: i32, extension: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.data().join(format!("{}-{partition}", topic.name))).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        sorted(paths.filter(|path| path.extension().is_some_and(|found| found == extension)))
    }

    /// Empties a log of one segment, as a loss of power may. The journal goes too, since its replay would restore
    /// whatever the node had synced, as it does when it loses its last follower.
    pub fn lose_records(&self, topic: &Topic) {
        fs::write(only(self.partition_files(topic, 0, "log")), "").unwrap();
        let journal = self.data().join("millrace.journal");
        if journal.exists() {
            fs::remove_dir_all(journal).unwrap();
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.ports[0].address
    }

    pub fn controller_address(&self) -> SocketAddr {
        self.ports[1].address
    }

    pub fn http_address(&self) -> SocketAddr {
        self.ports[2].address
    }

    /// All that the latest run has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    /// Starts the node, and waits until it serves.
    #[track_caller]
    pub fn start(self) -> Millrace {
        let mut running = self.launch();
        running.await_serving();
        running
    }

    /// Starts the node, which may need others before it can serve.
    pub fn launch(self) -> Millrace {
        Millrace { process: self.spawn(), node: self }
    }

    /// Runs another of Millrace's subcommands on this node's settings. Returns what it printed.
    pub fn run(&self, subcommand: &[&str]) -> Result<String, String> {
        let status = self.spawn_as(subcommand).await_exit();
        if status.success() { Ok(self.log()) } else { Err(self.log()) }
    }

    /// Checks that the node refuses to start, without a panic, and returns what it printed.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let status = self.spawn().await_exit();
        let log = self.log();
        assert!(status.code().is_some_and(|code| code != 0) && !log.contains("panicked"), "{status}");
        log
    }

    fn spawn(&self) -> Process {
        self.spawn_as(&["server"])
    }

    fn spawn_as(&self, subcommand: &[&str]) -> Process {
        self.earlier_logs.lock().unwrap().push_str(&self.log());
        let log = File::create(self.path("log")).unwrap();
        let limit = self.open_files.map(|limit| format!("ulimit -n {limit} && ")).unwrap_or_default();
        let mut command = shell(&format!(r#"{limit}exec "$0" "$@""#));
        command
            .arg(env!("CARGO_BIN_EXE_millrace"))
            .args(subcommand)
            .args(&self.file)
            .current_dir(self.home.path());
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        // The developer's own `KAFKA_*` variables would be read as settings.
        command.env_clear().envs(self.environment.iter().cloned());
        Process::spawn(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log))
    }
}

/// `MILLRACE_TEST_BACKEND`, or else epoll for one test in four, and always the same ones.
fn backend() -> String {
    let is_fourth =
        std::thread::current().name().is_some_and(|test| crc32c::crc32c(test.as_bytes()).is_multiple_of(4));
    std::env::var("MILLRACE_TEST_BACKEND").unwrap_or(if is_fourth { "epoll" } else { "io_uring" }.into())
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let earlier = self.earlier_logs.lock().unwrap();
            println!("The log of Millrace at {}:\n{earlier}{}", self.address(), self.log());
        }
    }
}

pub struct Millrace {
    // Declared first, so that the process ends before its directory goes.
    process: Process,
    pub node: Stopped,
}

impl Millrace {
    #[track_caller]
    pub fn start() -> Self {
        Stopped::new().start()
    }

    pub fn address(&self) -> SocketAddr {
        self.node.address()
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address())
    }

    #[track_caller]
    pub fn await_serving(&mut self) {
        eventually("Millrace serves", || {
            assert_eq!(self.process.exit_status(), None, "Millrace should start");
            let response = Client::try_connect(self.address())
                .and_then(|mut client| client.try_call(&metadata_request(&[], false)));
            response.is_ok_and(|response| !response.brokers.is_empty())
        });
    }

    /// SIGSTOP, which has reached every thread when this returns.
    pub fn pause(&self) {
        self.process.signal("STOP");
        eventually("every thread stops", || self.process.is_stopped());
    }

    pub fn resume(&self) {
        self.process.signal("CONT");
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(mut self) -> Stopped {
        assert_eq!(self.process.exit_status(), None, "Millrace should still be running");
        self.node
    }

    /// SIGTERM, which must end in success.
    #[track_caller]
    pub fn terminate(mut self) -> Stopped {
        self.process.signal("TERM");
        assert_eq!(self.process.await_exit().code(), Some(0));
        self.node
    }

    /// Checks that the process gives up by itself, and returns what it printed.
    #[track_caller]
    pub fn failure(mut self) -> String {
        assert_eq!(self.process.await_exit().code(), Some(1));
        self.node.log()
    }

    /// The whole response, head included, to a GET on the HTTP listener.
    pub fn http_get(&self, path: &str) -> String {
        let mut socket = Client::connect(self.node.http_address()).socket;
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    /// The value of each series of a metric.
    pub fn metric(&self, name: &str) -> Vec<f64> {
        let page = self.http_get("/metrics");
        let series = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    pub fn sockets(&self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    pub fn peak_resident_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    }
}
