//! Storage for lanes and scopes, in which an id stays valid until its value is removed.

use std::ops::{Index, IndexMut};

const REMOVED: &str = "the scheduler keeps no id of an evicted lane or scope";

#[derive(Debug)]
pub(super) struct Slab<T> {
    slots: Vec<Option<T>>,
    /// The empty slots, which are filled before `slots` grows.
    free: Vec<usize>,
}

impl<T> Slab<T> {
    pub fn new() -> Slab<T> {
        Slab { slots: Vec::new(), free: Vec::new() }
    }

    pub fn insert(&mut self, value: T) -> usize {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[id] = Some(value);
        id
    }

    pub fn remove(&mut self, id: usize) -> T {
        self.free.push(id);
        self.slots[id].take().expect(REMOVED)
    }

    /// The ids of the values for which `select` is true.
    pub fn ids(&self, select: impl Fn(&T) -> bool) -> Vec<usize> {
        (0..self.slots.len()).filter(|&id| self.slots[id].as_ref().is_some_and(&select)).collect()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    fn index(&self, id: usize) -> &T {
        self.slots[id].as_ref().expect(REMOVED)
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    fn index_mut(&mut self, id: usize) -> &mut T {
        self.slots[id].as_mut().expect(REMOVED)
    }
}
