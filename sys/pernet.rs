// SPDX-License-Identifier: GPL-2.0

//! State that each network namespace has, with sysctls that are read and written as text.

use super::module::{Latch, Loading};
use super::text::{Shown, Text};
use super::{c, memory::MemallocScope, net::Net, to_int};
use core::{any::Any, fmt, ptr, slice};
use kernel::error::{from_result, to_result};
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::{global_lock, Arc};
use kernel::{prelude::*, types::Opaque};

/// The room for the text of a setting.
const ROOM: usize = 2048;

/// The state of one namespace. The module has one such type.
pub(crate) trait PerNet: Send + Sync + Sized + 'static {
    type Key: Copy + Sync;

    const DIRECTORY: &'static CStr;
    const KEYS: &'static [(&'static CStr, Self::Key)];

    fn new() -> Result<Arc<Self>>;

    fn show(&self, key: Self::Key, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    /// Gets all that was written at once.
    fn store(&self, name: &CStr, key: Self::Key, text: &[u8]) -> Result;
}

/// A namespace between our `init` and `exit` for it.
///
/// # Invariants
///
/// `header` is the registration of `_table`, whose entries point to `state`.
struct NetEntry {
    net: *mut c::net,
    inode: u32,
    header: *mut c::ctl_table_header,
    _table: KVec<c::ctl_table>,
    /// An `Arc<T>`.
    state: KBox<dyn Any + Send + Sync>,
}

// SAFETY: Any task may unregister the table, and `net` is only compared.
unsafe impl Send for NetEntry {}

impl Drop for NetEntry {
    fn drop(&mut self) {
        // SAFETY: The table is registered. This waits for handlers that are running.
        unsafe { c::unregister_net_sysctl_table(self.header) };
    }
}

global_lock! {
    // SAFETY: `register` initialises it before it sets `READY`, and before any callback.
    unsafe(uninit) static ENTRIES: Mutex<KVec<NetEntry>> = KVec::new();
}

/// Release and Acquire publish the initialised `ENTRIES`.
static READY: Atomic<bool> = Atomic::new(false);

/// # Safety
///
/// Only the sysctl core may call this, for an entry that [`init()`] made for `T`.
unsafe extern "C" fn handler<T: PerNet>(
    entry: *const c::ctl_table,
    write: c_int,
    buffer: *mut c_void,
    len: *mut usize,
    position: *mut c::loff_t,
) -> c_int {
    // SAFETY: The entry is valid and constant.
    let mut entry = unsafe { *entry };
    // SAFETY: The `NetEntry` keeps the state until it has unregistered the table.
    let state = unsafe { &*entry.data.cast::<T>() };
    // SAFETY: The core passes both for this call alone.
    let (len, position) = unsafe { (&mut *len, &mut *position) };
    from_result(|| {
        let &(name, key) = T::KEYS.get(entry.extra1.addr()).ok_or(EINVAL)?;
        if write != 0 {
            // A later piece would replace the first, not add to it.
            if *position != 0 {
                return Err(EINVAL);
            }
            // SAFETY: The buffer of a write is a kernel copy of `*len` bytes.
            let text = unsafe { slice::from_raw_parts(buffer.cast(), *len) };
            state.store(name, key, text)?;
            *position = to_int(*len).into();
            return Ok(0);
        }
        let text = Text::<ROOM>::boxed(format_args!("{}", Shown(|f| state.show(key, f))))?;
        (entry.data, entry.maxlen) = (text.as_ptr().cast_mut().cast(), to_int(ROOM));
        // SAFETY: The copy of the entry points to a string with `ROOM` bytes, which is only read.
        Ok(unsafe { c::proc_dostring(&entry, write, buffer, len, position) })
    })
}

