//! What is known of one device's speed: from the user's cache folder, or from a race in this process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::memory::lock;
use super::ranking::{Class, Ranking, RankingFiles};
use super::trials::{RaceResults, Trial};

pub struct Tuner {
    files: RankingFiles,
    /// It is held during a race, so that the device does nothing else meanwhile.
    known: Mutex<HashMap<Class, Knowledge>>,
}

#[derive(Clone)]
struct Knowledge {
    ranking: Option<Arc<Ranking>>,
    /// Whether a race has been tried. It may have run out of memory.
    has_raced: bool,
}

impl Tuner {
    pub fn new(files: RankingFiles) -> Self {
        Self { files, known: Mutex::default() }
    }

    /// The ranking, if there is one already.
    pub fn known(&self, class: Class) -> Option<Arc<Ranking>> {
        self.entry(&mut lock(&self.known), class).ranking.clone()
    }

    /// The ranking, from `race` if there is none yet.
    pub fn measured(
        &self,
        class: Class,
        race: impl FnOnce() -> Result<RaceResults, String>,
    ) -> Option<Arc<Ranking>> {
        let mut known = lock(&self.known);
        let knowledge = self.entry(&mut known, class);
        if knowledge.ranking.is_none() && !knowledge.has_raced {
            knowledge.has_raced = true;
            match race() {
                Ok(results) => knowledge.ranking = Some(self.keep(class, &results)),
                Err(cause) => log::debug!("the shaders were not timed: {cause}"),
            }
        }
        knowledge.ranking.clone()
    }

    /// Puts the results of another race in place of what is known.
    pub fn replace(&self, class: Class, results: &RaceResults) {
        let knowledge = Knowledge { ranking: Some(self.keep(class, results)), has_raced: true };
        lock(&self.known).insert(class, knowledge);
    }

    fn entry<'a>(&self, known: &'a mut HashMap<Class, Knowledge>, class: Class) -> &'a mut Knowledge {
        let read = || Knowledge { ranking: self.files.read(class).map(Arc::new), has_raced: false };
        known.entry(class).or_insert_with(read)
    }

    fn keep(&self, class: Class, results: &RaceResults) -> Arc<Ranking> {
        for Trial { tile, outcome } in &results.trials {
            if let Err(cause) = outcome {
                log::debug!("the tile {tile} is dropped: {cause}");
            }
        }
        let ranking = Ranking::of(results);
        self.files.write(class, &ranking);
        Arc::new(ranking)
    }
}
