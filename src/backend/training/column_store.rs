//! The memory of cached columns: one mapping, in which each column has a *slot*.
//!
//! Only the pages that are written cost anything. Huge pages take a fifth of the time of ordinary ones to fill.

use std::marker::PhantomData;

use memmap2::MmapMut;

use crate::numeric::simd::Real;

#[derive(Default)]
pub struct ColumnStore<T> {
    memory: Option<MmapMut>,
    n_rows: usize,
    element: PhantomData<T>,
}

impl<T: Real> ColumnStore<T> {
    /// From now on columns have so many rows. Returns the number of slots, which is zero if the system refuses the memory.
    pub fn arrange(&mut self, n_rows: usize, budget_bytes: usize) -> usize {
        self.n_rows = n_rows;
        // A product over the active rows seldom has a column that is not one of them.
        let bytes = budget_bytes.min(size_of::<T>().saturating_mul(n_rows).saturating_mul(n_rows));
        if self.memory.as_ref().is_none_or(|memory| memory.len() < bytes) {
            self.memory = None;
            self.memory = MmapMut::map_anon(bytes / size_of::<T>() * size_of::<T>()).ok();
            #[cfg(target_os = "linux")]
            if let Some(memory) = &self.memory {
                _ = memory.advise(memmap2::Advice::HugePage);
            }
        }
        self.memory.as_ref().map_or(0, |memory| memory.len() / size_of::<T>() / n_rows.max(1))
    }

    pub fn column(&self, slot: usize) -> &[T] {
        let values: &[T] = bytemuck::cast_slice(self.memory.as_deref().unwrap_or_default());
        &values[slot * self.n_rows..][..self.n_rows]
    }

    /// The columns in these slots, which ascend.
    pub fn columns_mut(&mut self, slots: &[usize]) -> Vec<&mut [T]> {
        let Some(memory) = &mut self.memory else { return Vec::new() };
        let mut columns = bytemuck::cast_slice_mut(memory).chunks_exact_mut(self.n_rows.max(1));
        let mut n_passed = 0;
        let take = |&slot: &usize| {
            let column = columns.nth(slot - n_passed);
            n_passed = slot + 1;
            column.expect("the slot is within the mapping")
        };
        slots.iter().map(take).collect()
    }
}
