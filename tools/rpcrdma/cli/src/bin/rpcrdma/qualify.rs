// SPDX-License-Identifier: GPL-2.0

//! `rpcrdma qualify`: verified I/O on a mount of its own, and a report of it.
//!
//! Only child processes touch the mount. So one that hangs is a result, and the report is still
//! written.

mod files;
mod mount;
mod report;
pub mod step;

use crate::{
    common::{Outcome, Output, heard, seconds, status},
    nfs::split_export,
};
use mount::Mount;
use report::Report;
use rpcrdma::{NFS_PORT, address::resolve};
use serde_json::{Value, json};
use std::{
    error::Error,
    hint::black_box,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant, UNIX_EPOCH},
};
use step::{Child, Step};

#[derive(clap::Args)]
pub struct Args {
    /// The server, with an optional port, and a directory that root may write to, as in fstab
    #[arg(value_name = "SERVER:/EXPORT")]
    export: String,
    /// The NFS versions to try. The first is used that mounts and shares no connection
    #[arg(long, value_delimiter = ',', default_value = "4.2,3,4.1,4.0", value_parser = version)]
    vers: Vec<String>,
    /// Further mount options
    #[arg(short, long)]
    options: Option<String>,
    /// Seconds for the checks that run against the clock, all together
    #[arg(short, long, default_value = "100", value_parser = seconds)]
    time: Duration,
    /// Seconds after its own time at which a check counts as hung
    #[arg(short = 'W', long, default_value = "120", value_parser = seconds)]
    timeout: Duration,
    /// The report [default: rpcrdma-qualify-TIME.json]
    #[arg(short, long, value_name = "FILE")]
    report: Option<PathBuf>,
}

fn version(text: &str) -> Result<String, &'static str> {
    let known = ["3", "4.0", "4.1", "4.2"]
        .into_iter()
        .find(|it| *it == text.trim());
    known
        .map(str::to_owned)
        .ok_or("expected 3, 4.0, 4.1 or 4.2")
}

/// The figures of a check, or why it has failed.
type Checked<T = Value> = Result<T, Box<dyn Error>>;

/// The times that the connection is cut, and the memory that waits for a killed reader's data.
const CUTS: u32 = 10;
const CANARY_BYTES: usize = 32 << 20;

struct Run<'a> {
    args: &'a Args,
    mount: &'a Mount,
    scratch: &'a Path,
}

impl Run<'_> {
    fn start(&self, step: Step, time: Duration) -> Checked<Child> {
        Child::start(step, self.scratch, time, self.args.timeout)
    }

    fn step(&self, step: Step, time: Duration) -> Checked {
        self.start(step, time)?.finish()
    }

    /// LOCALIO and pNFS can take a mount's data past its transport.
    fn measure(&self, step: Step, time: Duration) -> Checked {
        let before = self.mount.sends()?;
        let figures = self.step(step, time)?;
        let (sent, transfers) = (
            self.mount.sends()?.saturating_sub(before),
            &figures["transfers"],
        );
        if Some(sent) < transfers.as_u64() {
            return Err(format!(
                "the data bypasses the connection: {sent} calls for {transfers} transfers"
            )
            .into());
        }
        Ok(figures)
    }

    fn reconnects(&self, time: Duration) -> Checked {
        let mut load = self.start(Step::Load, time)?;
        load.wait_until_busy()?;
        let before = self.mount.connects()?;
        for _ in 0..CUTS {
            self.mount.cut()?;
            sleep(time / CUTS);
        }
        let mut figures = load.finish()?;
        figures["reconnects"] = match self.mount.connects()?.saturating_sub(before) {
            0 => return Err("the connection could not be cut".into()),
            count => count.into(),
        };
        Ok(figures)
    }

    /// The pages of a killed reader get a new owner, whose bytes must stay.
    fn killed_readers(&self, time: Duration) -> Checked {
        let (start, mut kills) = (Instant::now(), 0);
        while kills == 0 || start.elapsed() < time {
            let mut reader = self.start(Step::Reader, time)?;
            reader.wait_until_busy()?;
            sleep(Duration::from_micros(fastrand::u64(..20_000)));
            reader.kill()?;
            kills += 1;
            let canary = black_box(vec![0xa5u8; CANARY_BYTES]);
            // Its calls follow those of the reader.
            self.step(Step::Load, Duration::ZERO)?;
            if black_box(&canary)
                .chunks(4096)
                .any(|page| page != [0xa5; 4096])
            {
                return Err("a killed reader's data arrived in another process's memory".into());
            }
        }
        Ok(json!({ "kills": kills }))
    }

    /// Stops at the first failure, since the next check would most likely meet the same.
    fn checks(&self, report: &mut Report) -> Checked<()> {
        let tenth = self.args.time / 10;
        report.check("scratch", || {
            self.step(Step::Prepare, Duration::ZERO)?;
            Ok(json!({ "directory": self.scratch.file_name().and_then(|it| it.to_str()) }))
        })?;
        for step in [Step::Buffered, Step::Direct, Step::Mmap, Step::Unaligned] {
            report.check(&step.name(), || self.step(step, Duration::ZERO))?;
        }
        for step in [
            Step::ReadLatency,
            Step::WriteLatency,
            Step::ReadBandwidth,
            Step::WriteBandwidth,
        ] {
            report.check(&step.name(), || self.measure(step, tenth))?;
        }
        report.check("connection", || self.mount.has_held())?;
        report.check("reconnects", || self.reconnects(tenth * 3))?;
        report.check("killed-readers", || self.killed_readers(tenth * 3))
    }
}

fn examine(args: &Args, report: &mut Report, mount: &Mount) -> Checked<()> {
    let name = format!("rpcrdma-qualify.{:08x}", fastrand::u32(..));
    let scratch = &Path::new(mount::POINT).join(name);
    let run = Run {
        args,
        mount,
        scratch,
    };
    let checked = run.checks(report);
    report
        .check("clean-up", || run.step(Step::Remove, Duration::ZERO))
        .and(checked)
}

pub fn run(args: &Args, output: Output) -> Outcome {
    let (host, Some(path)) = split_export(args.export.trim()) else {
        return Err(format!("{:?} names no export: give SERVER:/EXPORT", args.export).into());
    };
    if !rustix::process::geteuid().is_root() {
        return Err("qualify mounts the export, so it must run as root".into());
    }
    let servers = resolve(host, NFS_PORT)?;
    let server = *servers
        .iter()
        .find(|it| it.is_ipv4())
        .unwrap_or(&servers[0]);
    let default = format!("rpcrdma-qualify-{}.json", UNIX_EPOCH.elapsed()?.as_secs());
    let file = args.report.clone().unwrap_or(default.into());
    let mut report = Report::create(&file, &args.export, output)?;

    mount::isolate()?;
    // Unmounting may wait for the server, so the mount lasts until the report is whole.
    let mut mount = None;
    let mounted = report.check("mount", || {
        Ok(mount.insert(Mount::new(server, &path, args)?).describe())
    });
    let examined = mount
        .as_ref()
        .is_some_and(|mount| examine(args, &mut report, mount).is_ok());
    let passed = report.finish(mounted.is_ok() && examined)?;
    let verdict = if passed { "passed" } else { "FAILED" };
    heard(output.text(format!("{verdict}; the report is in {file:?}")))?;
    Ok(status(passed))
}
