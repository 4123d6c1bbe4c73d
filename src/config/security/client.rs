//! A client's properties file, as Kafka's tools take it with `--command-config`.

use std::path::Path;

use super::lookup::ListenerLookup;
use super::mechanism::Mechanism;
use super::node::ClientSecurityConfig;
use super::sasl::Credentials;
use super::table::listener_setting;
use super::tls::TlsConfig;
use crate::config::error::ConfigError;
use crate::config::given::Given;
use crate::config::listener::SecurityProtocol;
use crate::config::overrides::Overrides;
use crate::config::value::quote;

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";

#[derive(Debug, Clone, Default)]
pub struct ClientConfig {
    pub link: ClientSecurityConfig,
    /// The protocol's name, and the mechanism's if there is one. `None` is plain text with no authentication.
    pub security: Option<String>,
    /// The settings that are not about TLS or SASL.
    pub others: Overrides,
}

impl ClientConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let given = Given::from_file(path)?;
        let mut fixed = Overrides::new();
        let mut others = Overrides::new();
        for (key, value) in given.iter() {
            let setting = listener_setting(key);
            if let Some(setting) = setting {
                setting.validate(value).map_err(|problem| given.error(setting, problem))?;
            }
            if setting.is_some() { &mut fixed } else { &mut others }.insert(key.clone(), value.clone());
        }
        let lookup = ListenerLookup { given: &given, fixed: &fixed, listener: "", mechanism: None };
        let protocol = protocol(&given, others.remove(PROTOCOL))?;
        let named = others.remove(MECHANISM);
        let mechanism = protocol.has_sasl().then(|| mechanism(&given, named)).transpose()?;
        let link = ClientSecurityConfig {
            tls: protocol.has_tls().then(|| TlsConfig::new(lookup)).transpose()?,
            credentials: mechanism
                .map(|mechanism| Credentials::new(lookup.with(mechanism), mechanism))
                .transpose()?,
        };
        let names: Vec<_> = [protocol.name()].into_iter().chain(mechanism.map(Mechanism::name)).collect();
        Ok(Self {
            link,
            security: (protocol != SecurityProtocol::Plaintext).then(|| names.join(" with ")),
            others,
        })
    }
}

fn protocol(given: &Given, name: Option<String>) -> Result<SecurityProtocol, ConfigError> {
    let Some(name) = name else { return Ok(SecurityProtocol::Plaintext) };
    let problem = format!("{} is not allowed; use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", quote(&name));
    SecurityProtocol::from_name(&name).ok_or_else(|| given.error_at(PROTOCOL, problem))
}

fn mechanism(given: &Given, name: Option<String>) -> Result<Mechanism, ConfigError> {
    let name =
        name.ok_or_else(|| given.error_at(MECHANISM, "it is not set, and the client needs it to log in"))?;
    Mechanism::parse(&name).map_err(|problem| given.error_at(MECHANISM, problem))
}
