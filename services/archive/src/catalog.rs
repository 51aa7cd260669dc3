//! The repository's places, as last read or written.

use crate::repository::Repository;
use anyhow::Context;
use devral_cluster::archive::{Break, PLACE_FORMAT, Place};
use devral_format::stored::{self, Field, Unreadable};
use std::{cell::RefCell, collections::BTreeMap};
use tokio::sync::Mutex;

#[derive(Clone, Default)]
pub struct Listing {
    pub places: Vec<Place>,
    /// Why each of the others cannot be used.
    pub unreadable: Vec<String>,
}

pub struct Damage {
    pub backups: Vec<String>,
    pub breaks: Vec<Break>,
}

impl Damage {
    pub fn mark(&self, place: &mut Place) {
        for backup in &mut place.backups {
            backup.damaged = self.backups.contains(&backup.label);
        }
        place.breaks.clone_from(&self.breaks);
    }
}

pub struct Catalog {
    repository: Repository,
    known: RefCell<Option<Listing>>,
    /// What a verification has found in other clusters' places, which are never written to.
    foreign: RefCell<BTreeMap<String, Damage>>,
    turn: Mutex<()>,
}

impl Catalog {
    pub fn new(repository: Repository) -> Self {
        Self {
            repository,
            known: RefCell::default(),
            foreign: RefCell::default(),
            turn: Mutex::default(),
        }
    }

    /// Nothing until the repository has been read once.
    pub fn known(&self) -> Option<Listing> {
        self.known.borrow().clone()
    }

    pub fn places(&self) -> Vec<Place> {
        self.known().unwrap_or_default().places
    }

    pub async fn read(&self) -> anyhow::Result<Vec<Place>> {
        let _turn = self.turn.lock().await;
        let mut listing = Listing::default();
        let read = async {
            for folder in self.repository.folders().await? {
                match self
                    .repository
                    .description(&folder)
                    .await?
                    .as_deref()
                    .map(parse)
                {
                    // A copy of a folder, under another name, is a place of its own.
                    Some(Ok(place)) => listing.places.push(Place {
                        name: folder,
                        ..place
                    }),
                    Some(Err(error)) => listing
                        .unreadable
                        .push(format!("{folder}/place.json: {error}")),
                    None => {}
                }
            }
            anyhow::Ok(())
        };
        let location = &self.repository.0.location;
        read.await
            .with_context(|| format!("cannot read the repository, {location}"))?;
        listing.places.sort_by_key(|place| place.begun);
        for place in &mut listing.places {
            if let Some(damage) = self.foreign.borrow().get(&place.name) {
                damage.mark(place);
            }
        }
        self.known.replace(Some(listing));
        Ok(self.places())
    }

    pub fn remember(&self, name: &str, damage: Damage) {
        self.foreign.borrow_mut().insert(name.to_owned(), damage);
    }

    pub async fn add(&self, place: Place) -> anyhow::Result<Place> {
        let _turn = self.turn.lock().await;
        self.write(place).await
    }

    /// Changes a place in the repository first, and here only if that worked.
    pub async fn amend(
        &self,
        name: &str,
        change: impl FnOnce(&mut Place),
    ) -> anyhow::Result<Place> {
        let _turn = self.turn.lock().await;
        let place = self.places().into_iter().find(|place| place.name == name);
        let mut place: Place =
            place.with_context(|| format!("{name} has gone from the repository"))?;
        change(&mut place);
        self.write(place).await
    }

    async fn write(&self, place: Place) -> anyhow::Result<Place> {
        self.repository.describe(&place).await?;
        let mut known = self.known.borrow_mut();
        let places: &mut Vec<Place> = &mut known.get_or_insert_default().places;
        places.retain(|other| other.name != place.name);
        places.push(place.clone());
        places.sort_by_key(|place| place.begun);
        Ok(place)
    }
}

fn parse(json: &[u8]) -> Result<Place, Unreadable> {
    stored::from_json(json, Field::Format, PLACE_FORMAT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_of_format_1_opens_whole_and_a_later_one_is_refused() {
        let stored: &str = include_str!("../tests/place-1.json");
        assert_eq!(
            serde_json::to_value(parse(stored.as_bytes()).unwrap()).unwrap(),
            stored.parse::<serde_json::Value>().unwrap()
        );
        let later = parse(br#"{"format": 2}"#).unwrap_err();
        assert!(later.to_string().contains("newer image"));
    }
}
