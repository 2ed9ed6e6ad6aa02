//! A loopback AMQP proxy that alters or drops frames, to make a real broker misbehave.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::spawn;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToBroker,
    ToClient,
}

/// `rewrite` gets each whole frame, and drops it by clearing it. Returns the proxy's port.
pub fn start_rewriting_proxy(
    broker_port: u16,
    rewrite: impl Fn(Direction, &mut Vec<u8>) + Send + Sync + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, rewrite) = (listener.local_addr().unwrap().port(), Arc::new(rewrite));
    spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", broker_port)).unwrap();
            for (from, to, direction) in
                [(&client, &server, Direction::ToBroker), (&server, &client, Direction::ToClient)]
            {
                to.set_nodelay(true).unwrap();
                let (from, to, rewrite) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), rewrite.clone());
                spawn(move || {
                    _ = forward_frames(&from, &to, direction, &*rewrite);
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    port
}

/// Replaces the first `old` in `frame` by `new`, which has the same length.
pub fn replace_bytes(frame: &mut [u8], old: &[u8], new: &[u8]) {
    if let Some(index) = frame.windows(old.len()).position(|window| window == old) {
        frame[index..index + old.len()].copy_from_slice(new);
    }
}

/// The class and method ids of a method frame.
pub fn get_method(frame: &[u8]) -> Option<(u8, u8)> {
    (frame.first() == Some(&1)).then(|| (frame[8], frame[10]))
}

fn forward_frames(
    mut from: &TcpStream,
    mut to: &TcpStream,
    direction: Direction,
    rewrite: &impl Fn(Direction, &mut Vec<u8>),
) -> io::Result<()> {
    if direction == Direction::ToBroker {
        io::copy(&mut from.take(8), &mut to)?;
    }
    loop {
        let mut frame = vec![0; 7];
        from.read_exact(&mut frame)?;
        frame.resize(u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize + 8, 0);
        from.read_exact(&mut frame[7..])?;
        rewrite(direction, &mut frame);
        to.write_all(&frame)?;
    }
}
