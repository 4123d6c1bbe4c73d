//! A client's properties file, as Kafka's tools take it with `--command-config`.

use std::path::Path;

use super::lookup::Lookup;
use super::table::PER_LISTENER;
use super::{ClientSecurityConfig, Credentials, Mechanism, TlsConfig};
use crate::config::error::ConfigError;
use crate::config::given::Given;
use crate::config::listener::SecurityProtocol;
use crate::config::setting::quote;
use crate::config::{Overrides, validate};

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";

#[derive(Debug, Clone, Default)]
pub struct ClientConfig {
    pub link: ClientSecurityConfig,
    /// The protocol's name, and the mechanism's if there is one. `None` is plain text with no login.
    pub security: Option<String>,
    /// What has nothing to do with TLS or logins.
    pub others: Overrides,
}

impl ClientConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let given = Given::from_file(path)?;
        let (mut fixed, mut others) = (Overrides::new(), Overrides::new());
        for (key, value) in given.iter() {
            let setting = PER_LISTENER.iter().find(|setting| setting.name == key);
            if let Some(setting) = setting {
                validate::check(setting, value).map_err(|problem| given.error(key, problem))?;
            }
            if setting.is_some() { &mut fixed } else { &mut others }.insert(key.clone(), value.clone());
        }
        let lookup = Lookup { given: &given, fixed: &fixed, listener: "", mechanism: None };
        let protocol = protocol(lookup, others.remove(PROTOCOL))?;
        let named = others.remove(MECHANISM);
        let mechanism = protocol.has_sasl().then(|| mechanism(lookup, named)).transpose()?;
        let link = ClientSecurityConfig {
            tls: protocol.has_tls().then(|| TlsConfig::new(lookup)).transpose()?,
            credentials: mechanism.map(|it| Credentials::new(lookup.with(it), it)).transpose()?,
        };
        let names: Vec<_> = [protocol.name()].into_iter().chain(mechanism.map(Mechanism::name)).collect();
        Ok(Self {
            link,
            security: (protocol != SecurityProtocol::Plaintext).then(|| names.join(" with ")),
            others,
        })
    }
}

fn protocol(lookup: Lookup<'_>, name: Option<String>) -> Result<SecurityProtocol, ConfigError> {
    let Some(name) = name else { return Ok(SecurityProtocol::Plaintext) };
    let problem = format!("{} is not allowed; use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", quote(&name));
    SecurityProtocol::from_name(&name).ok_or_else(|| lookup.error(PROTOCOL, problem))
}

fn mechanism(lookup: Lookup<'_>, name: Option<String>) -> Result<Mechanism, ConfigError> {
    let name = name.ok_or_else(|| lookup.missing(MECHANISM, "to log in"))?;
    Mechanism::parse(&name).map_err(|problem| lookup.error(MECHANISM, problem))
}
