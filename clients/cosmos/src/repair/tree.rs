//! Mends one store's trees in rounds: each sweep proves the last round's writes, and finds what the
//! closed breaches were hiding.

use reknit_driver::Error;
use reknit_iavl::{Breach, Hash, Limits, Mender, Piece, Sweep, TreeSource, compare_index};
use reknit_kv::KeyRange;

use super::draft::Draft;
use crate::files::APP;
use crate::trees::Top;

/// Each round goes at least one level deeper, or closes thousands of breaches.
const MAX_ROUNDS: usize = 256;
const MAX_BREACHES_PER_ROUND: usize = 20_000;

/// Mends the trees of `roots`. `sound` holds the pieces that need no sweep, and gains more. Gives
/// the oldest version that is known not to be whole, if any is.
pub fn mend(
    draft: &mut Draft<'_>,
    store: &str,
    roots: &[(u64, Hash)],
    limits: Limits,
    sound: &mut Vec<Piece>,
) -> Result<Option<u64>, Error> {
    let (cancel, newest) = (draft.cancel, roots.last().map_or(0, |(version, _)| *version));
    let sources = draft.sources.iter().map(|source| -> TreeSource<'_> {
        Box::new(move |version, from| source.path(store, version, from))
    });
    let sources: Vec<_> = sources.collect();
    // A breach that could not be closed is tried once more only when nothing else is left to do.
    let mut tried: Vec<Piece> = Vec::new();
    let mut has_progress_since_retry = false;
    for _ in 0..MAX_ROUNDS {
        let tree = draft.files.app().tree(store);
        let Top { mut breaches, mut wrong_keys, pieces, faults, .. } =
            Top::sweep(&tree, roots, limits, cancel)?;
        let mut is_whole = faults == 0;
        for piece in pieces {
            if sound.contains(&piece) || breaches.len() > MAX_BREACHES_PER_ROUND {
                continue;
            }
            let sweep = Sweep::run(
                &tree,
                std::slice::from_ref(&piece),
                Limits { piece_size: 0, ..limits },
                cancel,
            )?;
            if sweep.faults() == 0 {
                sound.push(piece);
            }
            is_whole &= sweep.faults() == 0;
            breaches.extend(sweep.breaches);
            wrong_keys.extend(sweep.wrong_keys);
        }
        if is_whole {
            return Ok(None);
        }

        let mut mender = Mender::new(&tree, roots, &sources, cancel);
        if breaches.is_empty() {
            wrong_keys.into_iter().try_for_each(|id| mender.correct_key(id))?;
        }
        let mut open: Vec<&Piece> = Vec::new();
        for Breach { piece, .. } in breaches.iter().filter(|breach| !tried.contains(&breach.piece))
        {
            let mut is_restored = false;
            for (version, hash) in roots.iter().filter(|(_, hash)| *hash == piece.hash) {
                is_restored |= mender.restore_reference(*version, hash)?;
            }
            if !is_restored {
                open.push(piece);
            }
        }
        mender.close(&open)?;
        let writes = mender.into_writes();
        tried.extend(open.into_iter().cloned());
        if writes.is_empty() {
            if !std::mem::take(&mut has_progress_since_retry) {
                return Ok(Some(
                    breaches.iter().map(|breach| breach.suspect.version).fold(newest, u64::min),
                ));
            }
            tried.clear();
            continue;
        }
        has_progress_since_retry = true;
        writes.iter().try_for_each(|write| draft.write(APP, write))?;
        draft.written.nodes += writes.len() as u64;
        draft.flush()?;
    }
    Ok(Some(newest))
}

/// Makes the fast index that of a whole tree. The pieces in `indexed` are known to agree with it.
pub fn mend_index(
    draft: &mut Draft<'_>,
    store: &str,
    root: (u64, Hash),
    limits: Limits,
    indexed: &[Piece],
) -> Result<(), Error> {
    let (tree, cancel) = (draft.files.app().tree(store), draft.cancel);
    let pieces = Top::sweep(&tree, &[root], limits, cancel)?.pieces;
    let mut correct = |write| {
        draft.written.flat += 1;
        draft.write(APP, &write)
    };
    if root.1 == reknit_iavl::empty_hash() {
        compare_index(&tree, &Sweep::default(), &KeyRange::ALL, &mut correct)?;
    }
    for piece in pieces.iter().filter(|piece| !indexed.contains(piece)) {
        let sweep = Sweep::run(&tree, std::slice::from_ref(piece), Limits::default(), cancel)?;
        if sweep.faults() == 0 {
            compare_index(&tree, &sweep, &piece.keys, &mut correct)?;
        }
    }
    Ok(())
}
