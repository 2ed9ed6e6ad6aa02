//! Reaches a broker through the system's `ssh`, which brings the user's config, keys and jump hosts.
//!
//! The local ends are Unix sockets in a private folder: nobody else on a shared host can use them,
//! and TLS still checks the broker's own name.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

/// Becomes ssh, after leaving a watcher that ends it when qx's end of the pipe closes, as it does even
/// at `kill -9`. Signals from the terminal pass it by, since messages still have to go back.
const LAUNCHER: &str = r#"trap '' INT HUP QUIT TSTP
folder=$1; shift; exec 3<&0
(read -r _ <&3; kill $$; rm -rf "$folder") >/dev/null 2>&1 &
exec ssh "$@" </dev/null 3<&-"#;

pub struct Tunnel {
    ssh: Child,
    /// For each `host:port` beyond the bastion.
    pub sockets: HashMap<String, PathBuf>,
    /// The last line of its stderr. The sender goes when ssh does.
    said: watch::Receiver<String>,
    _folder: tempfile::TempDir,
}

impl Tunnel {
    /// Blocks until it is up. ssh asks for a passphrase or a second factor only if it `may_prompt`.
    pub fn open(
        bastion: &str,
        addresses: &[String],
        may_prompt: bool,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<Self, String> {
        let folder = tempfile::Builder::new()
            .prefix("qx-ssh-")
            .tempdir()
            .map_err(|error| error.to_string())?;
        let sockets: HashMap<_, _> = addresses
            .iter()
            .enumerate()
            .map(|(index, address)| (address.clone(), folder.path().join(index.to_string())))
            .collect();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCHER, "sh"]).arg(folder.path()).args(["-N", "-S", "none"]);
        let options = [
            "ExitOnForwardFailure=yes",
            "ConnectTimeout=10",
            "ServerAliveInterval=10",
            "StreamLocalBindMask=0177",
        ];
        options
            .into_iter()
            .chain((!may_prompt).then_some("BatchMode=yes"))
            .for_each(|option| _ = command.args(["-o", option]));
        sockets.iter().for_each(|(address, socket)| {
            _ = command.arg("-L").arg(format!("{}:{address}", socket.display()))
        });
        let has_port = bastion.rsplit_once(':').is_some_and(|(host, port)| {
            port.parse::<u16>().is_ok() && (!host.contains(':') || host.ends_with(']'))
        });
        command.args(["--", &if has_port { format!("ssh://{bastion}") } else { bastion.into() }]);
        crate::config::SECRET_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        let mut ssh = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| error.to_string())?;
        let ((listener, said), errors) = (watch::channel(String::new()), ssh.stderr.take());
        std::thread::spawn(move || {
            for line in errors
                .into_iter()
                .flat_map(|errors| BufReader::new(errors).split(b'\n'))
                .map_while(Result::ok)
            {
                listener.send_replace(String::from_utf8_lossy(line.trim_ascii()).into());
            }
        });
        let (tunnel, deadline) = (
            Self { ssh, sockets, said, _folder: folder },
            Instant::now() + Duration::from_secs(if may_prompt { 180 } else { 20 }),
        );
        while !tunnel.sockets.values().all(|socket| socket.exists()) {
            if !tunnel.is_open() {
                return Err(tunnel.said.borrow().clone());
            } else if is_cancelled() || Instant::now() > deadline {
                return Err("it did not log in in time".into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(tunnel)
    }

    pub fn is_open(&self) -> bool {
        self.said.has_changed().is_ok()
    }

    /// Why the bastion couldn't reach a host, if ssh says so. It may close the socket a moment before.
    pub fn refusal(&self) -> impl Future<Output = Option<String>> + use<> {
        let mut said = self.said.clone();
        async move {
            let refused = said.wait_for(|line| line.contains("open failed"));
            Some(timeout(Duration::from_millis(500), refused).await.ok()?.ok()?.clone())
        }
    }
}

impl Drop for Tunnel {
    /// Waiting closes the pipe first.
    fn drop(&mut self) {
        _ = self.ssh.wait();
    }
}
