//! Setting and reading quotas.

use super::*;

/// Entity types, each with a name or with `None` for the default.
pub type Entity<'a> = &'a [(&'a str, Option<&'a str>)];
/// An entity as `type=name` pairs, and its quotas as `key=value` pairs, each sorted and joined by commas.
pub type Quotas = Vec<(String, String)>;

/// `None` removes a quota.
pub fn quota_request(entity: Entity, changes: &[(&str, Option<f64>)]) -> AlterClientQuotasRequest {
    use alter_client_quotas_request::*;
    let part = |&(kind, name): &(&str, Option<&str>)| {
        new!(EntityData { entity_type: text(kind), entity_name: name.map(text) })
    };
    let op = |&(key, value): &(&str, Option<f64>)| {
        new!(OpData { key: text(key), value: value.unwrap_or_default(), remove: value.is_none() })
    };
    let entry =
        new!(EntryData { entity: entity.iter().map(part).collect(), ops: changes.iter().map(op).collect() });
    new!(AlterClientQuotasRequest { entries: vec![entry] })
}

impl Client {
    #[track_caller]
    pub fn alter_quotas(
        &mut self,
        entity: Entity,
        changes: &[(&str, Option<f64>)],
    ) -> Result<(), ResponseError> {
        outcome(only(self.call(&quota_request(entity, changes)).entries).error_code)
    }

    /// Each component is an entity type, a match type and a name.
    pub fn quotas(
        &mut self,
        filter: &[(&str, i8, Option<&str>)],
        strict: bool,
    ) -> Result<Quotas, ResponseError> {
        let component = |&(kind, match_type, name): &(&str, i8, Option<&str>)| {
            new!(describe_client_quotas_request::ComponentData {
                entity_type: text(kind),
                match_type,
                _match: name.map(text)
            })
        };
        let response = self.call(&new!(DescribeClientQuotasRequest {
            components: filter.iter().map(component).collect(),
            strict
        }));
        outcome(response.error_code)?;
        Ok(sorted(response.entries.unwrap().iter().map(|entry| {
            let parts = entry.entity.iter();
            let parts =
                parts.map(|it| format!("{}={}", it.entity_type, it.entity_name.as_deref().unwrap_or("*")));
            let values = entry.values.iter().map(|it| format!("{}={}", it.key, it.value));
            (sorted(parts).join(","), sorted(values).join(","))
        })))
    }

    /// Waits until the changes so far are in force. Kafka shows one before that, but not the one after it.
    #[track_caller]
    pub fn await_quotas(&mut self) {
        for marker in [(); 2].map(|()| unique("marker")) {
            self.alter_quotas(&[("client-id", Some(&marker))], &[("producer_byte_rate", Some(1.0))]).unwrap();
            eventually_eq(|| self.quotas(&[("client-id", 0, Some(&marker))], true).unwrap().len(), 1);
        }
    }

    /// A client id of its own, with this quota.
    #[track_caller]
    pub fn limited_id(&mut self, key: &str, value: f64) -> String {
        let client_id = unique("limited");
        assert_eq!(self.alter_quotas(&[("client-id", Some(&client_id))], &[(key, Some(value))]), Ok(()));
        self.await_quotas();
        client_id
    }

    /// Writes a batch of this size, and returns the throttle time.
    #[track_caller]
    pub fn throttle_after_producing(&mut self, topic: &Topic, bytes: usize) -> i32 {
        let response = self.call(&produce_request(topic, [(0, Batch::sized(bytes).encode())]));
        let throttle_time_ms = response.throttle_time_ms;
        produced(response).unwrap();
        throttle_time_ms
    }
}
