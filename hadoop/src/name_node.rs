//! The calls to a NameNode that the HDFS client library keeps to itself.

use prost::Message;

use crate::channel::Channel;
use crate::proto::Empty;
use crate::{Result, Site};

const CREATE_FLAG: u32 = 0x01;
const SHOULD_REPLICATE_FLAG: u32 = 0x80;
const ENCRYPTION_ZONES: i32 = 2;

#[derive(Message)]
struct PathRequest {
    #[prost(string, required, tag = "1")]
    path: String,
}

#[derive(Message)]
struct Verdict {
    #[prost(bool, required, tag = "1")]
    holds: bool,
}

#[derive(Message)]
struct PolicyResponse {
    #[prost(message, optional, tag = "1")]
    policy: Option<Empty>,
}

#[derive(Message)]
struct CreateRequest {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(message, required, tag = "2")]
    permission: Permission,
    #[prost(string, required, tag = "3")]
    client: String,
    #[prost(uint32, required, tag = "4")]
    flags: u32,
    #[prost(bool, required, tag = "5")]
    create_parent: bool,
    #[prost(uint32, required, tag = "6")]
    replication: u32,
    #[prost(uint64, required, tag = "7")]
    block_size: u64,
    #[prost(int32, repeated, packed = "false", tag = "8")]
    crypto_versions: Vec<i32>,
}

#[derive(Message)]
struct Permission {
    #[prost(uint32, required, tag = "1")]
    mode: u32,
}

#[derive(Message)]
struct CompleteRequest {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(string, required, tag = "2")]
    client: String,
}

#[derive(Message)]
struct BlocksRequest {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(uint64, required, tag = "3")]
    length: u64,
}

#[derive(Message)]
struct BlocksResponse {
    #[prost(message, required, tag = "1")]
    file: File,
}

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "2")]
    blocks: Vec<Block>,
    #[prost(message, optional, tag = "4")]
    last_block: Option<Block>,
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
    #[prost(string, required, tag = "1")]
    address: String,
    #[prost(string, required, tag = "2")]
    host: String,
    #[prost(uint32, required, tag = "4")]
    port: u32,
}

/// A client of the active NameNode of one HDFS.
pub struct NameNode {
    channel: Channel,
    replication: u32,
    dials_by_name: bool,
}

impl NameNode {
    /// That of `hdfs://AUTHORITY`. `user` counts only without Kerberos. Nothing is dialled before the first call.
    pub fn new(site: &Site, root: &str, user: &str) -> Result<Self> {
        let replication = site.get("dfs.replication").and_then(|count| count.parse().ok()).unwrap_or(3);
        let dials_by_name =
            site.get("dfs.client.use.datanode.hostname").is_some_and(|is| is.eq_ignore_ascii_case("true"));
        Ok(Self {
            channel: Channel::to_name_node(site, crate::hdfs::authority_of(root), user)?,
            replication,
            dials_by_name,
        })
    }

    /// How many replicas a new file gets.
    pub fn replication(&self) -> u32 {
        self.replication
    }

    /// Where each of a file's blocks starts, and the hosts that store it.
    pub async fn block_hosts(&mut self, path: String) -> Result<Vec<(u64, Vec<String>)>> {
        let hosts =
            |block: Block| (block.offset, block.replicas.into_iter().map(|replica| replica.node.host).collect());
        Ok(self.locate(path).await?.blocks.into_iter().map(hosts).collect())
    }

    /// The host and port of each DataNode that a file's last block is written to.
    pub async fn pipeline(&mut self, path: String) -> Result<Vec<(String, u16)>> {
        let replicas = self.locate(path).await?.last_block.map(|block| block.replicas).unwrap_or_default();
        let address = |Replica { node }| (if self.dials_by_name { node.host } else { node.address }, node.port as u16);
        Ok(replicas.into_iter().map(address).collect())
    }

    async fn locate(&mut self, path: String) -> Result<File> {
        let request = BlocksRequest { path, offset: 0, length: i64::MAX as u64 };
        Ok(self.channel.call::<BlocksResponse>("getBlockLocations", &request).await?.file)
    }

    /// Whether no writer has a file open.
    pub async fn is_closed(&mut self, path: String) -> Result<bool> {
        Ok(self.channel.call::<Verdict>("isFileClosed", &PathRequest { path }).await?.holds)
    }

    /// Whether new files in a folder are erasure-coded.
    pub async fn is_erasure_coded(&mut self, path: String) -> Result<bool> {
        Ok(self.channel.call::<PolicyResponse>("getErasureCodingPolicy", &PathRequest { path }).await?.policy.is_some())
    }

    /// Creates an empty file whose blocks will be replicated, whatever its folder's policy.
    pub async fn create_replicated(&mut self, path: String, mode: u32, block_size: u64) -> Result<()> {
        let client = format!("grete:{path}");
        let request = CreateRequest {
            path: path.clone(),
            permission: Permission { mode },
            client: client.clone(),
            flags: CREATE_FLAG | SHOULD_REPLICATE_FLAG,
            create_parent: false,
            replication: self.replication,
            block_size,
            crypto_versions: vec![ENCRYPTION_ZONES],
        };
        self.channel.call::<Empty>("create", &request).await?;
        self.channel.call::<Verdict>("complete", &CompleteRequest { path, client }).await.map(drop)
    }
}
