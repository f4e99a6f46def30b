// SPDX-License-Identifier: GPL-2.0

//! Which calls may run twice.

use crate::marshal::nfs::is_repeatable;

fn repeatable(program: u32, version: u32) -> Vec<u32> {
    let call = |procedure| [1, 0, 2, program, version, procedure].map(u32::to_be_bytes);
    Vec::from_iter((0..30).filter(|&procedure| is_repeatable(call(procedure).as_flattened())))
}

#[test]
fn only_calls_that_change_nothing_are_repeatable() {
    // NULL, GETATTR, LOOKUP, ACCESS, READLINK and READ; READDIR to COMMIT (RFC 1813, section 3).
    assert_eq!(
        repeatable(100_003, 3),
        [0, 1, 3, 4, 5, 6, 16, 17, 18, 19, 20, 21]
    );
    assert_eq!(repeatable(100_227, 3), [0, 1]);
    assert_eq!(repeatable(100_003, 4), [0]);
}
