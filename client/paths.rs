// SPDX-License-Identifier: GPL-2.0

//! The paths of a network namespace, and how its connections are spread over them.
//!
//! With no setting, a connection takes the route that the kernel picks and none of this is used.

mod balance;
mod health;
mod list;
mod settings;

use super::route::Route;
use crate::sys::pernet::{self, PerNet};
use crate::sys::{log, module::Loading, net::Net, pool::reserved, text::Word, time::Moment};
use crate::verbs::{CmId, Reason};
use balance::{Candidates, Path, Use};
use core::fmt;
use core::net::{IpAddr, SocketAddr};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    sync::{new_mutex, Arc, Mutex},
};
use list::{pairs, Interface};
use settings::{Key, Locals, Settings};

/// The routes that a transport may take now. None stands for the kernel's own.
#[derive(Default)]
pub(super) struct Routes(KVec<Route>);

impl Routes {
    pub(super) fn has_choice(&self) -> bool {
        self.0.len() > 1
    }
}

struct PathTable {
    settings: Settings,
    paths: KVec<Path<Reason>>,
}

impl PathTable {
    fn find(&mut self, route: Route) -> Option<&mut Path<Reason>> {
        self.paths.iter_mut().find(|path| path.route == route)
    }

    fn among<'a>(&'a self, routes: &'a Routes) -> Candidates<'a, Reason> {
        let (paths, routes) = (&*self.paths, &*routes.0);
        Candidates { paths, routes }
    }
}

#[pin_data]
pub(super) struct Paths {
    #[pin]
    state: Mutex<PathTable>,
    /// A hint; the settings themselves are read under the lock.
    used: Atomic<bool>,
}

/// Counts a connection or a probe on its path, until it is dropped.
pub(super) struct Claim {
    route: Route,
    counted: Option<(Arc<Paths>, Use)>,
}

impl Claim {
    pub(super) fn route(&self) -> Route {
        self.route
    }

    fn release(&mut self, state: &mut PathTable) {
        if let Some(((_, used), path)) = self.counted.take().zip(state.find(self.route)) {
            *path.users(used) = path.users(used).saturating_sub(1);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((paths, _)) = self.counted.clone() {
            self.release(&mut paths.state.lock());
        }
    }
}

pub(super) enum Advice {
    /// Test this path, which is down.
    Probe(Claim),
    /// Go to this one. The connection no longer counts on its own.
    Move(Claim),
}

pub(super) fn register(loading: &mut Loading) -> Result {
    pernet::register::<Paths>(loading)
}

impl Paths {
    fn create() -> Result<Arc<Self>> {
        let state = PathTable {
            settings: Settings::default(),
            paths: KVec::new(),
        };
        Arc::pin_init(
            pin_init!(Self { state <- new_mutex!(state), used: Atomic::new(false) }),
            GFP_KERNEL,
        )
    }

    pub(super) fn of(net: &Net) -> Result<Arc<Self>> {
        pernet::get(net)
    }

    /// Whether addresses have ever been set. Connections may be on other paths from then on.
    pub(super) fn is_used(&self) -> bool {
        self.used.load(Relaxed)
    }

    /// Whether addresses are set now.
    pub(super) fn are_listed(&self) -> bool {
        self.state.lock().settings.has_paths()
    }

    pub(super) fn moves_sent_calls(&self) -> bool {
        self.state.lock().settings.move_sent_calls
    }

    pub(super) fn traffic_class(&self) -> Option<u8> {
        self.state.lock().settings.traffic_class
    }

    /// The routes to `server`; those from `pinned` alone, unless sent calls may move.
    pub(super) fn routes(&self, net: &Net, server: SocketAddr, pinned: Option<IpAddr>) -> Routes {
        let routes = self
            .is_used()
            .then(|| self.find_routes(net, server, pinned));
        Routes(routes.and_then(Result::ok).unwrap_or_default())
    }

    fn find_routes(
        &self,
        net: &Net,
        server: SocketAddr,
        pinned: Option<IpAddr>,
    ) -> Result<KVec<Route>> {
        let settings = KBox::new(self.state.lock().settings, GFP_KERNEL)?;
        let pinned = pinned.filter(|_| settings.has_paths() && !settings.move_sent_calls);
        let mut locals = KVec::with_capacity(list::MAX_ADDRESSES, GFP_KERNEL)?;
        net.addresses(|ip, prefix| {
            let wanted = match &settings.locals {
                Locals::Default => false,
                Locals::All => list::is_routable(ip),
                Locals::Listed(list) => list.contains(ip),
            };
            if wanted && locals.len() < list::MAX_ADDRESSES {
                reserved(locals.push_within_capacity(Interface { ip, prefix }));
            }
        });
        if matches!(settings.locals, Locals::All) {
            locals.retain(|local| CmId::can_bind(net, local.ip));
        }

        let remote_at = |ip| {
            if ip == server.ip() {
                server
            } else {
                SocketAddr::new(ip, server.port())
            }
        };
        let mut routes = KVec::new();
        pairs(
            &locals,
            &mut settings.servers.group_of(server.ip()),
            |local, ip| match pinned {
                Some(pinned) if local.is_some_and(|local| local != pinned) => Ok(()),
                _ => {
                    let (local, remote) = (local.or(pinned), remote_at(ip));
                    routes.push(Route { local, remote }, GFP_KERNEL)
                }
            },
        )?;
        if routes.is_empty() && pinned.is_some() {
            // The address is no longer listed, or is gone. It may reach any of the server's.
            for ip in settings.servers.group_of(server.ip()) {
                let (local, remote) = (pinned, remote_at(ip));
                routes.push(Route { local, remote }, GFP_KERNEL)?;
            }
        } else if *routes == [Route::to(server)] {
            routes.clear();
        }

        let (now, state) = (Moment::now().ms(), &mut *self.state.lock());
        (state.paths).retain(|path| path.probes > 0 || path.is_current(now));
        for &route in routes.iter() {
            match state.find(route) {
                Some(path) => path.considered = now,
                None => state.paths.push(Path::new(route, now), GFP_KERNEL)?,
            }
        }
        Ok(routes)
    }

