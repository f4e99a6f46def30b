// SPDX-License-Identifier: GPL-2.0

//! `svc_xprt_ops`: the functions that sunrpc calls, which pass on to a listener or a connection.

use super::rqst::{Incoming, SvcCtxt};
use super::transport::{ConnOps, ListenerOps, SvcXprt};
use crate::sunrpc::weak::{new_weak, Weak};
use crate::sunrpc::{client::transport::Setup, field::view_of};
use crate::sys::compat::{IrqSave, EOPNOTSUPP};
use crate::sys::net::{Net, RawAddress};
use crate::sys::{c, to_usize};
use core::{any::TypeId, marker::PhantomData, ptr};
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::{prelude::*, sync::Arc, types::Opaque};

enum SvcState<L: ListenerOps> {
    Unused,
    Listener(Arc<L>),
    Connection(Arc<L::Conn>, Arc<Atomic<bool>>),
}

/// An `svc_xprt` of our class.
///
/// # Invariants
///
/// `kind` is that of `L`. The box belongs to the transport's reference count, and `state` does not
/// change once sunrpc has the transport.
#[repr(C)]
struct SvcAllocation<L: ListenerOps> {
    xprt: Opaque<c::svc_xprt>,
    kind: TypeId,
    weak: Arc<Weak<c::svc_xprt, IrqSave>>,
    state: SvcState<L>,
}

/// The registered class, for `xpo_create`, which gets no context. It is set before the class is
/// registered, and sunrpc finds that under its lock.
pub(super) static CLASS: Atomic<*mut c::svc_xprt_class> = Atomic::new(ptr::null_mut());

impl Setup<'_> {
    /// The accepted connection that a reverse transport is made for.
    pub(crate) fn carrier<L: ListenerOps>(&self) -> Result<Arc<L::Conn>> {
        let xprt = self.carrier;
        // SAFETY: The transport is live, by the invariant of `Setup`. If it has our class it is an
        // `SvcAllocation`, whose first two fields are the same for every `L`.
        let is_ours = unsafe {
            !xprt.is_null()
                && (*xprt).xpt_class == CLASS.load(Relaxed)
                && (*xprt.cast::<SvcAllocation<L>>()).kind == TypeId::of::<L>()
        };
        if !is_ours {
            return Err(EINVAL);
        }
        // sunrpc reuses a connection's reverse transport. Only sysfs asks for a second, which
        // would take the place of the first and leak it.
        // SAFETY: The transport is live.
        if !unsafe { (*xprt).xpt_bc_xprt }.is_null() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: It is live, and was made for `L`.
        let connection = unsafe { SvcOps::<L>::connection(xprt) };
        connection.cloned().ok_or(EINVAL)
    }
}

/// The operations of the class of `L`.
///
/// Every `extern "C"` function here has one safety requirement: only sunrpc may call it, through
/// the member of `svc_xprt_ops` that it is stored in, and for a transport that [`SvcOps::make`]
/// made.
pub(super) struct SvcOps<L>(PhantomData<L>);

type CtxtOf<L> = SvcCtxt<<<L as ListenerOps>::Conn as ConnOps>::Ctxt>;

