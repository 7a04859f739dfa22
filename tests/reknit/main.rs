//! Tests of the whole product. They are one binary, since linking each takes long.

mod besu;
mod common;
mod cosmos;
#[cfg(target_os = "linux")]
mod disk;
mod evidence;
mod explain;
#[cfg(target_os = "linux")]
mod flood;
mod follow;
mod fuzz_corpus;
mod guardian;
mod guardian_files;
mod guardian_host;
mod guardian_key;
mod guardian_mistakes;
mod heal;
mod healer;
mod help;
#[cfg(target_os = "linux")]
mod holes;
mod kills;
mod layout;
mod new_client;
mod node;
mod other_client;
mod prune;
mod repair_in_place;
mod search;
mod settings;
mod simulation;
mod store_damage;
mod store_harms;
mod stored_format;
