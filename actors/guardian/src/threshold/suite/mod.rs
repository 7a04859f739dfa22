//! Every call into the `frost` crates, behind one trait for both schemes. Bytes go in and out.
//!
//! A guardian's *place* is its index among the holders. FROST knows it by that number plus one.

mod convert;
mod frost;
mod generate;
pub(crate) mod interface;
mod reshare;
mod session;
