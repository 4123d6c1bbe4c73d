//! One blocking connection. The files beside this one add a method for each common request.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::wait::DEADLINE;
use super::*;

pub const CLIENT_ID: &str = "protocol-tests";

pub struct Client {
    pub socket: TcpStream,
    id: String,
    next_correlation_id: i32,
    pinned_versions: HashMap<i16, i16>,
}

/// A request that has been sent and not yet answered.
#[must_use]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).unwrap_or_else(|error| panic!("cannot connect to {address}: {error}"))
    }

    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    pub fn over(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(DEADLINE))?;
        socket.set_write_timeout(Some(DEADLINE))?;
        Ok(Self { socket, id: CLIENT_ID.into(), next_correlation_id: 1, pinned_versions: HashMap::new() })
    }

    /// With this client id in place of [`CLIENT_ID`].
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    /// A second connection to the same broker.
    pub fn another(&self) -> Self {
        Self::connect(self.socket.peer_addr().unwrap())
    }

    /// From now on, sends `R` at this version instead of the newest.
    pub fn pin<R: Api>(&mut self, version: i16) -> &mut Self {
        self.pinned_versions.insert(R::KEY, version);
        self
    }

    pub fn version<R: Api>(&self) -> i16 {
        self.pinned_versions.get(&R::KEY).copied().unwrap_or(R::NEWEST)
    }

    #[track_caller]
    pub fn call<R: Api>(&mut self, request: &R) -> R::Response {
        self.call_at(self.version::<R>(), request)
    }

    #[track_caller]
    pub fn call_at<R: Api>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send_at(version, request);
        self.receive(pending)
    }

    /// For a broker that may be gone at any moment.
    pub fn try_call<R: Api>(&mut self, request: &R) -> io::Result<R::Response> {
        let (frame, pending) = self.frame(self.version::<R>(), request);
        self.socket.write_all(&frame)?;
        Ok(pending.decode(self.read_frame()?))
    }

    #[track_caller]
    pub fn send<R: Api>(&mut self, request: &R) -> Pending<R> {
        self.send_at(self.version::<R>(), request)
    }

    #[track_caller]
    pub fn send_at<R: Api>(&mut self, version: i16, request: &R) -> Pending<R> {
        let (frame, pending) = self.frame(version, request);
        self.write(&frame);
        pending
    }

    /// Reads the next response, which must be the one to `pending`.
    #[track_caller]
    pub fn receive<R: Api>(&mut self, pending: Pending<R>) -> R::Response {
        match self.read_frame() {
            Ok(frame) => pending.decode(frame),
            Err(error) => panic!("no response to {:?} v{}: {error}", R::key(), pending.version),
        }
    }

    /// The bytes of a request, size included, without sending them.
    pub fn frame<R: Api>(&mut self, version: i16, request: &R) -> (Vec<u8>, Pending<R>) {
        let mut body = Vec::new();
        request.write(&mut body, version);
        self.frame_body(version, &body)
    }

    /// As [`Self::frame`], for a body that the test has encoded itself.
    pub fn frame_body<R: Api>(&mut self, version: i16, body: &[u8]) -> (Vec<u8>, Pending<R>) {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id += 1;
        let header = new!(RequestHeader {
            request_api_key: R::KEY,
            request_api_version: version,
            correlation_id,
            client_id: Some(text(&self.id)),
        });
        let header_version = R::header_version(version);
        let mut frame = Vec::new();
        frame.put_i32((header.compute_size(header_version).unwrap() + body.len()) as i32);
        header.encode(&mut frame, header_version).unwrap();
        frame.extend_from_slice(body);
        (frame, Pending { correlation_id, version, request: PhantomData })
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).expect("the broker should take the request");
    }

    pub fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.socket.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.socket.read_exact(&mut frame)?;
        Ok(frame.into())
    }

    /// Waits for the first byte of a response, and leaves it unread.
    #[track_caller]
    pub fn await_first_byte(&mut self) {
        assert_eq!(self.socket.peek(&mut [0]).expect("a response should begin"), 1);
    }

    /// Checks that a request is being held. A slow machine can hide a fault here, but not invent one.
    #[track_caller]
    pub fn assert_no_response_yet(&mut self) {
        self.socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        let peeked = self.socket.peek(&mut [0]).map_err(|error| error.kind());
        assert_eq!(peeked, Err(ErrorKind::WouldBlock), "the broker should still hold the request");
        self.socket.set_read_timeout(Some(DEADLINE)).unwrap();
    }

    /// Checks that the broker hangs up without sending anything more.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        let read = self.socket.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)), "expected a hang-up, got {read:?}");
    }
}

impl<R: Api> Pending<R> {
    #[track_caller]
    fn decode(self, mut frame: Bytes) -> R::Response {
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(self.version)).unwrap();
        assert_eq!(header.correlation_id, self.correlation_id, "responses should come in request order");
        let response = R::read(&mut frame, self.version);
        assert!(frame.is_empty(), "{:?} v{} response has spare bytes: {frame:?}", R::key(), self.version);
        response
    }
}
