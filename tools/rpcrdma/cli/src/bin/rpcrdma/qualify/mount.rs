// SPDX-License-Identifier: GPL-2.0

//! A mount that no other process sees, on a connection that no other mount has.

use super::{
    Args, Checked,
    step::{Child, Step},
};
use crate::machine::Machine;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};
use serde_json::json;
use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

/// It is covered only in this process's namespace, so nothing is left to remove.
pub const POINT: &str = "/tmp";

/// A directory for each NFS superblock of the network namespace, named by its device number.
const SUPERBLOCKS: &str = "sys/fs/nfs";

/// From here on, mounts end with this process. Those of the machine still come and go.
pub fn isolate() -> Checked<()> {
    rpcrdma::verbs::unshare_mounts()?;
    let flags = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount_change("/", flags).map_err(|error| format!("keep mounts to this process: {error}").into())
}

/// The sunrpc transport switch of a superblock.
fn switch_of(machine: &Machine, superblock: &str) -> Option<PathBuf> {
    let link = format!("{SUPERBLOCKS}/{superblock}/nfs_client/switch");
    fs::canonicalize(machine.0.join(link)).ok()
}

/// The switch of `superblock`, unless another has it too.
fn own_switch(machine: &Machine, superblock: &str) -> Checked<PathBuf> {
    let own = switch_of(machine, superblock).ok_or("sysfs does not show its connection")?;
    let mut others = machine
        .list(SUPERBLOCKS)
        .into_iter()
        .filter(|it| it != superblock);
    match others.any(|it| switch_of(machine, &it).as_ref() == Some(&own)) {
        true => Err("another mount shares its connection".into()),
        false => Ok(own),
    }
}

pub struct Mount {
    superblock: String,
    options: String,
    /// Why each earlier version was not used.
    passed_over: Vec<String>,
}

/// Where a transport's line in mountstats has its connects, and the calls that it has sent.
const CONNECTS: usize = 2;
const SENDS: usize = 5;

impl Mount {
    /// Mounts with the first version that gets a connection of its own. The kernel gives all mounts of
    /// one server and version the same.
    pub fn new(server: SocketAddr, path: &str, args: &Args) -> Checked<Self> {
        let mut failures = Vec::new();
        for version in &args.vers {
            match Self::with_version(server, path, version, args) {
                Ok(mut mount) => {
                    mount.passed_over = failures;
                    return Ok(mount);
                }
                Err(error) => failures.push(format!("NFSv{version}: {error}")),
            }
        }
        Err(failures.join("; ").into())
    }

    fn with_version(server: SocketAddr, path: &str, version: &str, args: &Args) -> Checked<Self> {
        let machine = Machine::local();
        // `nfs4_add_trunk` would give such a mount our address for good.
        let trunks = |line: &str| {
            line.contains(&format!("vers={version},")) && line.contains(",max_connect=")
        };
        if machine.read("proc/self/mounts")?.lines().any(trunks) {
            return Err("another mount has max_connect, and might take its connection".into());
        }
        let (socket, family) = (server.to_string(), if server.is_ipv6() { "6" } else { "" });
        let (host, port) = socket.rsplit_once(':').ok_or("an address without a port")?;
        let own = format!(
            "vers={version},proto=rdma{family},port={port},hard,nosharecache,nolock,retry=0"
        );
        let options = Vec::from_iter(args.options.as_deref().into_iter().chain([&*own])).join(",");
        let mut command = Command::new("mount.nfs");
        command.args([&format!("{host}:{path}"), POINT, "-n", "-o", &options]);
        Child::spawn(&mut command, args.timeout)?.output()?;

        let mounts = machine.read("proc/self/mountinfo")?;
        let fields = |line| Vec::from_iter(str::split(line, ' '));
        let ours = mounts
            .lines()
            .map(fields)
            .rfind(|it| it.get(4) == Some(&POINT));
        let Some([_, _, superblock, .., options]) = ours.as_deref() else {
            return Err("mountinfo does not show it".into());
        };
        let mount = Self {
            superblock: superblock.to_string(),
            options: options.to_string(),
            passed_over: Vec::new(),
        };
        own_switch(&machine, superblock).and_then(|_| mount.connects())?;
        Ok(mount)
    }

    pub fn describe(&self) -> serde_json::Value {
        json!({ "options": self.options, "passed_over": self.passed_over })
    }

    /// A count of each of its transports, which must all be RDMA's.
    fn counts(&self, place: usize) -> Checked<Vec<u64>> {
        let stats = Machine::local().read("proc/self/mountstats")?;
        let mut sections = stats.rsplit("\ndevice ");
        let ours = sections.find(|it| it.contains(&format!(" mounted on {POINT} with fstype nfs")));
        let lines = ours.into_iter().flat_map(str::lines);
        let count = |line: &str| {
            line.strip_prefix("rdma ")?
                .split(' ')
                .nth(place)?
                .parse()
                .ok()
        };
        let counts: Option<Vec<_>> = lines
            .filter_map(|it| it.strip_prefix("\txprt:\t"))
            .map(count)
            .collect();
        Ok(counts
            .filter(|it| !it.is_empty())
            .ok_or("RDMA does not carry it")?)
    }

    pub fn connects(&self) -> Checked<u64> {
        Ok(self.counts(CONNECTS)?.iter().sum())
    }

    pub fn sends(&self) -> Checked<u64> {
        Ok(self.counts(SENDS)?.iter().sum())
    }

    /// A hard mount hides a connection that fails, and nothing has cut one so far.
    pub fn has_held(&self) -> Checked {
        let counts = self.counts(CONNECTS)?;
        match counts
            .iter()
            .map(|count| count.saturating_sub(1))
            .sum::<u64>()
        {
            0 => Ok(json!({ "transports": counts.len() })),
            lost => Err(format!("it was lost {lost} times").into()),
        }
    }

    /// Ends each of its connections.
    pub fn cut(&self) -> Checked<()> {
        for entry in fs::read_dir(own_switch(&Machine::local(), &self.superblock)?)? {
            let address = entry?.path().join("dstaddr");
            if address.exists() {
                cut(&address)?;
            }
        }
        Ok(())
    }
}

/// The write waits for the transport's lock, and with the C module may miss its release. Such a cut
/// is given up, and the count of connects tells how many were made.
fn cut(address: &Path) -> Checked<()> {
    Child::start(Step::Cut, address, Duration::ZERO, Duration::from_secs(1))?.finish_or_kill()
}

impl Drop for Mount {
    fn drop(&mut self) {
        // The end of the namespace does the same, should this fail.
        let _ = unmount(POINT, UnmountFlags::DETACH);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::fake;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_connection_is_ours_only_if_no_other_superblock_has_it() {
        let (machine, root) = fake(&[
            ("switch-0/x", ""),
            ("switch-1/x", ""),
            ("sys/fs/nfs/net/x", ""),
        ]);
        for (superblock, switch) in [("0:50", 0), ("0:51", 1), ("0:52", 1)] {
            let client = root
                .path()
                .join(format!("{SUPERBLOCKS}/{superblock}/nfs_client"));
            fs::create_dir_all(&client).unwrap();
            symlink(
                root.path().join(format!("switch-{switch}")),
                client.join("switch"),
            )
            .unwrap();
        }
        let found = |superblock| own_switch(&machine, superblock).map_err(|it| it.to_string());
        assert!(found("0:50").unwrap().ends_with("switch-0"));
        assert_eq!(
            found("0:51").unwrap_err(),
            "another mount shares its connection"
        );
        assert_eq!(
            found("0:53").unwrap_err(),
            "sysfs does not show its connection"
        );
    }
}
