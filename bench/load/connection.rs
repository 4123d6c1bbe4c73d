//! Requests and responses on a blocking socket.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use crate::Result;
use crate::wire::Wire;

/// How long a broker may take over anything before the command fails.
pub const PATIENCE: Duration = Duration::from_secs(240);
pub const PATIENCE_MS: i32 = PATIENCE.as_millis() as i32;

/// A request, and the version in which it is sent: the last that names topics rather than their ids.
pub trait Api: Request {
    const VERSION: i16;
}

macro_rules! versions {
    ($($request:ty = $version:literal,)*) => {
        $(impl Api for $request { const VERSION: i16 = $version; })*
    };
}

versions! {
    ProduceRequest = 12,
    FetchRequest = 12,
    ListOffsetsRequest = 7,
    MetadataRequest = 12,
    FindCoordinatorRequest = 3,
    HeartbeatRequest = 4,
    ConsumerGroupHeartbeatRequest = 1,
    OffsetCommitRequest = 9,
    OffsetFetchRequest = 7,
    ElectLeadersRequest = 2,
    DescribeQuorumRequest = 1,
    CreateTopicsRequest = 7,
    DeleteTopicsRequest = 5,
    CreateAclsRequest = 3,
    IncrementalAlterConfigsRequest = 1,
    InitProducerIdRequest = 5,
    EndTxnRequest = 5,
}

pub fn check(error_code: i16, topic: &str) -> Result<()> {
    match ResponseError::try_from_code(error_code) {
        None => Ok(()),
        Some(error) => Err(format!("{topic}: the broker answered {error}").into()),
    }
}

pub struct Connection {
    socket: BufReader<Wire>,
    outgoing: Vec<u8>,
    incoming: BytesMut,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        Ok(Self::on(Wire::Plain(connect(address)?)))
    }

    pub fn open_tls(address: SocketAddr, trusted: &Path) -> Result<Self> {
        Ok(Self::on(Wire::encrypted(connect(address)?, trusted)?))
    }

    pub fn giving_up_after(&mut self, patience: Duration) -> Result<&mut Self> {
        self.socket.get_ref().socket().set_read_timeout(Some(patience))?;
        Ok(self)
    }

    /// A second handle on a plain socket, so that one thread can send while another receives.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self::on(Wire::Plain(self.socket.get_ref().socket().try_clone()?)))
    }

    fn on(socket: Wire) -> Self {
        Self { socket: BufReader::new(socket), outgoing: Vec::new(), incoming: BytesMut::new() }
    }

    pub fn call<R: Api>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request)?;
        self.receive::<R>()
    }

    pub fn send<R: Api>(&mut self, request: &R) -> Result<()> {
        let header =
            RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(R::VERSION);
        self.outgoing.clear();
        self.outgoing.extend([0; 4]);
        header.encode(&mut self.outgoing, R::header_version(R::VERSION))?;
        request.encode(&mut self.outgoing, R::VERSION)?;
        let size = u32::try_from(self.outgoing.len() - 4)?;
        self.outgoing[..4].copy_from_slice(&size.to_be_bytes());
        Ok(self.socket.get_mut().write_all(&self.outgoing)?)
    }

    pub fn receive<R: Api>(&mut self) -> Result<R::Response> {
        let mut size = [0; 4];
        self.socket.read_exact(&mut size).map_err(|error| format!("no response: {error}"))?;
        self.incoming.resize(u32::from_be_bytes(size) as usize, 0);
        self.socket.read_exact(&mut self.incoming)?;
        let mut frame = self.incoming.split().freeze();
        ResponseHeader::decode(&mut frame, R::Response::header_version(R::VERSION))?;
        Ok(R::Response::decode(&mut frame, R::VERSION)?)
    }
}

fn connect(address: SocketAddr) -> Result<TcpStream> {
    let socket = TcpStream::connect(address).map_err(|error| format!("{address}: {error}"))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}
