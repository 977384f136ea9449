//! The NodeManagers' protocol.

use crate::channel::Channel;
use crate::{Allocation, Error, Launch, Result, Site, proto};

impl Allocation {
    /// Starts a process here. Its end, and a failure to fetch its resources, are reported by the scheduler.
    pub async fn start(&self, launch: &Launch) -> Result<()> {
        let addresses = vec![self.node_address.clone()];
        let mut channel = Channel::new("NodeManager", "ContainerManagementProtocolPB", addresses, &Site::default())?;
        channel.token = Some(self.node_token.clone().ok_or_else(|| Error::missing("token for the node"))?);
        let token = self.token.clone().ok_or_else(|| Error::missing("token for the container"))?;
        let request = proto::StartRequests { requests: vec![proto::StartRequest { launch: launch.into(), token }] };
        let response: proto::StartResponse = channel.call("startContainers", &request).await?;
        match response.failed.first() {
            Some(failure) => Err(Error::refused(&failure.exception.class, &failure.exception.message)),
            None => Ok(()),
        }
    }
}
