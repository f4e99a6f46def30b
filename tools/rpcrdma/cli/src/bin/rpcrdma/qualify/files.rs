// SPDX-License-Identifier: GPL-2.0

//! The I/O of `qualify`. Every byte that is read is compared.
//!
//! Data is read in another way than it was written, so that two faults cannot cancel out.

use fastrand::Rng;
use rpcrdma::verbs::{read_mapped, write_mapped};
use rustix::fs::{Advice, OFlags, fadvise};
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::{
        fd::AsFd,
        unix::fs::{FileExt, OpenOptionsExt},
    },
    panic::resume_unwind,
    path::Path,
    process,
    sync::{Once, atomic::AtomicU64, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

const MIB: usize = 1 << 20;

/// The threads of a load, each with a file of 1 MiB.
const THREADS: u64 = 8;

/// The long names in a directory, whose listing needs a chunk.
const NAMES: usize = 100;

/// What lies around a buffer, and must stay.
const GUARD: u8 = 0x5a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Buffered,
    Direct,
    Mmap,
}

fn open(path: &Path, mode: Mode) -> io::Result<File> {
    let flags = if mode == Mode::Direct {
        OFlags::DIRECT
    } else {
        OFlags::empty()
    };
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .create(true)
        .custom_flags(flags.bits() as i32);
    options.open(path)
}

/// Bytes that start at a chosen place in a page.
struct Buffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    fn new(len: usize, skew: usize) -> Self {
        let page = rustix::param::page_size();
        let memory = vec![GUARD; len + skew + 3 * page];
        let start = memory.as_ptr().align_offset(page) + page + skew;
        Self { memory, start, len }
    }

    fn random(len: usize, skew: usize, seed: u64) -> Self {
        let mut buffer = Self::new(len, skew);
        Rng::with_seed(seed).fill(buffer.bytes_mut());
        buffer
    }

    fn bytes(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }

    /// It must hold `expected`, and nothing around it may have changed.
    fn check(&self, expected: &[u8], what: impl FnOnce() -> String) -> io::Result<()> {
        let around = [
            &self.memory[..self.start],
            &self.memory[self.start + self.len..],
        ];
        let fault = if self.bytes() != expected {
            let same = self
                .bytes()
                .iter()
                .zip(expected)
                .take_while(|(a, b)| a == b);
            format!("wrong data from byte {}", same.count())
        } else if around
            .iter()
            .any(|it| it[0] != GUARD || it[1..] != it[..it.len() - 1])
        {
            "memory around the buffer was overwritten".to_owned()
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("{}: {fault}", what())))
    }
}

/// Makes the scratch directory, and what is read against the clock.
pub fn prepare(directory: &Path) -> io::Result<()> {
    fs::create_dir(directory).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => io::Error::other(
            "root may not write to the export; name a directory that all may write to, or export with no_root_squash",
        ),
        _ => error,
    })?;
    for number in 0..THREADS {
        let timed = Timed::new(directory, number, MIB, false)?;
        timed.file.write_all_at(timed.data.bytes(), 0)?;
    }
    let listed = directory.join("listed");
    fs::create_dir(&listed)?;
    (0..NAMES).try_for_each(|number| fs::write(listed.join(format!("{number:0200}")), ""))
}

/// Removes it, if it was made.
pub fn remove(directory: &Path) -> io::Result<()> {
    match directory.try_exists()? {
        true => fs::remove_dir_all(directory),
        false => Ok(()),
    }
}

/// Around XDR's padding, the inline thresholds less their headers, pages, and the largest I/O.
fn sizes() -> impl Iterator<Item = usize> {
    let below = [1024, 4096, 8192]
        .into_iter()
        .flat_map(|it| (it - 320..it).step_by(63));
    let around = [1024, 4096, 8192, 16384, 65536, MIB]
        .into_iter()
        .flat_map(|it| it - 1..=it + 1);
    (1..=5).chain(below).chain(around).chain([2 * MIB + 3])
}

