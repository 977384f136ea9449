//! The application master's protocol: register, ask, release, finish.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use crate::channel::Channel;
use crate::{ContainerId, Credentials, Error, Resources, Result, Site, Token, proto};

pub(crate) const NODE_RUNNING: i32 = 2;
const MASTER_TOKEN_KIND: &str = "YARN_AM_RM_TOKEN";

/// Where the master serves.
#[derive(Clone, Debug)]
pub struct Registration {
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The page that the ResourceManager's proxy fetches.
    pub tracking_url: String,
}

/// A request for one allocation.
#[derive(Clone, Debug)]
pub struct Ask {
    /// Its size.
    pub resources: Resources,
    /// A host and its rack. The ask then waits for that host, however long it takes.
    pub place: Option<(String, String)>,
    /// A node label.
    pub label: Option<String>,
}

/// Room on a node, granted by the scheduler.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// Its id.
    pub id: ContainerId,
    /// The id of the ask that it answers.
    pub ask: Option<u64>,
    /// Its host.
    pub host: String,
    /// The `host:port` of its NodeManager's web server.
    pub node_http_address: String,
    pub(crate) node_address: String,
    pub(crate) node_token: Option<Token>,
    pub(crate) token: Option<proto::Token>,
}

/// The end of an allocation.
#[derive(Clone, Debug)]
pub struct Completion {
    /// The allocation.
    pub id: ContainerId,
    /// The process's exit status, or one of YARN's negative codes.
    pub exit_status: i32,
    /// YARN's account, which ends with the tail of `stderr`.
    pub diagnostics: String,
}

/// What one heartbeat brought.
#[derive(Debug, Default)]
pub struct Update {
    /// New allocations. One that answers no open ask is surplus, and should be released.
    pub allocated: Vec<Allocation>,
    /// Allocations in which earlier attempts started a process.
    pub inherited: Vec<Allocation>,
    /// Allocations that ended. They may be reported more than once.
    pub completed: Vec<Completion>,
    /// Allocations that the scheduler is about to take back.
    pub preempted: Vec<ContainerId>,
    /// Hosts that are being decommissioned, or are unhealthy or lost.
    pub unusable_hosts: Vec<String>,
}

/// How an application ended, in its master's words.
#[derive(Clone, Copy, Debug)]
pub enum FinalStatus {
    /// It did its work.
    Succeeded = 1,
    /// It gave up.
    Failed = 2,
}

/// A master's session. It remembers what is outstanding, and says it all again to a restarted ResourceManager.
pub struct Scheduler {
    channel: Channel,
    registration: Registration,
    registered: bool,
    asks: BTreeMap<u64, Ask>,
    releases: BTreeSet<ContainerId>,
    avoided_hosts: BTreeSet<String>,
    node_tokens: HashMap<String, Token>,
    /// The changes that the next heartbeat will carry.
    next: proto::AllocateRequest,
    /// The ResourceManager ignores the contents of a repeated heartbeat, so one is repeated unchanged.
    unanswered: Option<proto::AllocateRequest>,
}

impl Scheduler {
    /// Prepares a session. The master's token is taken out of `credentials`, which are then fit to pass on.
    pub fn new(site: &Site, credentials: &mut Credentials, registration: Registration) -> Result<Self> {
        let addresses = site.resource_managers("scheduler.address", 8030)?;
        let mut channel = Channel::new("ResourceManager", "ApplicationMasterProtocolPB", addresses, &Site::default())?;
        let token = credentials.tokens().iter().find(|token| token.kind() == MASTER_TOKEN_KIND);
        let alias = token.ok_or_else(|| Error::Setup("YARN did not start this process as a master".into()))?.alias();
        channel.token = credentials.remove_token(&String::from(alias));
        Ok(Self {
            channel,
            registration,
            registered: false,
            asks: BTreeMap::new(),
            releases: BTreeSet::new(),
            avoided_hosts: BTreeSet::new(),
            node_tokens: HashMap::new(),
            next: proto::AllocateRequest::default(),
            unanswered: None,
        })
    }

    /// Asks for one allocation, under an id that the application has not used before.
    pub fn ask(&mut self, id: u64, ask: Ask) {
        self.next.asks.extend(requests(id, &ask, 1));
        self.asks.insert(id, ask);
    }

    /// Withdraws an ask. Its allocation may be on its way already.
    pub fn cancel(&mut self, id: u64) {
        if let Some(ask) = self.asks.remove(&id) {
            self.next.asks.retain(|request| request.request_id != id.cast_signed());
            self.next.asks.extend(requests(id, &ask, 0));
        }
    }

    /// Gives an allocation back, which kills its process.
    pub fn release(&mut self, id: ContainerId) {
        if self.releases.insert(id) {
            self.next.releases.push(id.into());
        }
    }

    /// Keeps new allocations off a host, or allows it again.
    pub fn avoid(&mut self, host: String, avoid: bool) {
        let proto::Blacklist { additions, removals } = &mut self.next.blacklist;
        let (this, opposite) = if avoid { (additions, removals) } else { (removals, additions) };
        opposite.retain(|other| *other != host);
        this.push(host.clone());
        if avoid {
            self.avoided_hosts.insert(host);
        } else {
            self.avoided_hosts.remove(&host);
        }
    }

