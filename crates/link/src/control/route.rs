//! The control port's routes. Bodies are JSON, but a refusal's is plain text.

use devral_cluster::versions::Abilities;
use hyper::Method;

const DRAINS: &str = "gate=drains";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The query has the watcher's [`Abilities`]. The answer is one `NodeStatus` a line, without end.
    Watch,
    /// The answer is a `NodeStatus`. The admin port gives the same at the same path, with no token.
    Status,
    /// The body is a `Request`. An empty answer means that it was granted, not that it has been done.
    Control,
    /// The body is a `Term`. The answer is the `Term` in which a new write was acknowledged.
    Barrier,
    /// The body is a role's name. The answer is its `Credentials`, or `null` if PostgreSQL is too
    /// crowded to say. A node that has this route has the server module.
    Credentials,
    /// The body is a `Term`, of which one gate has no transaction open any more.
    Drained,
    /// The body is a gate's `Claim` to backends. The answer is its `Allotment`.
    Claim,
}

impl Route {
    const ALL: [Self; 7] = [
        Self::Watch,
        Self::Status,
        Self::Control,
        Self::Barrier,
        Self::Credentials,
        Self::Drained,
        Self::Claim,
    ];

    pub fn find(method: &Method, path: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|route| route.method() == method && route.path() == path)
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Watch => "/watch",
            Self::Status => "/status",
            Self::Control => "/control",
            Self::Barrier => "/barrier",
            Self::Credentials => "/credentials",
            Self::Drained => "/drained",
            Self::Claim => "/claim",
        }
    }

    pub(crate) fn method(self) -> Method {
        match self {
            Self::Watch | Self::Status => Method::GET,
            Self::Control | Self::Barrier | Self::Credentials | Self::Drained | Self::Claim => {
                Method::POST
            }
        }
    }

    /// The path and query of [`Route::Watch`], for a watcher of this release.
    pub(crate) fn watch_target(drains: bool) -> String {
        let abilities: String = Abilities::of_this_release().to_query();
        let gate: String = if drains {
            format!("&{DRAINS}")
        } else {
            String::new()
        };
        format!("{}?{abilities}{gate}", Self::Watch.path())
    }

    /// Whether the watcher with this query is a gate that will call [`Route::Drained`].
    pub fn watcher_drains(query: &str) -> bool {
        query.split('&').any(|pair| pair == DRAINS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_routes_are_those_of_release_0_1() {
        for (method, path, route) in [
            (Method::GET, "/watch", Some(Route::Watch)),
            (Method::GET, "/status", Some(Route::Status)),
            (Method::POST, "/control", Some(Route::Control)),
            (Method::POST, "/barrier", Some(Route::Barrier)),
            (Method::GET, "/barrier", None),
            (Method::POST, "/status", None),
            (Method::GET, "/status/", None),
        ] {
            assert_eq!(Route::find(&method, path), route, "{method} {path}");
        }
        assert_eq!(Route::watch_target(false), "/watch?can=pulse");
    }

    #[test]
    fn only_a_gate_that_says_so_is_waited_for() {
        let query = |drains| Route::watch_target(drains).replace("/watch?", "");
        assert!(Route::watcher_drains(&query(true)));
        assert!(!Route::watcher_drains(&query(false)));
        assert_eq!(
            Abilities::from_query(&query(true)),
            Abilities::of_this_release()
        );
    }
}
