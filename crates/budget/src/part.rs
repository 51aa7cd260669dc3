//! The parts of devral's stack, as a label names them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A data node.
    Store,
    Witness,
    Gate,
    /// The archiver of compose/archive.yaml.
    Archive,
    Replica,
    Distributor,
    /// The proxy of compose/https.yaml.
    Https,
    Prometheus,
    Grafana,
    /// One that this release does not know. It is devral's all the same, so it is no app.
    Unknown,
}

impl Part {
    pub const LABEL: &str = "devral.part";
    /// The store's voters.
    pub const NODES: [Part; 2] = [Part::Store, Part::Witness];

    pub fn from_label(value: &str) -> Part {
        match value {
            "store" => Part::Store,
            "witness" => Part::Witness,
            "gate" => Part::Gate,
            "archive" => Part::Archive,
            "replica" => Part::Replica,
            "distributor" => Part::Distributor,
            "https" => Part::Https,
            "prometheus" => Part::Prometheus,
            "grafana" => Part::Grafana,
            _ => Part::Unknown,
        }
    }

    pub fn is_node(self) -> bool {
        Part::NODES.contains(&self)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Part::Store => "store",
            Part::Witness => "witness",
            Part::Gate => "gate",
            Part::Archive => "archive",
            Part::Replica => "replica",
            Part::Distributor => "distributor",
            Part::Https => "https",
            Part::Prometheus => "prometheus",
            Part::Grafana => "grafana",
            Part::Unknown => "unknown part",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_shown_as_its_label_and_any_other_label_is_unknown() {
        for label in
            "store witness gate archive replica distributor https prometheus grafana".split(' ')
        {
            assert_eq!(Part::from_label(label).to_string(), label);
        }
        for label in ["", "Store", "cache"] {
            assert_eq!(Part::from_label(label), Part::Unknown);
        }
    }
}
