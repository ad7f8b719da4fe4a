//! Starts a service with the admin server, if its settings or its code ask for one.

use tokio_util::sync::CancellationToken;

use crate::{ContainerFactory, Containers, Error};

impl ContainerFactory {
    /// As [`ContainerFactory::start`], and also gives the admin routes, to mount in an axum server of your own.
    ///
    /// `address` is where that server listens. Unless it is loopback, all but health and metrics need `admin.token`.
    #[cfg(feature = "admin")]
    pub async fn start_with_admin_routes(
        self,
        address: std::net::SocketAddr,
    ) -> Result<(Containers, listener_admin::Router), Error> {
        let admin = listener_admin::Admin::start(self.into_assembly(), CancellationToken::new()).await?;
        Ok((admin.containers(), admin.router(address)))
    }

    pub(crate) async fn start_unless(self, stop: CancellationToken) -> Result<Containers, Error> {
        let assembly = self.into_assembly();
        if assembly.settings().admin().address.is_some() {
            #[cfg(feature = "admin")]
            return Ok(listener_admin::Admin::start(assembly, stop).await?.containers());
            #[cfg(not(feature = "admin"))]
            tracing::warn!(
                target: "rabbit_listener",
                "admin.address is set, but nothing is served there: this program was built without the `admin` feature \
                 of rabbit-listener. Add `features = [\"admin\"]` to that dependency."
            );
        }
        assembly.start(stop).await
    }
}
