//! Owns the socket, and stands between it and lapin.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use super::frame::{self, Frame};
use super::inbound::{Event, Sorter};
use super::link::Link;
use super::{AmqpError, Arrival, ConnectError};
use crate::broker::tls;
use crate::config::Endpoint;

pub const HEARTBEAT_SECONDS: u16 = 10;
/// The broker sends a heartbeat every half interval, so this is four missed in a row.
const DEAD_AFTER: Duration = Duration::from_secs(2 * HEARTBEAT_SECONDS as u64);
const READ_SIZE: usize = 256 << 10;
const LONGEST_NAP: Duration = Duration::from_millis(2);
const PROTOCOL_HEADER_LEN: usize = 8;

pub struct Transport {
    pub link: Arc<Link>,
    pub lapin_side: DuplexStream,
    pub local_address: Option<SocketAddr>,
}

/// The handshake's last step waits for `may_open`.
pub async fn open(
    endpoint: &Endpoint,
    may_open: CancellationToken,
) -> Result<Transport, ConnectError> {
    let address = endpoint.address();
    let unreachable = |cause: io::Error| match cause.kind() {
        io::ErrorKind::ConnectionRefused => ConnectError::Refused { address: address.clone() },
        _ => ConnectError::Unreachable { address: address.clone(), cause },
    };
    if let Some(socket) = endpoint.sockets.get(&address) {
        #[cfg(unix)]
        return secure(
            tokio::net::UnixStream::connect(socket).await.map_err(unreachable)?,
            None,
            endpoint,
            may_open,
        )
        .await;
        #[cfg(not(unix))]
        return Err(unreachable(io::Error::other(format!(
            "{} needs Unix sockets",
            socket.display()
        ))));
    }
    let socket = TcpStream::connect(&address).await.map_err(unreachable)?;
    _ = socket.set_nodelay(true);
    let local_address = socket.local_addr().ok();
    secure(socket, local_address, endpoint, may_open).await
}

async fn secure(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    local_address: Option<SocketAddr>,
    endpoint: &Endpoint,
    may_open: CancellationToken,
) -> Result<Transport, ConnectError> {
    if !endpoint.tls {
        return Ok(start(socket, local_address, may_open));
    }
    let secured = async {
        let config = tls::client_config(true, &endpoint.profile)?;
        let name = ServerName::try_from(endpoint.host.to_string().replace(['[', ']'], ""))
            .map_err(|error| error.to_string())?;
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket).await;
        handshake.map_err(|error| {
            tls::explain(&error).unwrap_or_else(|| format!("{error}; does that port speak TLS?"))
        })
    };
    let socket =
        secured.await.map_err(|cause| ConnectError::Tls { address: endpoint.address(), cause })?;
    Ok(start(socket, local_address, may_open))
}

fn start(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    local_address: Option<SocketAddr>,
    may_open: CancellationToken,
) -> Transport {
    let (outbound, queued) = mpsc::unbounded_channel();
    let link = Arc::new(Link::new(outbound));
    let (lapin_side, our_side) = tokio::io::duplex(64 << 10);
    let (from_broker, to_broker) = tokio::io::split(socket);
    let (from_lapin, to_lapin) = tokio::io::split(our_side);
    let shared = link.clone();
    tokio::spawn(async move {
        let result = tokio::select! {
            biased;
            result = send(queued, to_broker) => result,
            () = shared.ended.cancelled() => Ok(()),
            result = collect(from_lapin, &shared, may_open) => result,
            result = receive(from_broker, to_lapin, &shared) => result,
        };
        let cause = result.map_or_else(
            |error| tls::explain(&error).unwrap_or(error.to_string()),
            |()| "it was closed".into(),
        );
        shared.end(AmqpError::Lost(cause));
    });
    Transport { link, lapin_side, local_address }
}

async fn receive(
    mut socket: impl AsyncRead + Unpin,
    mut lapin: impl AsyncWrite + Unpin,
    link: &Link,
) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    let mut sorter = Sorter::default();
    let mut lapin_last_heard = Instant::now();
    loop {
        if buffer.capacity() - buffer.len() < READ_SIZE / 4 {
            buffer.reserve(READ_SIZE);
        }
        let len = timeout(DEAD_AFTER, socket.read_buf(&mut buffer)).await??;
        if len == 0 {
            return Ok(());
        }
        let (mut for_lapin, mut last_tag) = (Vec::new(), None);
        while let Some(frame) = Frame::split(&mut buffer).map_err(io::Error::other)? {
            let sorted = sorter.sort(&frame).map_err(io::Error::other)?;
            if frame.kind != frame::HEARTBEAT {
                link.note_frame();
            }
            if let Some(event) = sorted.event {
                last_tag = match &event {
                    Event::Arrived(Arrival::Delivery(delivery)) => Some(delivery.tag),
                    _ => None,
                };
                link.dispatch(frame.channel, event);
            }
            for_lapin.extend_from_slice(&sorted.for_lapin.unwrap_or_default());
        }
        // A broker that is busy delivering sends no heartbeats, and lapin sees no deliveries.
        if for_lapin.is_empty() && lapin_last_heard.elapsed() > Duration::from_secs(1) {
            frame::put(&mut for_lapin, frame::HEARTBEAT, 0, |_| {});
        }
        if !for_lapin.is_empty() {
            lapin.write_all(&for_lapin).await?;
            lapin_last_heard = Instant::now();
        }
        tokio::task::yield_now().await;
        last_tag.filter(|_| len < READ_SIZE / 2).into_iter().for_each(let_deliveries_gather);
    }
}

/// A broker writes a message or two at a time, and waking for each costs more than handling it. The
/// thread itself has to sleep, since data on the socket wakes it whether or not a task waits for that.
/// The sleep grows with the number `delivered` so far, so a short look hardly waits.
fn let_deliveries_gather(delivered: u64) {
    std::thread::sleep(Duration::from_micros(delivered / 2).min(LONGEST_NAP));
}

/// Queues lapin's output as whole frames, so that qx's own never land inside one.
async fn collect(
    mut lapin: impl AsyncRead + Unpin,
    link: &Link,
    may_open: CancellationToken,
) -> io::Result<()> {
    let mut protocol_header = vec![0; PROTOCOL_HEADER_LEN];
    lapin.read_exact(&mut protocol_header).await?;
    link.send(protocol_header);
    let mut buffer = BytesMut::new();
    while lapin.read_buf(&mut buffer).await? > 0 {
        while let Some(frame) = Frame::split(&mut buffer).map_err(io::Error::other)? {
            if frame.method() == Some(frame::CONNECTION_OPEN) {
                may_open.cancelled().await;
            }
            link.send(frame.encoded);
        }
    }
    Ok(())
}

async fn send(
    mut queued: mpsc::UnboundedReceiver<Bytes>,
    socket: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut socket = BufWriter::new(socket);
    while let Some(frames) = queued.recv().await {
        socket.write_all(&frames).await?;
        if queued.is_empty() {
            socket.flush().await?;
        }
    }
    Ok(())
}
