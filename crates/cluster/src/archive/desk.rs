//! What the orchestrator asks of the archiver, by `devral-archive ask`: a line of JSON in, and
//! lines of JSON out. The work stops when the input closes.

use super::{
    Backup, Place, Standing, Timestamp,
    span::{Refusal, Target},
};
use crate::ClusterId;
use serde::{Deserialize, Serialize};

pub const COMMAND: [&str; 2] = ["devral-archive", "ask"];
/// In the archiver's container: the scratch server's socket, and the password of the store's superuser.
pub const SCRATCH_SOCKET_DIR: &str = "/tmp/scratch";
pub const PASSWORD_FILE: &str = "/tmp/pgpass";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Gives an [`Overview`].
    Overview,
    /// Gives the [`Backup`]. It also starts the archive of a cluster that the repository does not know.
    Backup,
    /// Sees to it that the present can be restored, and gives its time.
    Secure,
    /// Gives [`Verified`].
    Verify,
    /// Gives an [`Opening`], of the cluster `from` if one is named. The scratch server then runs until the input closes.
    Open {
        target: Target,
        from: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<T> {
    Step(String),
    Done(T),
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    /// Where it is, with no credentials.
    pub repository: String,
    /// The running one, if a node answers.
    pub cluster: Option<ClusterId>,
    pub places: Vec<Place>,
    pub standing: Standing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verified {
    /// The backup that was restored, and how far it was replayed.
    pub restored: Option<(Backup, Timestamp)>,
    pub faults: Vec<String>,
}

pub type Opening = Result<Opened, Refused>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refused {
    pub why: Refusal,
    /// The running one, if a node answers.
    pub cluster: Option<ClusterId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    pub time: Timestamp,
    pub cluster: ClusterId,
    /// It is the past of the running cluster, and not of another.
    pub is_own: bool,
    /// For the latest: how far that cluster's archived WAL goes on, if it cannot be replayed so far.
    pub short_of: Option<Timestamp>,
}
