//! Follows the broker that is in charge of a group or a transactional id.

use std::cell::RefCell;

use grete_core::Result;
use kafka_protocol::messages::FindCoordinatorRequest;

use crate::cluster::Cluster;
use crate::net::{Address, Connection, check, text};

pub struct Coordinator {
    request: FindCoordinatorRequest,
    address: RefCell<Option<Address>>,
}

impl Coordinator {
    pub fn of_group(group: &str) -> Self {
        Self::new(group, 0)
    }

    pub fn of_transactions(id: &str) -> Self {
        Self::new(id, 1)
    }

    fn new(key: &str, key_type: i8) -> Self {
        let request = FindCoordinatorRequest::default().with_key(text(key)).with_key_type(key_type);
        Self { request, address: RefCell::default() }
    }

    /// Repeats an exchange with the coordinator, which is looked for again after each failure.
    pub async fn ask<T>(
        &self,
        cluster: &Cluster,
        mut exchange: impl AsyncFnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let attempt = async || {
            let address = match self.address.take() {
                Some(address) => address,
                None => self.find(cluster).await?,
            };
            let mut connection = cluster.connect(&address).await?;
            let result = exchange(&mut connection).await;
            cluster.release(connection);
            result.inspect(|_| drop(self.address.replace(Some(address))))
        };
        cluster.retrying(attempt).await
    }

    async fn find(&self, cluster: &Cluster) -> Result<Address> {
        let found = cluster.call_any(&self.request).await?;
        let what = if self.request.key_type == 0 { "group" } else { "transactional id" };
        check(
            found.error_code,
            None,
            "Describe",
            format_args!("name the coordinator of the {what} {}", self.request.key),
        )
        .map_err(|error| {
            cluster.ask_another();
            error.remedy("with under three brokers, lower the replication factors of Kafka's internal topics")
        })?;
        Ok(Address { host: found.host.as_str().into(), port: found.port as u16 })
    }
}
