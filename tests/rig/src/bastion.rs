//! A real `sshd` on loopback, and an `ssh` that knows it as `bastion`.

use std::fs::{Permissions, set_permissions, write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const NOBODY: u32 = 65_534;

pub struct Bastion {
    folder: tempfile::TempDir,
    sshd: Child,
}

/// The system's, or else Debian's, unpacked into `folder`.
fn program(name: &str, folder: &Path) -> PathBuf {
    let unpacked = folder.join("debian");
    let places = [Path::new("/"), &unpacked].into_iter().flat_map(|root| {
        ["usr/bin", "usr/sbin", "usr/local/bin", "usr/local/sbin"]
            .map(|place| root.join(place).join(name))
    });
    let find = || places.clone().find(|path| path.exists());
    find().unwrap_or_else(|| {
        _ = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/unpack-debian"))
            .arg(&unpacked)
            .arg("openssh-server")
            .status();
        find().unwrap_or_else(|| panic!("this test needs OpenSSH's {name}: install openssh-server"))
    })
}

impl Bastion {
    pub fn start() -> Self {
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap();
        let (at, port) =
            (folder.path(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let [sshd, ssh, keygen] = ["sshd", "ssh", "ssh-keygen"].map(|name| program(name, at));
        let libraries = format!(
            "{0}/debian/usr/lib/{1}-linux-gnu:{0}/debian/lib/{1}-linux-gnu",
            at.display(),
            std::env::consts::ARCH
        );
        for key in ["host", "client"] {
            assert!(
                Command::new(&keygen)
                    .args(["-q", "-N", "", "-t", "ed25519", "-f"])
                    .arg(at.join(key))
                    .env("LD_LIBRARY_PATH", &libraries)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let (mut server, is_root, here) =
            (Command::new(sshd), at.metadata().unwrap().uid() == 0, at.display());
        // As root, sshd would need the system's own account and folder for its unprivileged half.
        if is_root {
            ["host", "client.pub"]
                .iter()
                .for_each(|key| chown(at.join(key), Some(NOBODY), None).unwrap());
            server.uid(NOBODY).gid(NOBODY);
        }
        let user = if is_root { "User nobody" } else { "" };
        write(at.join("sshd_config"), format!("ListenAddress 127.0.0.1:{port}\nHostKey {here}/host\nAuthorizedKeysFile {here}/client.pub\nStrictModes no\nPidFile none\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n")).unwrap();
        let known = format!(
            "HostName 127.0.0.1\nPort {port}\n{user}\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nIdentitiesOnly yes\n"
        );
        write(at.join("config"), format!("Host bastion\nIdentityFile {here}/client\nHost stranger\nIdentityFile {here}/none\nHost *\n{known}")).unwrap();
        write(at.join("ssh"), format!("#!/bin/sh\necho $$ >{here}/pid\n(echo \"$@\"; env) >>{here}/seen\nLD_LIBRARY_PATH={libraries} exec {} -F {here}/config \"$@\"\n", ssh.display())).unwrap();
        set_permissions(at.join("ssh"), Permissions::from_mode(0o755)).unwrap();
        let sshd = server
            .args(["-D", "-e", "-f"])
            .arg(at.join("sshd_config"))
            .env("LD_LIBRARY_PATH", &libraries)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        crate::eventually("sshd listens", || TcpStream::connect(("127.0.0.1", port)).ok());
        Self { folder, sshd }
    }

    /// A `PATH` on which its `ssh` comes first.
    pub fn path(&self) -> String {
        format!("{}:{}", self.folder.path().display(), std::env::var("PATH").unwrap())
    }

    /// Of the last `ssh`.
    pub fn client_pid(&self) -> u32 {
        std::fs::read_to_string(self.folder.path().join("pid")).unwrap().trim().parse().unwrap()
    }

    /// The arguments and the environment of every `ssh` so far.
    pub fn seen(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("seen")).unwrap()
    }
}

impl Drop for Bastion {
    fn drop(&mut self) {
        _ = self.sshd.kill().and_then(|()| self.sshd.wait());
    }
}
