//! What lets releases work side by side. Each part announces what it can do, a feature that needs
//! them all starts once all have it, and readers keep or skip what they do not know.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Something that not every release can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ability {
    /// Takes the heartbeat from status streams, and so needs none in the record.
    Pulse,
}

impl Ability {
    const ALL: [Self; 1] = [Self::Pulse];

    fn name(self) -> &'static str {
        match self {
            Self::Pulse => "pulse",
        }
    }
}

/// Abilities by name, so that those of a later release can be read. Release 0.1 has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities(BTreeSet<String>);

impl Abilities {
    pub fn of_this_release() -> Self {
        Self(Ability::ALL.map(|one| one.name().to_owned()).into())
    }

    pub(crate) fn has(&self, ability: Ability) -> bool {
        self.0.contains(ability.name())
    }

    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// The query string with which a watcher announces them.
    pub fn to_query(&self) -> String {
        let pairs: Vec<String> = self.0.iter().map(|name| format!("can={name}")).collect();
        pairs.join("&")
    }

    pub fn from_query(query: &str) -> Self {
        let names = query.split('&').filter_map(|p| p.strip_prefix("can="));
        Self(names.map(str::to_owned).collect())
    }
}

/// Fields that a later release added. They are written back as they were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaterFields(BTreeMap<String, Value>);

/// Reads a field that a later release may have extended. One that makes no sense counts as absent,
/// so that the rest of the message is still heard.
pub(crate) fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    field: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abilities_survive_a_query_and_unknown_ones_do_no_harm() {
        let ours = Abilities::of_this_release();
        assert_eq!(Abilities::from_query(&ours.to_query()), ours);
        let later = Abilities::from_query("can=fly&can=pulse&other=1");
        assert_eq!(ours.shared_with(&later), ours);
        assert!(!Abilities::from_query("").has(Ability::Pulse));
    }
}
