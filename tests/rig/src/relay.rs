//! A loopback link that can be slow, narrow, frozen or cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Bytes a second from the server; 0 is no limit.
    bandwidth: AtomicU64,
    frozen: AtomicBool,
    carried: AtomicU64,
    is_closed: AtomicBool,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Relay {
    pub fn to(target: u16, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::downgrade(&relay.state);
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(state) = state.upgrade().filter(|state| !state.is_closed.load(Relaxed))
                else {
                    return;
                };
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to, is_narrow) in [(&client, &server, false), (&server, &client, true)] {
                    from.set_nodelay(true).unwrap();
                    state.sockets.lock().unwrap().push(from.try_clone().unwrap());
                    carry(
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        round_trip / 2,
                        is_narrow,
                        state.clone(),
                    );
                }
            }
        });
        relay
    }

    pub fn limit_bandwidth(&self, bytes_per_second: u64) {
        self.state.bandwidth.store(bytes_per_second, Relaxed);
    }

    /// Nothing gets through any more, and neither side is told.
    pub fn freeze(&self) {
        self.state.frozen.store(true, Relaxed);
    }

    pub fn thaw(&self) {
        self.state.frozen.store(false, Relaxed);
    }

    /// Bytes so far, in both directions.
    pub fn carried(&self) -> u64 {
        self.state.carried.load(Relaxed)
    }

    /// Ends the connections there are; new ones work.
    pub fn cut(&self) {
        self.state
            .sockets
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        self.state.frozen.store(false, Relaxed);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        // Wakes the listener, which then finds that the relay has gone.
        self.state.is_closed.store(true, Relaxed);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    delay: Duration,
    is_narrow: bool,
    state: Arc<State>,
) {
    let (sender, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(4096);
    let reading = state.clone();
    spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            reading.carried.fetch_add(len as u64, Relaxed);
            let bandwidth = reading.bandwidth.load(Relaxed);
            if is_narrow && bandwidth > 0 {
                sleep(Duration::from_secs_f64(len as f64 / bandwidth as f64));
            }
            if sender.send((Instant::now() + delay, buffer[..len].into())).is_err() {
                return;
            }
        }
    });
    spawn(move || {
        for (due, bytes) in in_flight {
            sleep(due.saturating_duration_since(Instant::now()));
            while state.frozen.load(Relaxed) {
                sleep(Duration::from_millis(10));
            }
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}
