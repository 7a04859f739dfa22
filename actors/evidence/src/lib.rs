//! Start-up recovery of signed attestations, wire-compatible with Bifrost.
