//! What arrives is *covered*: a database has a name of devral's, and a role a mark and no login. So
//! whatever is covered can be removed, also by a later command if this one was killed.

pub(super) const PREFIX: &str = "devral_transfer_";
pub(super) const DESK: &str = "devral_transfer_desk";
/// The comment of a covered role.
pub(super) const COVER: &str = "devral: not yet transferred";
/// The setting of a role that is a superuser only if the transfer ends well.
pub(super) const RAISED: &str = "devral.raised";

/// The name under which a plan's database is filled.
pub fn covered(index: usize) -> String {
    format!("{PREFIX}{index}")
}

pub(super) fn set_aside(index: usize) -> String {
    format!("{PREFIX}old_{index}")
}

pub fn is_covered(database: &str) -> bool {
    database.starts_with(PREFIX)
}
