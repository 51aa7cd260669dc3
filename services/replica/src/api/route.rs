//! Methods and paths.

use hyper::Method;

use super::input;
use super::output::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Lend,
    List,
    Get(i64),
    Return(i64),
}

impl Route {
    pub fn of(method: &Method, path: &str) -> Result<Self, Problem> {
        let reads = method == Method::GET || method == Method::HEAD;
        let posts = method == Method::POST;
        let segments: Vec<_> = path.trim_matches('/').splitn(4, '/').collect();
        match segments[..] {
            ["loans"] if posts => Ok(Self::Lend),
            ["loans"] if reads => Ok(Self::List),
            ["loans"] => Err(Problem::Method("GET, HEAD, POST")),
            ["loans", id] if reads => input::loan_id(id).map(Self::Get),
            ["loans", _] => Err(Problem::Method("GET, HEAD")),
            ["loans", id, "return"] if posts => input::loan_id(id).map(Self::Return),
            ["loans", _, "return"] => Err(Problem::Method("POST")),
            _ => Err(Problem::NoSuchPath),
        }
    }

    /// The `route` label of the metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lend => "lend",
            Self::List => "list",
            Self::Get(_) => "get",
            Self::Return(_) => "return",
        }
    }
}
