//! Which worker holds each item of a list, such as the training rows.

/// A worker numbers its own items from zero, in the order of the list.
#[derive(Default)]
pub struct Placement {
    /// For each item.
    places: Vec<Place>,
    /// For each worker, its items.
    items: Vec<Vec<u32>>,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub worker: u32,
    /// The item's number on that worker.
    pub index: u32,
}

impl Placement {
    pub fn new(n_workers: usize, owners: impl Iterator<Item = u32>) -> Self {
        let mut items = vec![Vec::new(); n_workers];
        let mut places = Vec::new();
        for (item, worker) in (0..).zip(owners) {
            let of_worker: &mut Vec<u32> = &mut items[worker as usize];
            places.push(Place { worker, index: of_worker.len() as u32 });
            of_worker.push(item);
        }
        Self { places, items }
    }

    /// The placement of a list of these items.
    pub fn of_list(&self, list: &[u32]) -> Self {
        Self::new(self.n_workers(), list.iter().map(|&item| self.place(item).worker))
    }

    pub fn n_items(&self) -> usize {
        self.places.len()
    }

    pub fn n_workers(&self) -> usize {
        self.items.len()
    }

    /// The workers that hold any item.
    pub fn holders(&self) -> impl Iterator<Item = usize> {
        (0..self.n_workers()).filter(|&worker| !self.items[worker].is_empty())
    }

    pub fn place(&self, item: u32) -> Place {
        self.places[item as usize]
    }

    pub fn items_of(&self, worker: usize) -> &[u32] {
        &self.items[worker]
    }

    /// A worker's share of `values`, which has one for each item.
    pub fn share<T: Copy>(&self, worker: usize, values: &[T]) -> Vec<T> {
        self.items[worker].iter().map(|&item| values[item as usize]).collect()
    }

    /// The value of each item, from the share of each of the [`Self::holders`].
    pub fn join<T: Copy>(&self, shares: &[impl AsRef<[T]>]) -> Vec<T> {
        let mut by_worker: Vec<&[T]> = vec![&[]; self.n_workers()];
        for (worker, share) in self.holders().zip(shares) {
            by_worker[worker] = share.as_ref();
        }
        self.places.iter().map(|place| by_worker[place.worker as usize][place.index as usize]).collect()
    }
}
