//! Finds sorted ids in the outlines of a folder.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use alloy_primitives::hex;

use crate::id::{Id, Tagged};
use crate::pages::{self, LEAVES, PARENTS, Page};
use crate::record::Record;

/// Adjoining pages that are read in one call.
const PAGES_PER_READ: usize = 32;

/// What `OutlineWriter`s have left in a folder. Any of its files may be absent or damaged.
pub struct Outlines {
    pub(crate) parents: OutlineSet,
    pub(crate) leaves: OutlineSet,
}

impl Outlines {
    /// Lists the files.
    pub fn open(folder: &Path) -> Self {
        let [parents, leaves] = [PARENTS, LEAVES].map(|name| OutlineSet::open(&folder.join(name)));
        Self { parents, leaves }
    }

    /// Whether there is no outline at all.
    pub fn is_empty(&self) -> bool {
        self.parents.0.is_empty() && self.leaves.0.is_empty()
    }
}

/// Files, each by its first id.
pub(crate) struct OutlineSet(Vec<(Id, PathBuf)>);

impl OutlineSet {
    fn open(folder: &Path) -> Self {
        let named = |entry: fs::DirEntry| {
            let first = hex::decode_to_array(entry.file_name().to_str()?).ok()?;
            Some((Id::from_bytes(&first), entry.path()))
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<(Id, PathBuf)> = entries.filter_map(named).collect();
        files.sort_unstable();
        Self(files)
    }

    /// Visits the record of each of `wanted` that has one, with its index. `wanted` is in order.
    pub fn find(&self, wanted: &[Tagged], visit: &mut impl FnMut(usize, Record<'_>)) {
        let mut search = Search { wanted, next: 0, bytes: Vec::new() };
        while let Some(id) = search.next_id() {
            let after = self.0.partition_point(|(first, _)| *first <= id);
            let end = self.0.get(after).map(|(first, _)| *first);
            if let Some((_, path)) = self.0[..after].last()
                && let Ok(file) = File::open(path)
                && let Some(pages) = pages::read_index(&file)
            {
                search.in_file(&file, &pages, end, visit);
            }
            search.skip_to(end);
        }
    }
}

struct Search<'a> {
    wanted: &'a [Tagged],
    /// The first of them that has not been looked for.
    next: usize,
    bytes: Vec<u8>,
}

impl Search<'_> {
    #[inline]
    fn next_id(&self) -> Option<Id> {
        self.wanted.get(self.next).map(|wanted| wanted.id())
    }

    /// Gives up on the ids before `end`. With none, on all.
    fn skip_to(&mut self, end: Option<Id>) {
        self.next += count_before(&self.wanted[self.next..], end);
    }

    /// Looks for the ids before `end`.
    fn in_file(
        &mut self,
        file: &File,
        pages: &[Page],
        end: Option<Id>,
        visit: &mut impl FnMut(usize, Record<'_>),
    ) {
        let end_of = |page: usize| pages.get(page + 1).map(|next| next.first).or(end);
        while let Some(id) = self.next_id().filter(|id| is_before(*id, end))
            && let Some(first) = pages.partition_point(|page| page.first <= id).checked_sub(1)
        {
            let (mut last, mut rest) = (first, &self.wanted[self.next..]);
            while last + 1 < pages.len().min(first + PAGES_PER_READ) {
                rest = &rest[count_before(rest, end_of(last))..];
                if rest.first().is_none_or(|wanted| !is_before(wanted.id(), end_of(last + 1))) {
                    break;
                }
                last += 1;
            }
            self.in_pages(file, &pages[first..=last], visit);
            self.skip_to(end_of(last));
        }
    }

    fn in_pages(&mut self, file: &File, pages: &[Page], visit: &mut impl FnMut(usize, Record<'_>)) {
        self.bytes.resize(pages.iter().map(|page| page.length).sum(), 0);
        if file.read_exact_at(&mut self.bytes, pages[0].offset).is_err() {
            return;
        }
        for page in pages {
            let mut records =
                &self.bytes[(page.offset - pages[0].offset) as usize..][..page.length];
            if !page.is_sound(records) {
                continue;
            }
            while let Some(record) = Record::take(&mut records) {
                while let Some(id) = self.next_id().filter(|id| *id <= record.id) {
                    if id == record.id {
                        visit(self.next, record);
                    }
                    self.next += 1;
                }
            }
        }
    }
}

#[inline]
fn is_before(id: Id, end: Option<Id>) -> bool {
    end.is_none_or(|end| id < end)
}

fn count_before(wanted: &[Tagged], end: Option<Id>) -> usize {
    wanted.iter().take_while(|wanted| is_before(wanted.id(), end)).count()
}
