//! Turns the package's and other files' locations into what a NodeManager can fetch.

use std::collections::BTreeMap;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use grete_am::LaunchContext;
use grete_core::{Config, Error, ErrorKind, Result, ResultExt, choices, http_client, setting};
use grete_hadoop::{Credentials, LocalResource, Site, Visibility, last_expiry_ms};
use grete_plan::Plan;
use url::Url;

use super::staging::{self, Hdfs};
use crate::properties::local_path;

const PACKAGE_NAME: &str = "__package";
const ARCHIVE_SUFFIXES: [&str; 4] = [".tar.gz", ".tgz", ".tar", ".zip"];
/// With this, the ResourceManager fetches new tokens for the nodes.
const PROXY_PRIVILEGES: &str = "yarn.resourcemanager.proxy-user-privileges.enabled";
const HTTP_TIMEOUT: Duration = Duration::from_secs(10);

setting! {
    /// Where a file, a folder or an archive for each container is.
    pub RESOURCE_PATH: String = ["yarn.resources.*.path"];
    NAME: String = ["yarn.resources.*.local.name"];
    /// Whether it is to be unpacked.
    pub RESOURCE_KIND: ResourceKind = ["yarn.resources.*.local.type"], default "file";
    SHARING: Sharing = ["yarn.resources.*.local.visibility"], default "application";
}

choices! {
    /// What becomes of a resource.
    pub enum ResourceKind {
        /// It stays as it is.
        File = "file",
        /// It is unpacked into a folder.
        Archive = "archive",
    }
}

choices! {
    enum Sharing {
        Public = "public",
        Private = "private",
        Application = "application",
    }
}

/// The package and the job's `yarn.resources.*`, by their names in a container's working directory.
pub async fn resolve(package: &str, config: &Config, site: &Site) -> Result<BTreeMap<String, LocalResource>> {
    let suffix = ARCHIVE_SUFFIXES
        .iter()
        .position(|suffix| package.split('?').next().unwrap_or(package).to_lowercase().ends_with(suffix));
    match suffix {
        None => {
            return Err(Error::config(format!("YARN would not unpack the package {package}"))
                .remedy(format!("give it a name that ends in one of {}", ARCHIVE_SUFFIXES.join(", "))));
        }
        Some(0 | 1) if Url::parse(package).map_or(true, |url| url.scheme() == "file") => {
            crate::package::check(&local_path(package))?
        }
        Some(_) => {}
    }
    let located = locate(package, site).await.map_err(|error| error.context("cannot read the package"))?;
    let mut resources = BTreeMap::from([(PACKAGE_NAME.to_owned(), LocalResource { archive: true, ..located })]);
    for (id, path) in config.under("yarn.resources.").filter_map(|(key, path)| Some((key.strip_suffix(".path")?, path)))
    {
        let located =
            locate(path.trim(), site).await.context(|| format!("cannot read {}", RESOURCE_PATH.of(id).key()))?;
        let visibility = match config.get(&SHARING.of(id))? {
            Sharing::Public => Visibility::Public,
            Sharing::Private => Visibility::Private,
            Sharing::Application => Visibility::Application,
        };
        let archive = located.archive || config.get(&RESOURCE_KIND.of(id))? == ResourceKind::Archive;
        let resource = LocalResource { archive, visibility, ..located };
        resources.insert(config.optional(&NAME.of(id))?.unwrap_or_else(|| id.to_owned()), resource);
    }
    Ok(resources)
}

/// Under Kerberos, the tokens with which the nodes fetch the resources and the job reaches its files.
pub async fn credentials(launch_context: &LaunchContext, plan: &Plan, site: &Site) -> Result<Credentials> {
    if !site.is_secure() {
        return Ok(Credentials::new());
    }
    let mut roots = launch_context.hdfs_roots();
    // A bounded job may keep its own streams on the default file system, and the nodes aggregate logs there.
    roots.extend(site.default_root());
    for stream in plan.streams.values() {
        let named = launch_context.config.text(&format!("systems.{}.namenode", stream.system));
        roots.extend(named.and_then(|root| Url::parse(root).ok()?.join("/").ok()).map(String::from));
    }
    let credentials = site.delegation_tokens(&roots, &site.token_renewer()?).await?;
    let end = last_expiry_ms(&credentials).and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    let are_replaced = site.get(PROXY_PRIVILEGES).is_some_and(|enabled| enabled.eq_ignore_ascii_case("true"));
    match end.filter(|_| !plan.bounded) {
        Some(end) if launch_context.keytab.is_none() => tracing::warn!(
            "the job's access to HDFS ends at {end:.0}, and with it the nodes' access to a package there. \
             Submit it again with --replace before then, or set yarn.kerberos.keytab"
        ),
        Some(end) if !are_replaced => tracing::warn!(
            "from {end:.0} on, nodes can neither upload the job's logs nor fetch a package from HDFS for a new AM. \
             Submit it again with --replace before then, or have the cluster set {PROXY_PRIVILEGES}"
        ),
        _ => {}
    }
    Ok(credentials)
}

/// A plain path is uploaded; a URL is left where it is.
async fn locate(location: &str, site: &Site) -> Result<LocalResource> {
    let archive = Path::new(location).is_dir();
    let (url, visibility) = match Url::parse(location) {
        Ok(url) => (url, Visibility::Application),
        Err(_) if archive => (upload_folder(Path::new(location), site).await?, Visibility::Private),
        // What an upload's name stands for never changes, so the nodes may keep it for the next run.
        Err(_) => (staging::upload(Path::new(location), site).await?, Visibility::Private),
    };
    let described = match url.scheme() {
        "file" => describe_file(&local_path(location)).map(|found| (url.clone(), found)),
        "hdfs" | "viewfs" => Hdfs::describe(&url, site).await,
        "http" | "https" => check_served(&url).await.map(|()| (url.clone(), (None, 0))),
        other => Err(Error::config(format!("Grete does not know the scheme {other}"))
            .remedy("use http, https, hdfs, viewfs, file or a path")),
    };
    let (url, (size, modified_ms)) = described.map_err(|error| {
        let shown = &url[..url::Position::AfterPath];
        error
            .context(shown)
            .with_kind(ErrorKind::Config)
            .remedy("check the location, or pass --package FILE to upload one")
    })?;
    Ok(LocalResource { url, size, modified_ms, archive, visibility })
}

async fn upload_folder(folder: &Path, site: &Site) -> Result<Url> {
    let spare = tempfile::TempDir::with_prefix("grete-")?;
    let path = spare.path().join("folder.tar");
    let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
    let mut archive = tar::Builder::new(file);
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(".", folder).and_then(|()| archive.finish()).context(|| folder.display())?;
    staging::upload(&path, site).await
}

fn describe_file(path: &Path) -> Result<(Option<u64>, u64)> {
    let metadata = std::fs::metadata(path)?;
    Ok((Some(metadata.len()), metadata.modified()?.duration_since(UNIX_EPOCH)?.as_millis() as u64))
}

async fn check_served(url: &Url) -> Result<()> {
    if url.query().is_some() || !url.username().is_empty() {
        return Err(Error::config("YARN drops a URL's query and login").remedy("serve the file under a plain path"));
    }
    let client = http_client();
    let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
    match client.timeout(HTTP_TIMEOUT).build()?.get(url.clone()).send().await {
        Ok(response) if !response.status().is_success() => {
            Err(Error::config(format!("the server answers {}", response.status())))
        }
        Ok(_) => Ok(()),
        Err(error) => {
            tracing::warn!("perhaps the nodes can fetch what this machine cannot: {}", Error::from(error));
            Ok(())
        }
    }
}
