//! ApiVersions. Clients read the table as a list of features, so every bound in it matters.

use std::collections::BTreeMap;

use crate::support::*;

fn request() -> ApiVersionsRequest {
    new!(ApiVersionsRequest { client_software_name: text("tests"), client_software_version: text("1.0") })
}

fn table(response: &ApiVersionsResponse) -> BTreeMap<i16, (i16, i16)> {
    response.api_keys.iter().map(|api| (api.api_key, (api.min_version, api.max_version))).collect()
}

#[test]
fn every_version_gives_the_same_table() {
    let broker = Broker::start();
    let mut client = broker.client();
    let first = table(&client.call_at(0, &request()));
    for version in broker.versions::<ApiVersionsRequest>() {
        let response = client.call_at(version, &request());
        assert_eq!((outcome(response.error_code), table(&response)), (Ok(()), first.clone()));
    }
}

/// On Millrace nothing else may be listed: an API that is advertised is one that these tests cover.
#[test]
fn the_table_holds_the_versions_that_the_tests_send() {
    let broker = Broker::start();
    let mut advertised = table(&broker.client().call(&request()));
    let mut expected = BTreeMap::new();
    for api in APIS {
        // librdkafka will not compress unless Produce is listed from version 0.
        let oldest = if api.key == ApiKey::Produce as i16 { 0 } else { api.oldest(broker.implementation) };
        expected.insert(api.key, (oldest, api.newest));
    }
    if broker.implementation == Implementation::Kafka {
        advertised.retain(|key, _| expected.contains_key(key));
    }
    assert_eq!(advertised, expected);
}

#[test]
fn a_version_from_the_future_is_answered_in_the_oldest_layout_with_the_range_served() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in [ApiVersionsRequest::NEWEST + 1, i16::MAX] {
        let (frame, _) =
            client.frame_body::<ApiVersionsRequest>(version, b"\xff a layout yet to be invented");
        client.write(&frame);
        let mut body = client.read_frame().unwrap().split_off(4);
        let response = ApiVersionsRequest::read(&mut body, 0);
        assert_eq!((outcome(response.error_code), body.len()), (Err(UnsupportedVersion), 0));
        assert_eq!(table(&response)[&(ApiKey::ApiVersions as i16)], (0, ApiVersionsRequest::NEWEST));
    }
    assert_eq!(outcome(client.call(&request()).error_code), Ok(()));
}

#[test]
fn a_malformed_software_name_or_version_is_refused() {
    let broker = Broker::start();
    for bad in ["", "two words", "-dash"] {
        for request in [
            request().with_client_software_name(text(bad)),
            request().with_client_software_version(text(bad)),
        ] {
            assert_eq!(outcome(broker.client().call(&request).error_code), Err(InvalidRequest), "{bad:?}");
        }
    }
}