    fn count(self: &Arc<Self>, state: &mut PathTable, route: Route, used: Use) -> Claim {
        let counted = state.find(route).map(|path| {
            *path.users(used) = path.users(used).saturating_add(1);
            (self.clone(), used)
        });
        Claim { route, counted }
    }

    pub(super) fn claim(self: &Arc<Self>, route: Route) -> Claim {
        self.count(&mut self.state.lock(), route, Use::Connection)
    }

    /// Claims the path for a new connection to `server`, other than `avoid` if there is one.
    pub(super) fn choose(
        self: &Arc<Self>,
        routes: &Routes,
        server: SocketAddr,
        avoid: Option<Route>,
    ) -> Claim {
        let state = &mut *self.state.lock();
        let route = state.among(routes).choose(server, avoid);
        self.count(state, route, Use::Connection)
    }

    /// What the connection to `server` that has the claim `own` should do for the balance. It stays
    /// unless it `may_move`, or the administrator lets sent calls move.
    pub(super) fn advise(
        self: &Arc<Self>,
        routes: &Routes,
        server: SocketAddr,
        own: &mut Claim,
        may_move: bool,
    ) -> Option<Advice> {
        let (now, state) = (Moment::now().ms(), &mut *self.state.lock());
        let may_move = may_move || state.settings.move_sent_calls;
        let (route, used) = state
            .among(routes)
            .advise(now, server, own.route, may_move)?;
        if used == Use::Probe {
            return Some(Advice::Probe(self.count(state, route, used)));
        }
        own.release(state);
        Some(Advice::Move(self.count(state, route, used)))
    }

    pub(super) fn any_up(&self, routes: &Routes) -> bool {
        self.state.lock().among(routes).best(None).is_some()
    }

    fn update(&self, route: Route, change: impl FnOnce(&mut Path<Reason>)) {
        self.state.lock().find(route).map(change);
    }

    pub(super) fn succeeded(&self, route: Route) {
        self.update(route, |path| path.health.succeeded(Moment::now().ms()));
    }

    pub(super) fn failed(&self, route: Route, reason: Reason) {
        self.update(route, |path| {
            path.last_error = Some(reason);
            path.health.failed(Moment::now().ms(), reason.blames_path());
        });
    }

    pub(super) fn carried(&self, route: Route, sent: u64, received: u64) {
        self.update(route, |path| {
            (path.sent, path.received) = (
                path.sent.wrapping_add(sent),
                path.received.wrapping_add(received),
            );
        });
    }
}

impl PerNet for Paths {
    type Key = Key;

    const DIRECTORY: &'static CStr = c"net/rpcrdma";
    const KEYS: &'static [(&'static CStr, Key)] = &[
        (c"local_addresses", Key::Locals),
        (c"server_addresses", Key::Servers),
        (c"move_sent_calls", Key::MoveSentCalls),
        (c"traffic_class", Key::TrafficClass),
    ];

    fn new() -> Result<Arc<Self>> {
        Self::create()
    }

    fn show(&self, key: Key, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.lock().settings.show(key, f)
    }

    fn store(&self, name: &CStr, key: Key, text: &[u8]) -> Result {
        let settings = &mut self.state.lock().settings;
        if let Err(refusal) = settings.set(key, text) {
            log::client(format_args!(
                "net.rpcrdma.{} is unchanged: {refusal}",
                Word(name.to_bytes())
            ));
            return Err(EINVAL);
        }
        if settings.has_paths() {
            self.used.store(true, Relaxed);
        }
        Ok(())
    }
}

/// Writes a line for each path of each namespace.
pub(crate) fn show(f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let now = Moment::now().ms();
    pernet::for_each(|net, paths: &Paths| {
        let state = paths.state.lock();
        let mut known = state.paths.iter().filter(|path| path.is_current(now));
        known.try_for_each(|path| {
            match path.route.local {
                Some(local) => write!(f, "net={net} local={local}")?,
                None => write!(f, "net={net} local=any")?,
            }
            write!(
                f,
                " remote={} state={}",
                path.route.remote,
                path.health.name(now)
            )?;
            write!(
                f,
                " connections={} bytes_sent={} bytes_received={}",
                path.connections, path.sent, path.received
            )?;
            writeln!(
                f,
                " last_error=\"{}\"",
                path.last_error.unwrap_or(Reason::Other("none"))
            )
        })
    })
}
