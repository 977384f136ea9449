//! What the client hands to the AM, and the AM to each container, and how it travels.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use grete_control::{AllocationId, Endpoint, Hosting, Identity, Secret};
use grete_core::config::{Origin, Setting};
use grete_core::{Config, Error, Result, ResultExt, setting};
use grete_hadoop::{ContainerId, Credentials, Launch, LocalResource, json_for_environment, text_for_environment};
use grete_plan::Plan;
use serde::{Deserialize, Serialize};

use crate::state_dir::state_dir;

setting! {
    MASTER_OPTIONS: String = ["yarn.am.opts"];
    CONTAINER_OPTIONS: String = ["task.opts"];
    pub(crate) VIEW_ACL: String = ["yarn.job.view.acl"];
    MODIFY_ACL: String = ["yarn.job.modify.acl"];
}

const CONFIG: &str = "SAMZA_CONFIG";
const COORDINATOR_URL: &str = "SAMZA_COORDINATOR_URL";
const ALLOCATION: &str = "EXECUTION_ENV_CONTAINER_ID";
/// Names the file that holds the launch context of a local process.
pub(crate) const CONTEXT_FILE: &str = "GRETE_PARCEL";
/// Written to the working folder, which YARN keeps private and removes.
const KEYTAB_FILE: &str = ".keytab";
/// The name of the private part among Hadoop's credentials.
const SECRET_ALIAS: &str = "grete.launch_context";

/// Everything that a launched process needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaunchContext {
    /// The run's name.
    pub run: String,
    /// The job's config.
    pub config: Config,
    /// Where its values came from, which a config does not carry along by itself.
    pub origins: BTreeMap<String, Origin>,
    /// The run's secret.
    pub secret: Secret,
    /// The keys with which the job's processes log in to Kerberos.
    pub keytab: Option<Vec<u8>>,
    /// For the AM: the secret of the run to be replaced.
    pub predecessor: Option<Secret>,
    /// For the AM: where the ResourceManager is, in case the node does not say.
    pub site: BTreeMap<String, String>,
    /// For the AM: the rack of each host, which under Kerberos it cannot ask for without a keytab.
    #[serde(default)]
    pub racks: BTreeMap<String, String>,
    /// For the AM: the files that each container needs.
    pub resources: BTreeMap<String, LocalResource>,
}

impl LaunchContext {
    /// A launch context with nothing for the AM in it.
    pub fn new(run: String, mut config: Config, secret: Secret) -> Self {
        let origins = config.origins().clone();
        Self {
            run,
            config,
            origins,
            secret,
            keytab: None,
            predecessor: None,
            site: BTreeMap::new(),
            racks: BTreeMap::new(),
            resources: BTreeMap::new(),
        }
    }

    /// The launch context that this process was launched with. If it has a keytab, the process is then logged in.
    pub fn inherited() -> Result<Self> {
        let mut launch_context = Self::read()?;
        launch_context.config.origins().clone_from(&launch_context.origins);
        if let Some(keytab) = &launch_context.keytab {
            std::fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(KEYTAB_FILE)?
                .write_all(keytab)?;
            grete_hadoop::remove_inherited_hdfs_tokens()?;
        }
        Ok(launch_context)
    }

    fn read() -> Result<Self> {
        if let Some(path) = std::env::var_os(CONTEXT_FILE) {
            let bytes = std::fs::read(&path).context(|| format!("cannot read {}", Path::new(&path).display()))?;
            return Ok(serde_json::from_slice(&bytes)?);
        }
        let credentials = grete_hadoop::inherited_credentials()?;
        let private = credentials.secret_key(SECRET_ALIAS);
        let mut launch_context: Self =
            serde_json::from_slice(private.ok_or_else(|| not_launched("the run's secret"))?)?;
        let public: BTreeMap<String, String> = serde_json::from_str(&variable(CONFIG)?).context(|| CONFIG)?;
        launch_context.config.extend(public);
        Ok(launch_context)
    }

