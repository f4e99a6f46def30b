// SPDX-License-Identifier: GPL-2.0

//! The connections that debugfs lists.

use super::{fifo::Fifo, memory::MemallocScope, pool::reserved, text::Text};
use core::fmt;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{global_lock, Arc};

/// Lines about connections that have ended, of which this many are kept.
const HISTORY: usize = 16;

/// Something with a line in debugfs.
pub(crate) trait Report: Send + Sync {
    fn report(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

struct Connections {
    live: KVec<(u32, Arc<dyn Report>)>,
    closed: Fifo<Text<224>>,
}

global_lock! {
    // SAFETY: `Registry::new` initialises it, and by its contract nothing uses it earlier.
    unsafe(uninit) static LISTS: Mutex<Connections> = Connections { live: KVec::new(), closed: Fifo::new() };
}

/// Owns the memory of the lists.
pub(crate) struct Registry(());

impl Registry {
    /// # Safety
    ///
    /// This must be called once, before any other function of this file.
    pub(super) unsafe fn new() -> Result<Self> {
        // SAFETY: The caller does this once.
        unsafe { LISTS.init() };
        let closed = Fifo::with_capacity(HISTORY)?;
        LISTS.lock().closed = closed;
        Ok(Self(()))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let mut lists = LISTS.lock();
        lists.live = KVec::new();
        lists.closed = Fifo::new();
    }
}

/// A number for a new connection.
pub(crate) fn next_id() -> u32 {
    // The number only has to be unique.
    static NEXT: Atomic<u32> = Atomic::new(1);
    NEXT.fetch_add(1, Relaxed)
}

pub(crate) fn add(id: u32, entry: Arc<dyn Report>) -> Result {
    // The end of a connection takes this lock on the queue that completes writeback.
    let _scope = MemallocScope::no_io();
    Ok(LISTS.lock().live.push((id, entry), GFP_KERNEL)?)
}

pub(crate) fn remove(id: u32) {
    let mut lists = LISTS.lock();
    let index = lists.live.iter().position(|entry| entry.0 == id);
    let entry = index.map(|index| lists.live.remove(index));
    drop(lists);
    drop(entry);
}

/// Keeps a `line` about a connection that has ended.
pub(crate) fn remember(line: fmt::Arguments<'_>) {
    let closed = &mut LISTS.lock().closed;
    if closed.len() >= HISTORY {
        closed.pop();
    }
    reserved(closed.push(Text::new(line)));
}

pub(crate) fn show_live(f: &mut fmt::Formatter<'_>) -> fmt::Result {
    (LISTS.lock().live.iter()).try_for_each(|(id, entry)| {
        write!(f, "id={id} ")?;
        entry.report(f)?;
        writeln!(f)
    })
}

pub(crate) fn show_closed(f: &mut fmt::Formatter<'_>) -> fmt::Result {
    (LISTS.lock().closed.iter()).try_for_each(|line| writeln!(f, "{line}"))
}
