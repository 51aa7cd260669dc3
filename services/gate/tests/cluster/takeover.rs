//! What clients see when the primary changes, and when the cluster does.

use anyhow::{Result, ensure};

use crate::stack::{NODES, Stack, code, connect, eventually};

const OUTAGES: &str = "devral_gate_outage_seconds_count";
const WRITE: &str = "INSERT INTO t DEFAULT VALUES";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_frozen_primary_costs_open_and_new_sessions_only_a_pause() -> Result<()> {
    let stack = Stack::up(&[]).await?;
    let (gate, primary) = (stack.address()?, stack.primary()?);
    let open = connect(gate).await?;
    open.batch_execute("CREATE TABLE t (id serial)").await?;

    stack.freeze(primary).await?;
    let (moved, held) = tokio::join!(open.batch_execute(WRITE), connect(gate));
    moved?;
    held?.batch_execute(WRITE).await?;
    assert_eq!(stack.metric(OUTAGES)?, 1.0);
    let outage = stack.metric("devral_gate_outage_seconds_sum")?;
    assert!(
        outage > 4.0,
        "{outage} s leaves out the silence that clients sat through"
    );

    stack.docker(&["unpause"], primary)?;
    stack.healthy().await?;
    stack.docker(&["kill"], stack.primary()?)?;
    connect(gate).await?.batch_execute(WRITE).await?;
    assert_eq!(stack.metric(OUTAGES)?, 2.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_gate_gets_a_primary_that_it_can_reach_and_refuses_a_foreign_cluster() -> Result<()> {
    let stack = Stack::up(&[]).await?;
    let primary = stack.primary()?;
    let to_primary = format!("ip daddr {}", stack.address_of(primary)?);
    stack.drop_packets("gate", "output", &to_primary)?;
    connect(stack.address()?)
        .await?
        .batch_execute("CREATE TABLE t ()")
        .await?;
    assert_ne!(stack.primary()?, primary);

    stack.compose(&["kill"])?;
    NODES.into_iter().try_for_each(|node| stack.wipe(node))?;
    stack.compose(&[&["up", "--detach", "gate"], &NODES[..]].concat())?;
    eventually("the refusal", async || {
        let reason = stack.exec("gate", &["sh", "-c", "! devral-gate probe /readyz 2>&1"])?;
        ensure!(
            reason.contains("delete /var/lib/devral/gate.json"),
            "{reason}"
        );
        Ok(())
    })
    .await?;
    stack.exec("gate", &["rm", "/var/lib/devral/gate.json"])?;
    stack.docker(&["restart"], "gate")?;
    stack.healthy().await?;
    assert_eq!(
        code(
            connect(stack.address()?)
                .await?
                .batch_execute("TABLE t")
                .await
        ),
        "42P01"
    );
    Ok(())
}
