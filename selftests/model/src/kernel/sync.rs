// SPDX-License-Identifier: GPL-2.0

//! Sharing, for tasks that all run on one thread.

use super::alloc::{allocate, Flags};
use super::{error::Result, init::PinInit};
use crate::{dice::broken, run};
use std::ops::{CoerceUnsized, Deref};
use std::{marker::Unsize, sync, sync::OnceLock};

pub(crate) struct Arc<T: ?Sized>(sync::Arc<T>);

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}

impl<T> Arc<T> {
    pub(crate) fn new(value: T, _: Flags) -> Result<Self> {
        allocate().map(|()| Self(sync::Arc::new(value)))
    }

    pub(crate) fn pin_init(init: impl PinInit<T>, flags: Flags) -> Result<Self> {
        Self::new(init.make()?, flags)
    }

    pub(crate) fn as_ptr(this: &Self) -> *const T {
        sync::Arc::as_ptr(&this.0)
    }

    /// # Safety
    ///
    /// The pointer must be from [`Arc::as_ptr`], and the caller must own a reference.
    pub(crate) unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: By the contract.
        Self(unsafe { sync::Arc::from_raw(pointer) })
    }

    pub(crate) fn ptr_eq(this: &Self, other: &Self) -> bool {
        sync::Arc::ptr_eq(&this.0, &other.0)
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub(crate) struct Mutex<T>(sync::Mutex<T>);
pub(crate) type SpinLock<T> = Mutex<T>;

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[allow(dead_code, reason = "the model registers no devices")]
    pub(crate) fn init(&self) {}

    pub(crate) fn lock(&self) -> sync::MutexGuard<'_, T> {
        (self.0.try_lock()).unwrap_or_else(|_| broken("a lock's holder waits for that lock"))
    }
}

macro_rules! new_mutex {
    ($value:expr) => {
        $crate::error::Result::<_>::Ok($crate::sync::Mutex::new($value))
    };
}

macro_rules! global_lock {
    (unsafe(uninit) static $name:ident: Mutex<$type:ty> = $value:expr;) => {
        static $name: $crate::sync::Mutex<$type> = $crate::sync::Mutex::new($value);
    };
}
pub(crate) use {global_lock, new_mutex, new_mutex as new_spinlock};

pub(crate) struct SetOnce<T>(OnceLock<T>);

impl<T> SetOnce<T> {
    pub(crate) fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn populate(&self, value: T) -> bool {
        self.0.set(value).is_ok()
    }

    pub(crate) fn as_ref(&self) -> Option<&T> {
        self.0.get()
    }

    pub(crate) fn copy(&self) -> Option<T>
    where
        T: Copy,
    {
        self.0.get().copied()
    }
}

pub(crate) struct Completion(OnceLock<()>);

impl Completion {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(OnceLock::new()))
    }

    pub(crate) fn complete_all(&self) {
        self.0.get_or_init(|| ());
    }

    pub(crate) fn wait_for_completion(&self) {
        run::wait_until(|| self.0.get().is_some());
    }
}

pub(crate) mod atomic {
    use std::{cell::Cell, ops::Add, ops::Sub};

    pub(crate) struct Relaxed;
    pub(crate) use self::{Relaxed as Acquire, Relaxed as Full, Relaxed as Release};

    #[repr(transparent)]
    pub(crate) struct Atomic<T>(Cell<T>);

    // SAFETY: Only the thread that holds the lock of `run` executes the module.
    unsafe impl<T> Sync for Atomic<T> {}

    impl<T: Copy> Atomic<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(Cell::new(value))
        }

        /// # Safety
        ///
        /// The value must be that of an `Atomic` which lives during `'a`.
        pub(crate) unsafe fn from_ptr<'a>(value: *mut T) -> &'a Self {
            // SAFETY: By the contract.
            unsafe { &*value.cast() }
        }

        pub(crate) fn as_ptr(&self) -> *mut T {
            self.0.as_ptr()
        }

        pub(crate) fn load(&self, _: Relaxed) -> T {
            self.0.get()
        }

        pub(crate) fn store(&self, value: T, _: Relaxed) {
            self.0.set(value);
        }
    }

    impl<T: Copy + Add<Output = T> + Sub<Output = T>> Atomic<T> {
        pub(crate) fn add(&self, amount: T, _: Relaxed) {
            self.0.set(self.0.get() + amount);
        }

        pub(crate) fn fetch_add(&self, amount: T, _: Relaxed) -> T {
            self.0.replace(self.0.get() + amount)
        }

        pub(crate) fn fetch_sub(&self, amount: T, _: Relaxed) -> T {
            self.0.replace(self.0.get() - amount)
        }
    }
}
