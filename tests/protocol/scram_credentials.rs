//! AlterUserScramCredentials and DescribeUserScramCredentials, and SASL on a listener without it.

use kafka_protocol::messages::alter_user_scram_credentials_request::*;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;

use crate::support::*;

fn alter(
    client: &mut Client,
    deletions: &[(&str, i8)],
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Result<(), ResponseError> {
    let deletion =
        |&(user, mechanism): &(&str, i8)| new!(ScramCredentialDeletion { name: text(user), mechanism });
    let deletions = deletions.iter().map(deletion).collect();
    outcome(
        only(client.call(&new!(AlterUserScramCredentialsRequest { deletions, upsertions })).results)
            .error_code,
    )
}

/// The mechanisms and iterations of `user`, in the answer about `asked`.
fn describe(client: &mut Client, asked: &[&str], user: &str) -> Result<Vec<(i8, i32)>, ResponseError> {
    let users = Some(asked.iter().map(|name| new!(UserName { name: text(name) })).collect());
    let mut results = client.call(&new!(DescribeUserScramCredentialsRequest { users })).results;
    results.retain(|result| result.user.as_str() == user);
    let result = only(results);
    outcome(result.error_code)
        .map(|()| sorted(result.credential_infos.iter().map(|it| (it.mechanism, it.iterations))))
}

#[test]
fn credentials_are_set_listed_and_removed() {
    let broker = Broker::start();
    let (client, user) = (&mut broker.client(), &*unique("user"));
    assert_eq!(describe(client, &[user], user), Err(ResourceNotFound));
    assert_eq!(alter(client, &[], vec![upsertion(SCRAM_256, user, "a")]), Ok(()));
    assert_eq!(alter(client, &[], vec![upsertion(SCRAM_512, user, "b").with_iterations(8192)]), Ok(()));
    eventually_eq(|| describe(client, &[user], user), Ok(vec![(1, 4096), (2, 8192)]));
    assert_eq!(describe(client, &[], user), Ok(vec![(1, 4096), (2, 8192)]));
    assert_eq!(describe(client, &[user, user], user), Err(DuplicateResource));

    let good = || upsertion(SCRAM_256, user, "c");
    for (upsertion, error) in [
        (good().with_iterations(4095), UnacceptableCredential),
        (good().with_iterations(16385), UnacceptableCredential),
        (good().with_name(text("")), UnacceptableCredential),
        (good().with_mechanism(0), UnsupportedSaslMechanism),
    ] {
        assert_eq!(alter(client, &[], vec![upsertion]), Err(error));
    }
    assert_eq!(alter(client, &[(user, 2)], vec![good()]), Err(DuplicateResource));
    assert_eq!(alter(client, &[(user, 1)], vec![]), Ok(()));
    assert_eq!(alter(client, &[(user, 1)], vec![]), Err(ResourceNotFound));
    eventually_eq(|| describe(client, &[user], user), Ok(vec![(2, 8192)]));
}

#[test]
fn an_open_listener_refuses_sasl_requests() {
    let broker = Broker::start();
    let mut client = broker.client();
    for version in broker.versions::<SaslHandshakeRequest>() {
        assert_eq!(client.choose_mechanism(version, "PLAIN"), Err(IllegalSaslState));
    }
    for version in broker.versions::<SaslAuthenticateRequest>() {
        assert_eq!(
            client.pin::<SaslAuthenticateRequest>(version).send_token("x").unwrap_err().0,
            IllegalSaslState
        );
    }
    assert!(client.is_served());
}
