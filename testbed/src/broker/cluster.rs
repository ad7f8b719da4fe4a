use std::sync::Arc;

use anyhow::Result;

use super::{Broker, BrokerOptions, erlang::Erlang};

/// Three private nodes in one cluster, from [`BrokerOptions::start_cluster`].
pub struct Cluster {
    /// Each can be killed and restarted by itself.
    pub nodes: [Broker; 3],
}

impl Cluster {
    pub(super) fn start_in(erlang: &Arc<Erlang>, options: &BrokerOptions) -> Result<Self> {
        let first = Broker::start_in(Arc::clone(erlang), options)?;
        let join = || {
            let node = Broker::start_in(Arc::clone(erlang), options)?;
            node.ctl(&["stop_app"])?;
            node.ctl(&["join_cluster", &first.name()])?;
            node.ctl(&["start_app"])?;
            anyhow::Ok(node)
        };
        let (second, third) = (join()?, join()?);
        Ok(Self { nodes: [first, second, third] })
    }

    /// The URL of each node.
    pub fn urls(&self) -> [String; 3] {
        self.nodes.each_ref().map(Broker::url)
    }
}
