//! Ends the process if one of parity-db's own threads panics.
//!
//! parity-db does not notice. It would lose that thread's commit and report success, or block the
//! next commits for ever. Ending here is as safe as a crash.

use crate::logging;

pub fn end_on_it() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_in_parity = panic.location().is_some_and(|at| at.file().contains("parity-db"));
        // Its threads have no name. On ours, the store catches the panic and returns an error.
        if !is_in_parity || std::thread::current().name().is_some() {
            return report(panic);
        }
        logging::fatal(&anyhow::anyhow!(
            "a database in the data directory is damaged (parity-db {}): run `reknit store rebuild` \
             with the same --datadir",
            panic.to_string().replace('\n', " ")
        ));
        std::process::exit(1);
    }));
}
