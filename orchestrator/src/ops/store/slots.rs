//! Logical replication slots, which a node loses whenever it restarts or stops being the primary.

use anyhow::{Context, Result};
use devral_cluster::NodeName;
use devral_cluster::api::MANAGER_ROLE;
use futures_util::future::join_all;

use crate::docker::engine::{Container, Engine, Part};

/// Runs in a data node's container, which holds the password, and asks the node named `$1`.
const ASK: &str = r#"
    [ -z "$DEVRAL_TLS_DIR" ] || export PGSSLMODE=verify-ca PGSSLROOTCERT="$DEVRAL_TLS_DIR/ca.crt"
    export PGCONNECT_TIMEOUT=3 PGPASSWORD="$(tr -d '\r' </run/devral/store/superuser-password)"
    # A cluster that only release 0.1 has led lacks the manager's role.
    for role in "$3" postgres; do
        said=$(psql --no-psqlrc --no-password --tuples-only --no-align --host="$1" --username="$role" --command="$2" 2>&1) &&
            exec printf %s "$said"
        case $said in *FATAL*) ;; *) break ;; esac
    done
    echo "$said" >&2
    exit 1"#;

const LOGICAL: &str = "SELECT slot_name FROM pg_replication_slots
    WHERE slot_type = 'logical' AND NOT temporary ORDER BY 1";

/// A warning for each slot on `nodes`, and for each node that cannot be asked. `here` is the
/// stack's containers on this engine.
pub async fn warnings(engine: &Engine, here: &[Container], nodes: &[NodeName]) -> Vec<String> {
    let of_node = async |node: &NodeName| -> Vec<String> {
        match list(engine, here, node).await {
            Ok(slots) => slots.lines().map(|slot| format!(
                "the logical replication slot {slot} on {node} will be lost; create it again afterwards, \
                 and have its consumer copy the data anew"
            )).collect(),
            Err(error) => vec![format!(
                "any logical replication slot on {node} will be lost, and they cannot be listed: {error:#}"
            )],
        }
    };
    join_all(nodes.iter().map(of_node)).await.concat()
}

async fn list(engine: &Engine, here: &[Container], node: &NodeName) -> Result<String> {
    let asker: &Container = here
        .iter()
        .filter(|container| container.is_running() && container.is(Part::Store))
        .max_by_key(|container| container.service == node.as_str())
        .context("no data node runs on this host")?;
    let command: [&str; 7] = [
        "sh",
        "-c",
        ASK,
        "slots",
        node.as_str(),
        LOGICAL,
        MANAGER_ROLE,
    ];
    engine
        .exec_within(asker, &command, super::ANSWER_LIMIT)
        .await?
        .checked()
}
