// SPDX-License-Identifier: GPL-2.0

//! A step of `qualify` in a process of its own, and the parent's hold on it.
//!
//! A step prints its figures as one line of JSON, or its failure on standard error. One that is to
//! be disturbed first prints an empty line, once its I/O flows.

use super::{Checked, files, files::Mode};
use crate::common::{Outcome, seconds};
use clap::ValueEnum;
use serde_json::json;
use std::{
    fs, io,
    os::{fd::AsFd, unix::process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{self, Command, ExitCode, ExitStatus, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Step {
    Prepare,
    Buffered,
    Direct,
    Mmap,
    Unaligned,
    WriteLatency,
    ReadLatency,
    WriteBandwidth,
    ReadBandwidth,
    Load,
    Reader,
    Cut,
    Remove,
}

impl Step {
    pub fn name(self) -> String {
        self.to_possible_value()
            .map(|it| it.get_name().to_owned())
            .unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Args {
    step: Step,
    /// The scratch directory; for a cut, a transport's dstaddr
    path: PathBuf,
    #[arg(value_parser = seconds)]
    time: Duration,
}

pub fn run(
    &Args {
        step,
        ref path,
        time,
    }: &Args,
) -> Outcome {
    let busy = || println!();
    let figures = match step {
        Step::Prepare => files::prepare(path).map(|()| json!({})),
        Step::Buffered => files::edge_sizes(path, Mode::Buffered, Mode::Direct),
        Step::Direct => files::edge_sizes(path, Mode::Direct, Mode::Mmap),
        Step::Mmap => files::edge_sizes(path, Mode::Mmap, Mode::Buffered),
        Step::Unaligned => files::unaligned(path),
        Step::WriteLatency => files::latency(path, true, time),
        Step::ReadLatency => files::latency(path, false, time),
        Step::WriteBandwidth => files::bandwidth(path, true, time),
        Step::ReadBandwidth => files::bandwidth(path, false, time),
        Step::Load => Ok(files::load(path, time, busy)),
        Step::Reader => Ok(files::read_and_list(path, time, busy)),
        // sunrpc disconnects a transport whose address is written, even if that is no change.
        Step::Cut => fs::write(path, fs::read(path)?).map(|()| json!({})),
        Step::Remove => files::remove(path).map(|()| json!({})),
    };
    println!("{}", figures?);
    Ok(ExitCode::SUCCESS)
}

/// Dropping it kills the step.
pub struct Child {
    process: process::Child,
    started: Instant,
    limit: Duration,
}

impl Child {
    /// Starts a step that runs for `time`, and counts as hung after `grace` more.
    pub fn start(step: Step, path: &Path, time: Duration, grace: Duration) -> Checked<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .args(["qualify-step", &step.name()])
            .arg(path)
            .arg(time.as_secs_f64().to_string());
        Self::spawn(&mut command, time.saturating_add(grace))
    }

    pub fn spawn(command: &mut Command, limit: Duration) -> Checked<Self> {
        let program = command.get_program().to_owned();
        Ok(Self {
            process: command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .map_err(|error| format!("run {program:?}: {error}"))?,
            started: Instant::now(),
            limit,
        })
    }

    fn hung(&self) -> String {
        format!("it hangs: no end after {:.0?}", self.limit)
    }

    /// Its status, unless it is still running at its limit.
    fn wait(&mut self) -> io::Result<Option<ExitStatus>> {
        loop {
            match self.process.try_wait()? {
                None if self.started.elapsed() < self.limit => sleep(Duration::from_millis(10)),
                status => return Ok(status),
            }
        }
    }

    /// Also returns if it has failed, which [`Child::finish`] or [`Child::kill`] then tells.
    pub fn wait_until_busy(&mut self) -> Checked<()> {
        let pipes = Vec::from_iter(self.process.stdout.as_ref().map(AsFd::as_fd));
        rpcrdma::verbs::readable(&pipes, self.limit)?.ok_or_else(|| self.hung())?;
        Ok(())
    }

    /// What it has printed, if it succeeds.
    pub fn output(mut self) -> Checked<String> {
        let status = self.wait()?.ok_or_else(|| self.hung())?;
        if status.success() {
            return Ok(io::read_to_string(
                self.process.stdout.take().ok_or("no output")?,
            )?);
        }
        let text = io::read_to_string(self.process.stderr.take().ok_or("no output")?)?;
        Err(match text.trim().trim_start_matches("rpcrdma: ") {
            "" => status.to_string().into(),
            cause => cause.into(),
        })
    }

    pub fn finish(self) -> Checked {
        Ok(serde_json::from_str(&self.output()?)?)
    }

    /// Reaching the limit is no failure here.
    pub fn finish_or_kill(mut self) -> Checked<()> {
        self.wait()?;
        self.limit = self.limit.saturating_mul(10);
        self.kill()
    }

    /// The process must end, and must not have failed before.
    pub fn kill(mut self) -> Checked<()> {
        self.process.kill()?;
        match self.wait()?.and_then(|status| status.signal()) {
            Some(signal) if signal == rustix::process::Signal::KILL.as_raw() => Ok(()),
            _ => self.finish().map(drop),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It is not waited for, since it may be stuck in the kernel. One that has ended is left alone.
        let _ = self.process.kill();
    }
}
