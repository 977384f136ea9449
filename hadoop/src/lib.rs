//! A native client of Hadoop YARN, for programs that submit or master an application.
//!
//! - [`Site`] reads the `*-site.xml` files.
//! - [`ResourceManager`] submits, lists and kills applications.
//! - [`Scheduler`] is an application master's session with the ResourceManager.
//! - [`Allocation::start`] starts a process in what the scheduler grants.
//! - [`NameNode`] makes the few calls to HDFS that `hdfs-native` does not offer.
//!
//! Calls to the ResourceManager fail over between the members of an HA pair.

mod channel;
mod error;
mod hdfs;
mod ids;
mod kerberos;
mod launch;
mod name_node;
mod node_manager;
mod proto;
mod resource_manager;
mod scheduler;
mod site;

pub use error::{Error, Result};
pub use hadoop_native::security::user::{Credentials, Token};
pub use hdfs::{Mount, split_hdfs_url};
pub use ids::{ApplicationId, ContainerId};
pub use kerberos::{keys_of, last_expiry_ms, remove_inherited_hdfs_tokens, removed_hdfs_tokens};
pub use launch::{
    Launch, LocalResource, Resources, Visibility, gist_of, inherited_credentials, json_for_environment,
    text_for_environment,
};
pub use name_node::NameNode;
pub use resource_manager::{Application, Node, Phase, ResourceManager, Submission};
pub use scheduler::{Allocation, Ask, Completion, FinalStatus, Registration, Scheduler, Update};
pub use site::Site;