pub fn edge_sizes(directory: &Path, write: Mode, read: Mode) -> io::Result<Value> {
    for size in sizes() {
        let path = directory.join(format!("{write:?}-{size}"));
        let (file, data) = (
            open(&path, write)?,
            Buffer::random(size, 0, fastrand::u64(..)),
        );
        if write == Mode::Mmap {
            file.set_len(size as u64)?;
            write_mapped(file.as_fd(), data.bytes()).map_err(io::Error::other)?;
        } else {
            file.write_all_at(data.bytes(), 0)?;
        }
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;

        let (file, mut found) = (open(&path, read)?, Buffer::new(size, 0));
        let what = || format!("{size} bytes, written {write:?} and read {read:?}");
        match file.metadata()?.len() {
            len if len != size as u64 => {
                return Err(io::Error::other(format!("{}: the file has {len}", what())));
            }
            _ if read == Mode::Mmap => {
                read_mapped(file.as_fd(), found.bytes_mut()).map_err(io::Error::other)?
            }
            _ => file.read_exact_at(found.bytes_mut(), 0)?,
        }
        found.check(data.bytes(), what)?;
    }
    Ok(json!({ "sizes": sizes().count() }))
}

/// Direct I/O from a buffer at one of `skews`, and back to one at the other.
fn round_trip(file: &File, len: usize, at: u64, skews: [usize; 2]) -> io::Result<()> {
    let data = Buffer::random(len, skews[0], fastrand::u64(..));
    let mut found = Buffer::new(len, skews[1]);
    file.write_all_at(data.bytes(), at)?;
    file.read_exact_at(found.bytes_mut(), at)?;
    found.check(data.bytes(), || {
        format!("{len} bytes at {at}, in buffers at {skews:?} of a page")
    })
}

pub fn unaligned(directory: &Path) -> io::Result<Value> {
    let (file, mut transfers) = (open(&directory.join("unaligned"), Mode::Direct)?, 0);
    let last = rustix::param::page_size() - 1;
    for skews in [[0, 1], [1, 0], [3, 2049], [512, last], [last, 512]] {
        for (len, at) in [
            (1, 0),
            (4096, 1),
            (9001, 4095),
            (70_000, 0),
            (MIB, 0),
            (MIB + 1, 3),
        ] {
            round_trip(&file, len, at, skews)?;
            transfers += 2;
        }
    }
    Ok(json!({ "transfers": transfers }))
}

/// Has each thread repeat `action` on what `make` gives it, at least once and until `time` is over.
/// Calls `busy` after the first, and gives what was made and the number of them all.
///
/// The first failure ends the process, which might otherwise be killed before it could tell.
fn repeat<T: Send>(
    time: Duration,
    busy: fn(),
    make: impl Fn(u64) -> io::Result<T> + Sync,
    action: impl Fn(&mut T) -> io::Result<()> + Sync,
) -> (Vec<T>, u64) {
    let (start, first, total) = (Instant::now(), Once::new(), AtomicU64::new(0));
    let work = |number| {
        let mut state = make(number)?;
        loop {
            action(&mut state)?;
            first.call_once(busy);
            total.fetch_add(1, Relaxed);
            if start.elapsed() >= time {
                return Ok(state);
            }
        }
    };
    let or_exit = move |number| {
        work(number).unwrap_or_else(|error: io::Error| {
            eprintln!("rpcrdma: {error}");
            process::exit(1)
        })
    };
    let states = thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..THREADS).map(|number| scope.spawn(move || or_exit(number))));
        Vec::from_iter(
            threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))),
        )
    });
    (states, total.into_inner())
}

/// Writes and reads of any size and alignment.
pub fn load(directory: &Path, time: Duration, busy: fn()) -> Value {
    let make = |number| open(&directory.join(format!("load-{number}")), Mode::Direct);
    let (_, count) = repeat(time, busy, make, |file| {
        let len = fastrand::usize(1..=MIB >> fastrand::u32(..10));
        let skews = [(); 2].map(|()| fastrand::usize(..4096));
        round_trip(file, len, fastrand::u64(..4096), skews)
    });
    json!({ "transfers": 2 * count })
}

