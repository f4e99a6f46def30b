// SPDX-License-Identifier: GPL-2.0

//! The interface adapter: what the connections on one device share.
//!
//! An ia is made for the first connection on its device and freed with the last, like the device
//! object of `nvme_rdma_find_get_device`. So an idle module holds nothing on any device.

use super::{config::Exposure, device::Device, limits::Quirks, orphans::Orphans};
use crate::sys::module::{allows_all_physical, Global, Loading};
use crate::sys::{c, memory::MemallocScope, to_u32, to_usize};
use core::ops::Deref;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::{new_mutex, Arc, Mutex, SetOnce},
};

/// A protection domain.
///
/// # Invariants
///
/// The pointer is from `ib_alloc_pd`, and its device stays registered until this is dropped.
pub(super) struct Pd(*mut c::ib_pd);

// SAFETY: The verbs on a protection domain may be called from any task at once.
unsafe impl Send for Pd {}
// SAFETY: As above.
unsafe impl Sync for Pd {}

impl Pd {
    pub(super) fn as_ptr(&self) -> *mut c::ib_pd {
        self.0
    }

    /// The key for local access to any mapped memory.
    pub(super) fn local_key(&self) -> u32 {
        // SAFETY: The pointer is valid by the invariant, and the field never changes.
        unsafe { (*self.0).local_dma_lkey }
    }

    /// The key for remote access to any mapped memory, if there is one.
    pub(super) fn global_key(&self) -> Option<u32> {
        // SAFETY: The pointer is valid by the invariant, and the fields never change.
        let (flags, key) = unsafe { ((*self.0).flags, (*self.0).unsafe_global_rkey) };
        (flags & c::IB_PD_UNSAFE_GLOBAL_RKEY != 0).then_some(key)
    }
}

impl Drop for Pd {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Every queue pair and MR in it held a reference to `self`.
        unsafe { c::rrs_dealloc_pd(self.0) };
    }
}

/// # Invariants
///
/// `device` stays registered while this lives: each [`IaRef`] is dropped before the connection
/// manager id that it was got for, and a device's removal waits for all its ids.
pub(crate) struct Ia {
    device: *mut c::ib_device,
    pub(super) quirks: Quirks,
    /// For the connections that give their peer no key.
    shared_pd: SetOnce<Arc<Pd>>,
    pub(super) orphans: Orphans,
}

// SAFETY: The verbs on a device may be called from any task at once.
unsafe impl Send for Ia {}
// SAFETY: As above.
unsafe impl Sync for Ia {}

/// Each ia, with the number of its [`IaRef`]s.
type IaList = Mutex<KVec<(Arc<Ia>, usize)>>;

static IAS: Global<IaList> = Global::new();

impl Ia {
    pub(crate) fn register(loading: &mut Loading) -> Result {
        IAS.publish(loading, Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?)
    }

    fn new(device: Device<'_>) -> Result<Self> {
        Ok(Self {
            device: device.as_ptr(),
            quirks: device.quirks(),
            shared_pd: SetOnce::new(),
            orphans: Orphans::new()?,
        })
    }

    /// The device, as seen through one of its ports.
    ///
    /// # Safety
    ///
    /// The device must have that port.
    pub(super) unsafe fn device(&self, port: u32) -> Device<'_> {
        // SAFETY: By the invariant and the contract.
        unsafe { Device::new(self.device, port) }
    }

    /// Spreads connections over the device's completion vectors. They take turns across devices,
    /// whose vectors of one number often interrupt the same CPU.
    pub(super) fn next_vector(&self) -> u32 {
        // This only takes turns, and publishes nothing.
        static NEXT: Atomic<u32> = Atomic::new(0);
        // SAFETY: The device is valid, and the field is set before it is registered.
        let vectors = to_usize(unsafe { (*self.device).num_comp_vectors });
        let usable = to_u32(vectors.min(to_usize(kernel::cpu::nr_cpu_ids())));
        let turn = NEXT.fetch_add(1, Relaxed);
        turn.checked_rem(usable).unwrap_or(0)
    }

    /// The protection domain for a connection.
    ///
    /// A key is valid on every queue pair of its protection domain, so a connection that gives out
    /// keys gets one of its own (RFC 8166, section 8.1.1). All others share one, unless a peer
    /// could invalidate its local key.
    ///
    /// # Safety
    ///
    /// The result must be dropped while the device is still registered.
    pub(super) unsafe fn pd(&self, exposure: Exposure) -> Result<Arc<Pd>> {
        let flags = match (exposure, self.shared_pd.as_ref()) {
            (Exposure::Nothing, Some(shared)) => return Ok(shared.clone()),
            (Exposure::Nothing | Exposure::Mrs, _) => 0,
            (Exposure::AllMemory, _) if allows_all_physical() => c::IB_PD_UNSAFE_GLOBAL_RKEY,
            (Exposure::AllMemory, _) => return Err(EPERM),
        };
        // SAFETY: The device is valid by the invariant.
        let pd = from_err_ptr(unsafe { c::rrs_alloc_pd(self.device, flags) })?;
        // INVARIANT: By the contract, and by the invariant of `self` for the shared one.
        let pd = Arc::new(Pd(pd), GFP_KERNEL)?;
        if exposure == Exposure::Nothing && !self.quirks.weak_invalidation {
            // Of two connections that get here at once, the second keeps its own.
            self.shared_pd.populate(pd.clone());
        }
        Ok(pd)
    }
}

/// One connection's use of an ia.
pub(super) struct IaRef {
    ia: Arc<Ia>,
    list: Arc<IaList>,
}

impl IaRef {
    /// Finds or makes the ia of `device`.
    ///
    /// # Safety
    ///
    /// The result must be dropped before the connection manager id that `device` is from.
    pub(super) unsafe fn get(device: Device<'_>) -> Result<Self> {
        // Teardown takes this lock on the workqueue that completes writeback.
        let _scope = MemallocScope::no_io();
        let list = IAS.get()?;
        let mut ias = list.lock();
        let ia = match ias.iter_mut().find(|(ia, _)| ia.device == device.as_ptr()) {
            Some((ia, users)) => {
                *users = users.saturating_add(1);
                ia.clone()
            }
            None => {
                // INVARIANT: By the contract. The list lets go of it with its last user.
                let ia = Arc::new(Ia::new(device)?, GFP_KERNEL)?;
                ias.push((ia.clone(), 1), GFP_KERNEL)?;
                ia
            }
        };
        drop(ias);
        Ok(Self { ia, list })
    }
}

impl Deref for IaRef {
    type Target = Ia;

    fn deref(&self) -> &Ia {
        &self.ia
    }
}

impl Drop for IaRef {
    fn drop(&mut self) {
        // `self.ia` is dropped after the lock, so no protection domain is freed under it.
        self.list.lock().retain(|(ia, users)| {
            *users = users.saturating_sub(Arc::ptr_eq(ia, &self.ia).into());
            *users > 0
        });
    }
}