/// # Safety
///
/// Only the network core may call this, as the `init` of our operations.
unsafe extern "C" fn init<T: PerNet>(net: *mut c::net) -> c_int {
    from_result(|| {
        let (state, mut table) = (KBox::new(T::new()?, GFP_KERNEL)?, KVec::new());
        for (index, (name, _)) in (0..T::KEYS.len()).zip(T::KEYS) {
            let entry = c::ctl_table {
                procname: name.as_char_ptr(),
                data: Arc::as_ptr(&*state).cast_mut().cast(),
                mode: 0o644,
                proc_handler: Some(handler::<T>),
                extra1: ptr::without_provenance_mut(index),
                ..Default::default()
            };
            table.push(entry, GFP_KERNEL)?;
        }
        let (path, count) = (T::DIRECTORY.as_char_ptr(), table.len());
        // SAFETY: The namespace is valid. The table and the state stay until the `NetEntry` has
        // unregistered them.
        let header = unsafe { c::register_net_sysctl_sz(net, path, table.as_mut_ptr(), count) };
        // INVARIANT: The table was just registered, unless `header` is null.
        let entry = NetEntry {
            net,
            header: ptr::NonNull::new(header).ok_or(ENOMEM)?.as_ptr(),
            // SAFETY: The namespace is valid.
            inode: unsafe { c::rrs_net_inode(net) },
            _table: table,
            state,
        };
        let _scope = MemallocScope::no_io();
        ENTRIES.lock().push(entry, GFP_KERNEL)?;
        Ok(0)
    })
}

extern "C" fn exit(net: *mut c::net) {
    ENTRIES.lock().retain(|entry| entry.net != net);
}

/// # Invariants
///
/// `register_pernet_subsys()` has accepted the operations.
struct PernetSubsys(Pin<KBox<Opaque<c::pernet_operations>>>);

// SAFETY: Any task may unregister the operations.
unsafe impl Send for PernetSubsys {}
// SAFETY: Nothing can be done through `&PernetSubsys`.
unsafe impl Sync for PernetSubsys {}

impl Drop for PernetSubsys {
    fn drop(&mut self) {
        // SAFETY: The operations are registered.
        unsafe { c::unregister_pernet_subsys(self.0.get()) };
        *ENTRIES.lock() = KVec::new();
    }
}

pub(crate) fn register<T: PerNet>(loading: &mut Loading) -> Result {
    static FIRST: Latch = Latch::new();
    FIRST.pass()?;
    // SAFETY: This happens once, and `READY` has kept all users away.
    unsafe { ENTRIES.init() };
    READY.store(true, Release);
    loading.register(|| {
        let operations = c::pernet_operations {
            init: Some(init::<T>),
            exit: Some(exit),
            ..Default::default()
        };
        let operations = KBox::pin(Opaque::new(operations), GFP_KERNEL)?;
        // SAFETY: The operations are pinned until the registration has unregistered them.
        to_result(unsafe { c::register_pernet_subsys(operations.get()) })?;
        // INVARIANT: They were just registered.
        Ok(PernetSubsys(operations))
    })
}

fn with_entries<R>(action: impl FnOnce(&[NetEntry]) -> R) -> R {
    match READY.load(Acquire) {
        true => action(&ENTRIES.lock()),
        false => action(&[]),
    }
}

pub(crate) fn get<T: PerNet>(net: &Net) -> Result<Arc<T>> {
    with_entries(|entries| {
        let entry = entries.iter().find(|entry| entry.net == net.as_ptr());
        entry
            .and_then(|entry| (*entry.state).downcast_ref().cloned())
            .ok_or(ENOENT)
    })
}

/// Calls `each` with the inode number and the state of every namespace.
pub(crate) fn for_each<T: PerNet>(mut each: impl FnMut(u32, &T) -> fmt::Result) -> fmt::Result {
    with_entries(|entries| {
        entries.iter().try_for_each(|entry| {
            let state = (*entry.state).downcast_ref::<Arc<T>>();
            state.map_or(Ok(()), |state| each(entry.inode, state))
        })
    })
}
