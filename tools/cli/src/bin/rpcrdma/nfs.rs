// SPDX-License-Identifier: GPL-2.0

//! The little NFS that it takes to ask a server about an export.

use rpcrdma::{Client, NFS_PROGRAM, Result};
use rpcrdma_conform::nfs::{status, v3};

/// Splits what fstab calls a device, `HOST:/PATH`, and undoes its escapes. A bare host has no path.
pub fn split_export(text: &str) -> (&str, Option<String>) {
    let Some(colon) = text.find(":/") else {
        return (text, None);
    };
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\134", r"\")];
    let path = text[colon + 1..].trim_end().to_owned();
    let undo = |path: String, (escape, plain)| path.replace(escape, plain);
    (&text[..colon], Some(escapes.into_iter().fold(path, undo)))
}

/// A status of NFSv3, NFSv4 or MOUNT, with its meaning if it is a usual one.
pub fn describe(code: u32) -> String {
    let meaning = match code {
        0 => "OK",
        status::PERM => "PERM, not permitted",
        status::NOENT => "NOENT, no such directory",
        status::ACCES => "ACCES, access denied",
        status::NOTDIR => "NOTDIR, not a directory",
        status::STALE => "STALE, not exported",
        status::WRONGSEC => "WRONGSEC, needs another sec=",
        _ => return format!("status {code}"),
    };
    format!("status {code} ({meaning})")
}

/// The status of an NFSv3 GETATTR.
pub fn getattr(client: &mut Client, handle: &[u8]) -> Result<u32> {
    let mut call = client.begin(NFS_PROGRAM, 3, v3::GETATTR);
    call.opaque(handle);
    Ok(call.end()?.results().u32()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_of_fstab_is_a_host_and_a_path() {
        for (text, host, path) in [
            ("nas", "nas", None),
            ("nas:20050", "nas:20050", None),
            ("2001:db8::2", "2001:db8::2", None),
            ("nas:/", "nas", Some("/")),
            ("nas:20050:/a:/b\r", "nas:20050", Some("/a:/b")),
            ("[2001:db8::2]:/srv", "[2001:db8::2]", Some("/srv")),
            (r"nas:/my\040files\134040", "nas", Some(r"/my files\040")),
        ] {
            assert_eq!(split_export(text), (host, path.map(str::to_owned)));
        }
    }
}
