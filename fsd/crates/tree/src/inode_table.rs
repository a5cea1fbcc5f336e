//! Inodes by number, with almost no memory besides their own.
//!
//! Numbers are given out in order, so neighbours share a page. A plain `BTreeMap` that is filled in
//! order stays half empty.

use std::collections::BTreeMap;

use crate::inode::{Ino, Inode};

const NUMBERS_PER_PAGE: u64 = 64;
const GROWTH: usize = 8;

#[derive(Default)]
pub struct InodeTable {
    /// Each page is sorted, and none is empty.
    pages: BTreeMap<u64, Vec<Inode>>,
    count: usize,
}

fn position(page: &[Inode], ino: Ino) -> Result<usize, usize> {
    page.binary_search_by_key(&ino, |inode| inode.ino)
}

impl InodeTable {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, ino: Ino) -> Option<&Inode> {
        let page = self.pages.get(&(ino / NUMBERS_PER_PAGE))?;
        Some(&page[position(page, ino).ok()?])
    }

    pub fn get_mut(&mut self, ino: Ino) -> Option<&mut Inode> {
        let page = self.pages.get_mut(&(ino / NUMBERS_PER_PAGE))?;
        let at = position(page, ino).ok()?;
        Some(&mut page[at])
    }

    /// In order of number, starting at `first`.
    pub fn iter_from(&self, first: Ino) -> impl Iterator<Item = &Inode> {
        let pages = self.pages.range(first / NUMBERS_PER_PAGE..);
        pages
            .flat_map(|(_, page)| page)
            .skip_while(move |inode| inode.ino < first)
    }

    /// Its number must be free.
    pub fn insert(&mut self, inode: Inode) {
        let page = self.pages.entry(inode.ino / NUMBERS_PER_PAGE).or_default();
        let at = position(page, inode.ino).expect_err("the number is free");
        if page.len() == page.capacity() {
            page.reserve_exact(page.len().clamp(1, GROWTH));
        }
        page.insert(at, inode);
        self.count += 1;
    }

    pub fn remove(&mut self, ino: Ino) -> Option<Inode> {
        let number = ino / NUMBERS_PER_PAGE;
        let page = self.pages.get_mut(&number)?;
        let inode = page.remove(position(page, ino).ok()?);
        if page.is_empty() {
            self.pages.remove(&number);
        } else if page.capacity() - page.len() > page.len().min(GROWTH) {
            page.shrink_to_fit();
        }
        self.count -= 1;
        Some(inode)
    }
}
