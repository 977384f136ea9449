//! The arguments that give settings.

use std::cell::OnceCell;

use grete_core::{Config, Error, Result};

#[derive(clap::Args)]
pub struct ConfigArguments {
    /// A Java properties file, as a path or a file: URL; later ones win
    #[arg(long, value_name = "FILE")]
    config_path: Vec<String>,
    /// One setting, which wins over the files
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// Samza's config factory; only the properties one exists
    #[arg(long, value_name = "CLASS")]
    config_factory: Option<String>,
    /// A path may be a pipe, which can be read only once.
    #[arg(skip)]
    loaded: OnceCell<Result<Config>>,
}

impl ConfigArguments {
    /// The config files, with the single settings on top.
    pub fn load(&self) -> Result<Config> {
        self.loaded.get_or_init(|| self.read()).clone()
    }

    fn read(&self) -> Result<Config> {
        // Since 1.5, Samza's scripts name the file like this.
        let loaded =
            self.config.iter().filter_map(|setting| setting.strip_prefix("job.config.loader.properties.path="));
        let paths: Vec<String> = loaded.map(String::from).chain(self.config_path.iter().cloned()).collect();
        let mut config = grete_client::load_config(&paths, self.config_factory.as_deref())?;
        for setting in &self.config {
            // The text is not repeated, because it may be a secret.
            let malformed =
                || Error::config("a --config has no key and equals sign").remedy("write --config KEY=VALUE");
            let (key, value) = setting.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(malformed)?;
            if !key.starts_with("job.config.loader.") {
                config.insert(key.trim(), value);
            }
        }
        grete_client::samza::rewrite(&mut config)?;
        grete_client::fetch_secrets(&mut config)?;
        config.check()?;
        Ok(config)
    }
}
