// SPDX-License-Identifier: GPL-2.0

//! A way to wake a task from an interrupt.

/// # Safety
///
/// [`Doorbell::ring`] must be safe to call in a hard interrupt: it must not sleep, nor take a lock
/// that anybody holds with interrupts on.
pub(crate) unsafe trait Doorbell: Send + Sync + 'static {
    fn ring(&self);
}
