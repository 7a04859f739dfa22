//! The clients that reknit knows.

use reknit_driver::Registry;

/// One line for each client. The last takes any database.
#[rustfmt::skip]
pub const CLIENTS: Registry = Registry(&[
    &reknit_cosmos::Cosmos,
    &reknit_besu::Besu,
    &reknit_fukuii::Fukuii,
    &reknit_geth::Geth,
    &reknit_other::OtherClient,
]);