#[expect(clippy::missing_safety_doc, reason = "stated once, on the type")]
impl<L: ListenerOps> SvcOps<L> {
    pub(super) const TABLE: &'static c::svc_xprt_ops = &c::svc_xprt_ops {
        xpo_create: Some(Self::create),
        xpo_accept: Some(Self::accept),
        xpo_has_wspace: Some(Self::has_wspace),
        xpo_recvfrom: Some(Self::recvfrom),
        xpo_sendto: Some(Self::sendto),
        xpo_result_payload: Some(Self::result_payload),
        xpo_release_ctxt: Some(Self::release_ctxt),
        xpo_detach: Some(Self::detach),
        xpo_free: Some(Self::free),
        xpo_kill_temp_xprt: Some(Self::kill_temp),
        xpo_handshake: None,
    };

    /// # Safety
    ///
    /// `xprt` must be one that [`SvcOps::make`] has returned, and must be live during `'a`.
    unsafe fn state<'a>(xprt: *mut c::svc_xprt) -> &'a SvcState<L> {
        // SAFETY: By the contract, and the invariant of `SvcAllocation`.
        unsafe { &(*xprt.cast::<SvcAllocation<L>>()).state }
    }

    /// # Safety
    ///
    /// As for [`SvcOps::state`].
    unsafe fn connection<'a>(xprt: *mut c::svc_xprt) -> Option<&'a Arc<L::Conn>> {
        // SAFETY: By the contract.
        match unsafe { Self::state(xprt) } {
            SvcState::Connection(connection, _) => Some(connection),
            _ => None,
        }
    }

    /// Makes a transport with the state that `fill` gives. `svc_xprt_init()` leaves it `XPT_BUSY`,
    /// so until the caller hands it to sunrpc its flags can be set without a thread being woken.
    ///
    /// # Safety
    ///
    /// The caller must be `xpo_create` or `xpo_accept`, for the service `serv` in `net`.
    unsafe fn make(
        serv: *mut c::svc_serv,
        net: *mut c::net,
        fill: impl FnOnce(*mut c::svc_xprt, SvcXprt) -> Result<SvcState<L>>,
    ) -> Result<*mut c::svc_xprt> {
        let weak = new_weak!()?;
        // INVARIANT: `svc_xprt_init()` starts the count, and `state` is set before this returns.
        let all = SvcAllocation::<L> {
            xprt: Opaque::uninit(),
            kind: TypeId::of::<L>(),
            weak: weak.clone(),
            state: SvcState::Unused,
        };
        let all = KBox::into_raw(KBox::new(all, GFP_KERNEL)?);
        let xprt = all.cast::<c::svc_xprt>();
        // SAFETY: The service and the namespace are live, and the allocation is ours. A failure
        // below clears `weak`, and otherwise `detach` does.
        let max_message = unsafe {
            c::svc_xprt_init(net, CLASS.load(Relaxed), xprt, serv);
            // NFSv4 wants a transport with congestion control, which a reliable connection has.
            c::rrs_set_bit(c::XPT_CONG_CTRL, &raw mut (*xprt).xpt_flags);
            weak.set(xprt);
            to_usize((*serv).sv_max_mesg)
        };
        // INVARIANT: `detach` clears the allocation's clone of `weak`.
        let service = SvcXprt {
            xprt: weak.clone(),
            max_message,
        };
        let state = fill(xprt, service).inspect_err(|_| {
            weak.clear();
            // SAFETY: The only reference is ours. `svc_xprt_free()` also drops one to the module,
            // which sunrpc hands over only on success.
            unsafe {
                c::rrs_module_get();
                c::svc_xprt_put(xprt);
            }
        })?;
        // SAFETY: Nobody reads the state of a transport that is still busy being made.
        unsafe { (*all).state = state };
        Ok(xprt)
    }

    unsafe extern "C" fn create(
        serv: *mut c::svc_serv,
        net: *mut c::net,
        address: *mut c::sockaddr,
        _: c_int,
        _: c_int,
    ) -> *mut c::svc_xprt {
        let fill = |xprt: *mut c::svc_xprt, service| {
            // SAFETY: The transport is live.
            unsafe { c::rrs_set_bit(c::XPT_LISTENER, &raw mut (*xprt).xpt_flags) };
            // SAFETY: The caller holds the namespace, and passes a whole address.
            let (net, address) = unsafe { (Net::get(net), RawAddress::load(address)?) };
            let (listener, local) = L::create(service, net, address)?;
            // SAFETY: sunrpc does not read the fields yet, and `xpt_remotebuf` is longer than this.
            unsafe {
                (*xprt).xpt_locallen = RawAddress::store(local, &raw mut (*xprt).xpt_local);
                *(&raw mut (*xprt).xpt_remotebuf).cast() = *b"listener\0";
            }
            Ok(SvcState::Listener(listener))
        };
        // SAFETY: This is `xpo_create`.
        unsafe { Self::make(serv, net, fill) }.unwrap_or_else(Error::to_ptr)
    }

    unsafe extern "C" fn accept(parent: *mut c::svc_xprt) -> *mut c::svc_xprt {
        // SAFETY: The thread holds the listener.
        let SvcState::Listener(listener) = (unsafe { Self::state(parent) }) else {
            return ptr::null_mut();
        };
        let fill = |xprt: *mut c::svc_xprt, service| {
            let new = listener.accept(service).ok_or(EAGAIN)?;
            let (mut remote, len) = (RawAddress::new(new.remote), RawAddress::size(new.remote));
            // SAFETY: sunrpc does not read the addresses yet, and `remote` has `len` bytes.
            unsafe {
                (*xprt).xpt_locallen = RawAddress::store(new.local, &raw mut (*xprt).xpt_local);
                c::rrs_svc_xprt_set_remote(xprt, remote.as_ptr(), len);
                // The duplicate request cache compares ports, and each connection has a new one.
                c::rrs_set_port((&raw mut (*xprt).xpt_remote).cast(), 0);
            }
            let writable = new.connection.writable();
            Ok(SvcState::Connection(new.connection, writable))
        };
        // SAFETY: This is `xpo_accept`, and the listener holds its service and its namespace.
        let made = unsafe { Self::make((*parent).xpt_server, (*parent).xpt_net, fill) };
        made.unwrap_or(ptr::null_mut())
    }

    unsafe extern "C" fn has_wspace(xprt: *mut c::svc_xprt) -> c_int {
        // Pairs with the barrier in `svc_xprt_received()`: whoever has seen `XPT_BUSY` clear must see
        // the state. `svc_xprt_ready()` has its own barrier before it reads the flags.
        // SAFETY: A barrier has no requirements.
        unsafe { c::rrs_smp_rmb() };
        // SAFETY: The transport is live. It is only asked once it is no longer busy being made.
        match unsafe { Self::state(xprt) } {
            SvcState::Connection(_, writable) => writable.load(Relaxed).into(),
            _ => 1,
        }
    }

    unsafe extern "C" fn recvfrom(rqst: *mut c::svc_rqst) -> c_int {
        // SAFETY: This is `xpo_recvfrom`, so the request is this thread's.
        let (xprt, mut thread) = unsafe { ((*rqst).rq_xprt, Incoming::new(rqst)) };
        // SAFETY: The thread holds the transport.
        if let Some(connection) = unsafe { Self::connection(xprt) } {
            connection.receive(&mut thread);
        }
        // SAFETY: The thread owns `XPT_BUSY`, and releases it here, once.
        unsafe { c::svc_xprt_received(xprt) };
        thread.len()
    }

    unsafe extern "C" fn result_payload(rqst: *mut c::svc_rqst, at: c_uint, len: c_uint) -> c_int {
        // SAFETY: The request is this thread's.
        if let Some((_, notes)) = unsafe { CtxtOf::<L>::lent(rqst) } {
            L::Conn::mark_item(notes, at, len);
        }
        0
    }

    unsafe extern "C" fn sendto(rqst: *mut c::svc_rqst) -> c_int {
        // SAFETY: The request is this thread's, which holds the transport.
        let call = unsafe { Self::connection((*rqst).rq_xprt).zip(CtxtOf::<L>::lent(rqst)) };
        let Some((connection, (header, notes))) = call else {
            return EINVAL.to_errno();
        };
        // SAFETY: The reply is complete. The thread uses a page of it again only when nobody else
        // has a reference.
        let reply = unsafe { view_of(&raw const (*rqst).rq_res, None) };
        connection.reply(header, notes, reply);
        // SAFETY: This is `xpo_sendto`, and `lent` has found a context.
        unsafe { CtxtOf::<L>::replied(rqst) };
        0
    }

    unsafe extern "C" fn release_ctxt(xprt: *mut c::svc_xprt, context: *mut c_void) {
        // SAFETY: The transport is live.
        let connection = unsafe { Self::connection(xprt) };
        if let Some(connection) = connection.filter(|_| !context.is_null()) {
            // SAFETY: sunrpc gives each context back once.
            connection.release(unsafe { SvcCtxt::take(context) });
        }
    }

    unsafe extern "C" fn detach(xprt: *mut c::svc_xprt) {
        // SAFETY: The transport is live, and is the first field of its allocation.
        unsafe { &(*xprt.cast::<SvcAllocation<L>>()).weak }.clear();
        // SAFETY: The transport is live.
        match unsafe { Self::state(xprt) } {
            SvcState::Listener(listener) => listener.detach(),
            SvcState::Connection(connection, _) => connection.detach(),
            SvcState::Unused => {}
        }
    }

    unsafe extern "C" fn free(xprt: *mut c::svc_xprt) {
        // SAFETY: The last reference is gone, so the box is ours again.
        drop(unsafe { KBox::from_raw(xprt.cast::<SvcAllocation<L>>()) });
    }

    unsafe extern "C" fn kill_temp(_: *mut c::svc_xprt) {}
}
