// SPDX-License-Identifier: GPL-2.0

//! Requests to connect that get no answer, as while the TCP of an iWARP card repeats its SYN. siw
//! itself connects before `iw_connect` returns.

use crate::c;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::global_lock,
};

const ETIMEDOUT: c_int = kernel::bindings::ETIMEDOUT as c_int;

/// # Invariants
///
/// This has a reference to the id, which waits for `IW_CM_EVENT_CONNECT_REPLY`.
pub(crate) struct Request(*mut c::iw_cm_id);

// SAFETY: A driver may answer from any task.
unsafe impl Send for Request {}

static HOLDING: Atomic<bool> = Atomic::new(false);

global_lock! {
    // SAFETY: The module's `init` initialises it before any use.
    pub(crate) unsafe(uninit) static HELD: Mutex<KVec<Request>> = KVec::new();
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: The id is valid, by the invariant.
        let id = unsafe { &*self.0 };
        let mut event = c::iw_cm_event {
            event: c::IW_CM_EVENT_CONNECT_REPLY,
            status: -ETIMEDOUT,
            local_addr: id.m_local_addr,
            remote_addr: id.m_remote_addr,
            ..Default::default()
        };
        if let Some((handler, put)) = id.event_handler.zip(id.rem_ref) {
            // SAFETY: This is the event that the id waits for, and the reference is ours.
            unsafe {
                handler(self.0, &mut event);
                put(self.0);
            }
        }
    }
}

pub(crate) fn held() -> usize {
    HELD.lock().len()
}

pub(crate) fn decide(fate: &str) -> Result {
    match fate {
        "hold" | "pass" | "fail" => HOLDING.store(fate == "hold", Relaxed),
        _ => return Err(EINVAL),
    }
    if fate == "fail" {
        *HELD.lock() = KVec::new();
    }
    Ok(())
}

/// # Safety
///
/// That of `iw_connect`, of which `driver` is the driver's.
pub(crate) unsafe fn connect(
    driver: unsafe extern "C" fn(*mut c::iw_cm_id, *mut c::iw_cm_conn_param) -> c_int,
    id: *mut c::iw_cm_id,
    param: *mut c::iw_cm_conn_param,
) -> c_int {
    // SAFETY: The id is valid.
    let Some(get) = unsafe { (*id).add_ref }.filter(|_| HOLDING.load(Relaxed)) else {
        // SAFETY: By the contract.
        return unsafe { driver(id, param) };
    };
    // SAFETY: The id is valid.
    unsafe { get(id) };
    // INVARIANT: It has just got the reference. Without room in the list it times out at once.
    let _ = HELD.lock().push(Request(id), GFP_KERNEL);
    0
}
