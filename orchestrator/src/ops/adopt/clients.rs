//! Starts the old server's clients again.

use anyhow::Result;

use super::Adoption;
use crate::docker::engine::Container;

impl Adoption {
    /// Every one is tried. Docker gives out the lowest free address, so in this order most get their own back.
    pub(super) async fn start_clients(&self) -> Result<()> {
        let engine = &self.project.engine;
        let mut clients: Vec<&Container> = self.plan.clients.iter().collect();
        clients.sort_by_key(|client| &client.addresses);
        let mut started: Result<()> = Ok(());
        for client in &clients {
            started = started.and(engine.start(client).await);
        }
        // A proxy such as nginx looks a name up only when it starts.
        let now: Vec<Container> = self.project.containers().await?;
        let has_moved = |client: &&&Container| {
            now.iter()
                .any(|it| it.id == client.id && it.addresses != client.addresses)
        };
        let moved: Vec<&str> = clients
            .iter()
            .filter(has_moved)
            .map(|it| it.service.as_str())
            .collect();
        for other in now
            .iter()
            .filter(|it| it.is_running() && clients.iter().all(|client| client.id != it.id))
        {
            let needs = &self.config.0["services"][&other.service]["depends_on"];
            if other.service != self.service() && moved.iter().any(|name| needs.get(name).is_some())
            {
                engine.stop(other).await?;
                engine.start(other).await?;
            }
        }
        started
    }
}
