//! Which node is the primary. The router finds out, and the rest of the gate reads its signpost.

mod identity;
mod router;
mod signpost;
mod tenure;
mod view;

pub use identity::Identity;
pub use router::follow;
pub use signpost::Signpost;
pub use tenure::{Target, Tenure};
pub use view::Closed;
