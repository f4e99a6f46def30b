// SPDX-License-Identifier: GPL-2.0

//! A stand-in for the kernel's `#[pin_data]`.

use proc_macro::TokenStream;

/// Takes the `#[pin]` marks off a struct. In the model, nothing minds being moved.
#[proc_macro_attribute]
pub fn pin_data(_: TokenStream, item: TokenStream) -> TokenStream {
    let plain = item.to_string().replace("#[pin]", "");
    plain.parse().expect("a struct")
}
