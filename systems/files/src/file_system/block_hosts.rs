//! Asks a NameNode where a file's blocks are, which the client library keeps to itself.

use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::KerberosServerPrincipal;
use prost::Message;

use grete_hadoop::Site;

#[derive(Message)]
struct Request {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(uint64, required, tag = "3")]
    length: u64,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = "1")]
    file: File,
}

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "2")]
    blocks: Vec<Block>,
}

#[derive(Message)]
struct Block {
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(message, repeated, tag = "3")]
    replicas: Vec<Replica>,
}

#[derive(Message)]
struct Replica {
    #[prost(message, required, tag = "1")]
    node: Node,
}

#[derive(Message)]
struct Node {
    #[prost(string, required, tag = "2")]
    host: String,
}

/// Each block's offset and hosts. They are only a hint, so any failure gives none.
pub async fn ask(authority: &str, site: &Site, user: &str, path: String) -> Option<Vec<(u64, Vec<String>)>> {
    let configuration = Configuration::new(Some("/dev/null".into()), Some(site.entries().collect())).ok()?;
    let request = Request { path, offset: 0, length: i64::MAX as u64 }.encode_length_delimited_to_vec();
    let members = site.get(&format!("dfs.ha.namenodes.{authority}"));
    let address_of = |member: &str| site.get(&format!("dfs.namenode.rpc-address.{authority}.{}", member.trim()));
    for address in
        members.as_ref().map_or(vec![authority.to_owned()], |all| all.split(',').filter_map(address_of).collect())
    {
        let token_service =
            members.as_ref().map_or_else(|| configuration.token_service(&address), |_| format!("ha-hdfs:{authority}"));
        let settings = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: &token_service,
            token_service_aliases: &[],
            effective_user: (!site.is_secure()).then(|| user.to_owned()),
            auth: None,
            token: None,
            server_principal: site.get("dfs.namenode.kerberos.principal").map(KerberosServerPrincipal::Configured),
        };
        let runtime = tokio::runtime::Handle::current();
        if let Ok(connection) = RpcConnection::<()>::connect(&address, settings, None, &configuration, &runtime).await
            && let Ok(response) = connection.call("getBlockLocations", &request).await
        {
            let hosts =
                |block: Block| (block.offset, block.replicas.into_iter().map(|replica| replica.node.host).collect());
            return Some(
                Response::decode_length_delimited(response).ok()?.file.blocks.into_iter().map(hosts).collect(),
            );
        }
    }
    None
}