    /// What the container that was launched with this launch context is to do.
    pub fn identity(&self, plan: &Plan) -> Result<Identity> {
        let hosting = if std::env::var_os(CONTEXT_FILE).is_some() { Hosting::Process } else { Hosting::Yarn };
        Ok(Identity {
            run: self.run.clone(),
            allocation: AllocationId::new(variable(ALLOCATION)?),
            master: Endpoint::new(variable(COORDINATOR_URL)?, self.secret.clone())?,
            hosting,
            state_dir: state_dir(&self.config, plan, hosting)?,
        })
    }

    /// The file systems from which nodes fetch its resources, as `hdfs://AUTHORITY/`.
    pub fn hdfs_roots(&self) -> BTreeSet<String> {
        let on_hdfs = self.resources.values().filter(|resource| resource.url.scheme() == "hdfs");
        on_hdfs.filter_map(|resource| resource.url.join("/").ok()).map(String::from).collect()
    }

    /// How YARN starts the AM.
    pub fn master_launch(&self, credentials: Credentials) -> Result<Launch> {
        let mut launch = self.launch("run-am.sh", &MASTER_OPTIONS, credentials)?;
        launch.environment.insert("SAMZA_CONTAINER_NAME".into(), "application-master".into());
        Ok(launch)
    }

    /// How YARN starts a container, but for [`container_environment`].
    pub(crate) fn container_launch(&self, credentials: Credentials) -> Result<Launch> {
        let launch_context = Self { predecessor: None, racks: BTreeMap::new(), ..self.clone() };
        launch_context.launch("run-container.sh", &CONTAINER_OPTIONS, credentials)
    }

    /// Every reader of the logs sees the environment, so secrets go with the credentials. So does a large config.
    fn launch(&self, script: &str, options: &Setting<String>, mut credentials: Credentials) -> Result<Launch> {
        let (private, public): (Vec<_>, Vec<_>) = self.config.iter().partition(|(key, _)| self.config.is_secret(key));
        let (private, public) = match json_for_environment(CONFIG, &serde_json::to_string(&Config::from_iter(public))?)
        {
            Some(public) => (Config::from_iter(private), public),
            None => (self.config.clone(), "{}".to_owned()),
        };
        credentials.add_secret_key(SECRET_ALIAS, serde_json::to_vec(&Self { config: private, ..self.clone() })?);
        let options = (self.config.optional(options)?)
            .filter(|_| !self.config.is_secret(&options.key()))
            .and_then(|options| text_for_environment("JAVA_OPTS", &options));
        let with_keytab = |value: String| self.keytab.as_ref().map(|_| value);
        let environment = [
            (CONFIG, Some(public)),
            ("JAVA_OPTS", options),
            ("KRB5_CLIENT_KTNAME", with_keytab(format!("FILE:$PWD/{KEYTAB_FILE}"))),
            ("KRB5CCNAME", with_keytab("FILE:$PWD/.tickets".into())),
        ];
        Ok(Launch {
            resources: self.resources.clone(),
            environment: environment.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
            command: format!(
                "export SAMZA_LOG_DIR=<LOG_DIR> && ln -sfn <LOG_DIR> logs && \
                 exec ./__package/bin/{script} 1>logs/stdout 2>logs/stderr"
            ),
            credentials,
            view_acl: self.config.optional(&VIEW_ACL)?,
            modify_acl: self.config.optional(&MODIFY_ACL)?,
        })
    }
}

/// The variables that tell one container from another.
pub(crate) fn container_environment(url: &str, allocation: &AllocationId, seat: u32) -> [(String, String); 4] {
    [
        (COORDINATOR_URL, url.to_owned()),
        (ALLOCATION, allocation.to_string()),
        ("SAMZA_CONTAINER_ID", seat.to_string()),
        ("SAMZA_CONTAINER_NAME", format!("samza-container-{seat}")),
    ]
    .map(|(name, value)| (name.to_owned(), value))
}

/// The allocation that YARN started this process in.
pub(crate) fn own_allocation() -> Result<ContainerId> {
    Ok(variable("CONTAINER_ID")?.parse()?)
}

pub(crate) fn variable(name: &str) -> Result<String> {
    std::env::var(name).map_err(|_| not_launched(name))
}

fn not_launched(missing: &str) -> Error {
    Error::config(format!("{missing} is missing")).remedy("this command is for Grete to start; use `run` or `submit`")
}
