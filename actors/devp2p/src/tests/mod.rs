//! The dialler against a scripted listener. tests/interop runs it against a real geth.

mod listener;
mod parsers;
mod source;
mod wire;
