//! Mends all but the state: blocks, notes, journal, histories and indexes.

mod blocks;
mod config;
mod history;
mod history_copy;
mod indexes;
mod journal;
mod lost_end;
mod notes;
mod remote;
mod thaw;

pub use self::blocks::mend_blocks;
pub use self::history::{mend_histories, start_histories_afresh};
pub use self::indexes::reset_indexes;
pub use self::journal::{drop_journal, mend_journal};
pub use self::notes::{mend_disk_state_id, mend_notes};
pub use self::thaw::thaw;
