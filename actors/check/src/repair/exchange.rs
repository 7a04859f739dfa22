//! Puts a plan's new files in place, if they fit and nothing has changed since it was made.

use std::collections::BTreeMap;

use reknit_lsm::{Rewrite, Swap, free_space};

use super::annexes::Annexes;
use super::held::Held;
use crate::error::Error;

const MB: u64 = 1_000_000;

/// All that a repair writes in geth's folders.
pub struct NewFiles {
    pub engine: Rewrite,
    pub annexes: Option<Annexes>,
}

impl NewFiles {
    pub fn bytes(&self) -> u64 {
        let annexes = self.annexes.iter().flat_map(Annexes::bytes);
        self.engine.bytes() + annexes.map(|(_, bytes)| bytes).sum::<u64>()
    }

    pub fn exchange(
        &self,
        held: &mut Held,
        note: serde_json::Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Swap, Error> {
        held.lock_for_writing()?;
        Swap::clear_scratch(held.folder()).map_err(Error::write)?;
        if self.engine.is_outdated() {
            return Err(Error::Changed);
        }
        self.ensure_room(held)?;
        let annexes: Vec<_> = self.annexes.iter().flat_map(|own| own.list(is_cancelled)).collect();
        let swap = Swap::prepare(&self.engine, &annexes, note, is_cancelled);
        let mut swap = swap.map_err(Error::write)?;
        swap.finish().map_err(Error::write)?;
        Ok(swap)
    }

    /// The freezers are often on a disk of their own.
    fn ensure_room(&self, held: &Held) -> Result<(), Error> {
        let annexes = self.annexes.iter().flat_map(Annexes::bytes);
        let mut needs: BTreeMap<u64, u64> = BTreeMap::new();
        for (folder, bytes) in annexes.chain([(held.folder().to_owned(), self.engine.bytes())]) {
            let (device, free) = free_space(&folder)?;
            let needed = needs.entry(device).or_default();
            *needed += bytes;
            if *needed > free {
                return Err(Error::NoSpace { needed: needed.div_ceil(MB), free: free / MB });
            }
        }
        Ok(())
    }
}