/// Reads and listings. The kernel finishes a direct read whatever becomes of its process, but a kill
/// abandons a READDIR, whose pages are then still on offer to the server.
pub fn read_and_list(directory: &Path, time: Duration, busy: fn()) -> Value {
    let listed = directory.join("listed");
    let make = |number| Ok((number, Timed::new(directory, number, MIB, false)?));
    let (_, count) = repeat(time, busy, make, |(number, timed)| {
        if *number % 2 == 0 {
            return timed.read().map(drop);
        }
        fadvise(File::open(&listed)?, 0, None, Advice::DontNeed)?;
        match fs::read_dir(&listed)?
            .collect::<io::Result<Vec<_>>>()?
            .len()
        {
            NAMES => Ok(()),
            found => Err(io::Error::other(format!(
                "a listing has {found} of {NAMES} names"
            ))),
        }
    });
    json!({ "transfers": count })
}

/// The front of a file that is written or read against the clock.
struct Timed {
    file: File,
    data: Buffer,
    found: Buffer,
    writes: bool,
}

impl Timed {
    fn new(directory: &Path, number: u64, len: usize, writes: bool) -> io::Result<Self> {
        let name = if writes { "written" } else { "timed" };
        Ok(Self {
            file: open(&directory.join(format!("{name}-{number}")), Mode::Direct)?,
            data: Buffer::random(len, 0, number),
            found: Buffer::new(len, 0),
            writes,
        })
    }

    fn read(&mut self) -> io::Result<Duration> {
        self.found.bytes_mut().fill(0);
        let start = Instant::now();
        self.file.read_exact_at(self.found.bytes_mut(), 0)?;
        let (took, data) = (start.elapsed(), self.data.bytes());
        self.found
            .check(data, || format!("a read of {} bytes", data.len()))?;
        Ok(took)
    }

    /// Each write differs from the one before, so that [`Timed::read`] can tell the last.
    fn transfer(&mut self) -> io::Result<Duration> {
        if !self.writes {
            return self.read();
        }
        Rng::new().fill(&mut self.data.bytes_mut()[..8]);
        let start = Instant::now();
        self.file
            .write_all_at(self.data.bytes(), 0)
            .map(|()| start.elapsed())
    }
}

/// 4 KiB, one at a time.
pub fn latency(directory: &Path, writes: bool, time: Duration) -> io::Result<Value> {
    let mut timed = Timed::new(directory, 0, 4096, writes)?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || start.elapsed() < time {
        times.push(timed.transfer()?);
    }
    timed.read()?;
    times.sort();
    let micros =
        |percent: usize| (times[times.len() * percent / 100].as_nanos() / 100) as f64 / 10.0;
    Ok(json!({ "transfers": times.len(), "median_us": micros(50), "p99_us": micros(99) }))
}

/// 1 MiB, one at a time in each thread.
pub fn bandwidth(directory: &Path, writes: bool, time: Duration) -> io::Result<Value> {
    let (start, make) = (Instant::now(), |number| {
        Timed::new(directory, number, MIB, writes)
    });
    let (mut files, count) = repeat(time, || (), make, |timed| timed.transfer().map(drop));
    let rate = (count as f64 / start.elapsed().as_secs_f64() * 10.0).round() / 10.0;
    files
        .iter_mut()
        .try_for_each(|timed| timed.read().map(drop))?;
    Ok(json!({ "transfers": count, "mib_per_second": rate }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_starts_where_it_is_told_to() {
        let page = rustix::param::page_size();
        for skew in [0, 1, page - 1] {
            assert_eq!(Buffer::new(5, skew).bytes().as_ptr().addr() % page, skew);
        }
    }

    #[test]
    fn any_changed_byte_is_found() {
        let expected = Buffer::random(100, 0, 7);
        let after = |change: fn(&Buffer) -> usize| {
            let mut found = Buffer::random(100, 3, 7);
            found.check(expected.bytes(), String::new).unwrap();
            let at = change(&found);
            found.memory[at] ^= 1;
            found
                .check(expected.bytes(), || "it".to_owned())
                .unwrap_err()
                .to_string()
        };
        assert_eq!(after(|it| it.start + 99), "it: wrong data from byte 99");
        let around: [fn(&Buffer) -> usize; 4] = [
            |_| 0,
            |it| it.start - 1,
            |it| it.start + 100,
            |it| it.memory.len() - 1,
        ];
        for change in around {
            assert_eq!(
                after(change),
                "it: memory around the buffer was overwritten"
            );
        }
    }
}
