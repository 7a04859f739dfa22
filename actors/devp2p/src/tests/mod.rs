//! The dialler against a scripted listener. tests/interop runs it against a real geth.

mod discovery;
mod listener;
mod parsers;
mod source;
mod table;
mod wire;
