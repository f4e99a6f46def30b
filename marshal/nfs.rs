// SPDX-License-Identifier: GPL-2.0

//! The little that the transport has to know of NFS's procedures.

use super::xdr::{word_at, UNIT};

/// The bytes of an RPC call up to and with its procedure.
pub(crate) const CALL_START: usize = 6 * UNIT;

const NFS: u32 = 100_003;
const NFS_ACL: u32 = 100_227;

/// The program, its version and the procedure.
fn callee(rpc: &[u8]) -> Option<(u32, u32, u32)> {
    let [program, version, procedure] = [3 * UNIT, 4 * UNIT, 5 * UNIT].map(|at| word_at(rpc, at));
    Some((program?, version?, procedure.unwrap_or(0)))
}

/// Whether `rpc` calls an NFSv3 procedure none of whose arguments may be in a Read chunk: any but
/// WRITE and SYMLINK (RFC 8267, section 4). Judging the argument itself would take an NFS parser.
pub(crate) fn has_no_item(rpc: &[u8]) -> bool {
    matches!(callee(rpc), Some((NFS, 3, procedure)) if !matches!(procedure, 7 | 10))
}

/// Whether a server may run `rpc` twice without harm: it is a null call, or an NFSv3 procedure that
/// changes nothing. WRITE is not, since a late second run could overwrite newer data.
pub(crate) fn is_repeatable(rpc: &[u8]) -> bool {
    matches!(
        callee(rpc),
        Some((_, _, 0) | (NFS, 3, 1 | 3..=6 | 16..=21) | (NFS_ACL, 3, 1))
    )
}