    /// Whether an answer is awaited, so that heartbeats should be frequent.
    pub fn is_waiting(&self) -> bool {
        !self.registered || !self.asks.is_empty()
    }

    /// Registers if need be; otherwise sends the changes and collects the news. After
    /// [`Error::Unreachable`] it can be called again; after any other error the attempt is over.
    pub async fn heartbeat(&mut self) -> Result<Update> {
        if !self.registered {
            return self.register().await;
        }
        let request = self.unanswered.get_or_insert_with(|| std::mem::take(&mut self.next));
        let response: proto::AllocateResponse = match self.channel.call("allocate", request).await {
            Err(error) if error.is("ApplicationMasterNotRegisteredException") => {
                self.registered = false;
                return self.register().await;
            }
            other => other?,
        };
        self.unanswered = None;
        self.next.response_id = response.response_id;
        if let Some(token) = response.master_token {
            self.channel.token = Some(token.into());
        }
        self.keep_node_tokens(response.node_tokens);
        let allocated = self.allocations(response.allocated);
        for id in allocated.iter().filter_map(|allocation| allocation.ask) {
            // An ask that was repeated after a restart may still be open at the ResourceManager.
            self.cancel(id);
        }
        let completed = response.completed.into_iter().map(|status| {
            self.releases.remove(&status.id.into());
            Completion {
                id: status.id.into(),
                exit_status: status.exit_status.unwrap_or(-1000),
                diagnostics: status.diagnostics,
            }
        });
        let completed = completed.collect();
        let proto::Preemption { strict, negotiable } = response.preempt;
        let unusable = response.updated_nodes.into_iter().filter(|node| node.state > NODE_RUNNING);
        Ok(Update {
            allocated,
            inherited: self.allocations(response.inherited),
            completed,
            preempted: strict.containers.iter().chain(&negotiable.containers).map(|named| named.id.into()).collect(),
            unusable_hosts: unusable.map(|node| node.id.host).collect(),
        })
    }

    /// Ends the application. YARN then kills whatever still runs.
    pub async fn finish(&mut self, status: FinalStatus, diagnostics: &str) -> Result<()> {
        let request = proto::FinishRequest { diagnostics: diagnostics.to_owned(), final_status: status as i32 };
        loop {
            if !self.registered {
                self.register().await?;
            }
            match self.channel.call::<proto::Completed>("finishApplicationMaster", &request).await {
                Ok(response) if response.completed => return Ok(()),
                Ok(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                Err(error) if error.is("ApplicationMasterNotRegisteredException") => self.registered = false,
                Err(error) => return Err(error),
            }
        }
    }

    async fn register(&mut self) -> Result<Update> {
        let Registration { host, port, tracking_url } = self.registration.clone();
        let request = proto::RegisterRequest { host, rpc_port: port.into(), tracking_url };
        let response: proto::RegisterResponse = match self.channel.call("registerApplicationMaster", &request).await {
            // The first try took effect, and its answer was lost.
            Err(Error::Refused { message, .. }) if message.contains("already registered") => Default::default(),
            other => other?,
        };
        self.registered = true;
        self.unanswered = None;
        self.next = proto::AllocateRequest {
            asks: self.asks.iter().flat_map(|(id, ask)| requests(*id, ask, 1)).collect(),
            releases: self.releases.iter().map(|id| (*id).into()).collect(),
            blacklist: proto::Blacklist { additions: self.avoided_hosts.iter().cloned().collect(), removals: vec![] },
            ..Default::default()
        };
        self.keep_node_tokens(response.node_tokens);
        Ok(Update { inherited: self.allocations(response.inherited), ..Update::default() })
    }

    fn keep_node_tokens(&mut self, tokens: Vec<proto::NodeToken>) {
        self.node_tokens.extend(tokens.into_iter().map(|entry| (address(&entry.node), entry.token.into())));
    }

    fn allocations(&self, containers: Vec<proto::Container>) -> Vec<Allocation> {
        let allocation = |container: proto::Container| Allocation {
            id: container.id.into(),
            ask: container.request_id.and_then(|id| id.try_into().ok()),
            node_address: address(&container.node),
            node_token: self.node_tokens.get(&address(&container.node)).cloned(),
            host: container.node.host,
            node_http_address: container.node_http_address,
            token: container.token,
        };
        containers.into_iter().map(allocation).collect()
    }
}

fn address(node: &proto::NodeId) -> String {
    format!("{}:{}", node.host, node.port)
}

/// An ask for a host takes three requests: the host, and its rack and the cluster with relaxing forbidden.
fn requests(id: u64, ask: &Ask, count: i32) -> Vec<proto::ResourceRequest> {
    let request = |location: &str, relax_locality| proto::ResourceRequest {
        priority: proto::Priority { priority: i32::from(ask.place.is_none()) },
        location: location.to_owned(),
        capability: ask.resources.into(),
        count,
        relax_locality,
        label: ask.label.clone().filter(|_| location == "*"),
        request_id: id.cast_signed(),
    };
    match &ask.place {
        Some((host, rack)) => vec![request(host, true), request(rack, false), request("*", false)],
        None => vec![request("*", true)],
    }
}
