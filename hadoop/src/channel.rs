//! One RPC protocol to one service, reconnecting and failing over as needed.

use std::collections::HashMap;
use std::time::Duration;

use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::KerberosServerPrincipal;
use prost::Message;
use tokio::time::{Instant, sleep};

use crate::{Error, Result, Site, Token};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// How long to go on trying an HA pair: an election takes about ten seconds.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(30);

/// Every call made through a channel must be safe to repeat, as all of YARN's are.
pub(crate) struct Channel {
    service: &'static str,
    protocol: String,
    addresses: Vec<String>,
    current: usize,
    configuration: Configuration,
    principal: Option<KerberosServerPrincipal>,
    /// Used from the next connection on.
    pub token: Option<Token>,
    /// For a NameNode, which finds its token among those of the process.
    hdfs: Option<HdfsLogin>,
    connection: Option<RpcConnection<()>>,
}

struct HdfsLogin {
    /// What its token is for, if that is not the address.
    nameservice: Option<String>,
    user: Option<String>,
}

impl Channel {
    pub fn to_name_node(site: &Site, authority: &str, user: &str) -> Result<Self> {
        let members = site.ha_members(authority);
        let nameservice = (!members.is_empty()).then(|| format!("ha-hdfs:{authority}"));
        let addresses = if members.is_empty() { vec![site.name_node(authority)] } else { members };
        let principal = site.get("dfs.namenode.kerberos.principal").map(KerberosServerPrincipal::Configured);
        let pattern = site.get("dfs.namenode.kerberos.principal.pattern").unwrap_or_else(|| "*".into());
        Ok(Self {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol".into(),
            principal: principal.or(Some(KerberosServerPrincipal::Pattern(pattern))),
            hdfs: Some(HdfsLogin { nameservice, user: (!site.is_secure()).then(|| user.to_owned()) }),
            ..Self::new("NameNode", "", addresses, site)?
        })
    }

    pub fn new(service: &'static str, protocol: &str, addresses: Vec<String>, site: &Site) -> Result<Self> {
        let mut settings: HashMap<_, _> = site.entries().collect();
        // Hadoop's defaults would hide a dead host for minutes.
        settings.insert("ipc.client.connect.timeout".into(), "5000".into());
        settings.insert("ipc.client.rpc-timeout.ms".into(), "20000".into());
        // `Site` has read the files already, so the library is given a folder that cannot hold any.
        let configuration = Configuration::new(Some("/dev/null".into()), Some(settings))
            .map_err(|cause| Error::Setup(cause.to_string()))?;
        let pattern = site.get("yarn.resourcemanager.principal.pattern").map(KerberosServerPrincipal::Pattern);
        let principal = pattern.or(site.get("yarn.resourcemanager.principal").map(KerberosServerPrincipal::Configured));
        let protocol = format!("org.apache.hadoop.yarn.api.{protocol}");
        Ok(Self {
            service,
            protocol,
            addresses,
            current: 0,
            configuration,
            principal,
            token: None,
            hdfs: None,
            connection: None,
        })
    }

    pub async fn call<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<R> {
        let request = request.encode_length_delimited_to_vec();
        let patience = if self.addresses.len() > 1 { FAILOVER_PATIENCE } else { 2 * RETRY_INTERVAL };
        let deadline = Instant::now() + patience;
        loop {
            let cause = match self.call_once(method, &request).await {
                Ok(response) => {
                    return R::decode_length_delimited(response)
                        .map_err(|cause| Error::Protocol(format!("cannot decode the answer to {method}: {cause}")));
                }
                Err(HadoopError::IOError(cause)) => cause.to_string(),
                Err(HadoopError::RPCError(class, message) | HadoopError::FatalRPCError(class, message)) => {
                    match Error::refused(&class, &message) {
                        passing if passing.is("StandbyException") || passing.is("RetriableException") => {
                            passing.to_string()
                        }
                        refusal => return Err(refusal),
                    }
                }
                Err(cause @ (HadoopError::NoSASLMechanism | HadoopError::GSSAPIError(..))) => {
                    let cause = match cause {
                        HadoopError::GSSAPIError(_, _, words) => words,
                        _ => "there is no ticket for it".into(),
                    };
                    let remedy = "Log in with kinit, or give a keytab; both need libgssapi_krb5.so.2";
                    return Err(Error::Setup(format!("the {} demands Kerberos: {cause}. {remedy}", self.service)));
                }
                Err(other) => return Err(Error::Protocol(format!("cannot talk to the {}: {other}", self.service))),
            };
            self.connection = None;
            self.current = (self.current + 1) % self.addresses.len();
            if self.current == 0 {
                if Instant::now() >= deadline {
                    return Err(Error::Unreachable {
                        service: self.service,
                        addresses: self.addresses.join(", "),
                        cause,
                    });
                }
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    async fn call_once(&mut self, method: &str, request: &[u8]) -> Result<bytes::Bytes, HadoopError> {
        let connection = match self.connection.take().filter(RpcConnection::is_alive) {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        self.connection.insert(connection).call(method, request).await.map_err(|error| error.into_error())
    }

    async fn connect(&self) -> Result<RpcConnection<()>, HadoopError> {
        let address = &self.addresses[self.current];
        let service =
            |login: &HdfsLogin| login.nameservice.clone().unwrap_or_else(|| self.configuration.token_service(address));
        let token_service = self.hdfs.as_ref().map(service).unwrap_or_default();
        let settings = RpcConnectionSettings {
            protocol: &self.protocol,
            token_kind: if self.hdfs.is_some() { crate::kerberos::HDFS_TOKEN } else { "" },
            token_service: &token_service,
            token_service_aliases: &[],
            effective_user: self.hdfs.as_ref().and_then(|login| login.user.clone()),
            auth: None,
            token: self.token.clone(),
            server_principal: self.principal.clone().filter(|_| self.token.is_none()),
        };
        let runtime = tokio::runtime::Handle::current();
        RpcConnection::connect(address, settings, None, &self.configuration, &runtime).await
    }
}
