//! The clients that reknit knows.

use reknit_driver::Registry;

/// One line for each client. geth is last, since it takes any Pebble or LevelDB database.
#[rustfmt::skip]
pub const CLIENTS: Registry = Registry(&[
    &reknit_cosmos::Cosmos,
    &reknit_fukuii::Fukuii,
    &reknit_geth::Geth,
]);
