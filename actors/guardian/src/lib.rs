//! Guardian probes, the skip schedule and the signed roster.
