//! Walks every API that a listener serves, as a user who starts with no rights and gains them one by one.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::{rows, rows_of_nodes};
use crate::support::*;

/// What requests can name.
pub struct Scene {
    pub topic: Topic,
    /// It has an offset for the topic.
    pub group: String,
    pub transactional_id: String,
    /// A name that is free for one row to make a topic of.
    pub new_name: String,
    pub is_controller: bool,
}

/// Sends a request, and returns the code that would tell of a denial.
pub type Ask<'a> = Box<dyn Fn(&mut Client) -> i16 + 'a>;

pub struct Row<'a> {
    pub key: i16,
    /// In the order that they are checked, each with the error for lacking it.
    pub needs: Vec<(Right, On<'a>, ResponseError)>,
    pub ask: Ask<'a>,
}

pub fn row<'a>(key: i16, needs: &[(Right, On<'a>)], ask: impl Fn(&mut Client) -> i16 + 'a) -> Row<'a> {
    Row {
        key,
        needs: needs.iter().map(|&(right, on)| (right, on, on.denial())).collect(),
        ask: Box::new(ask),
    }
}

pub fn api<'a, R: Api + 'a>(needs: &[(Right, On<'a>)], request: R, code: fn(R::Response) -> i16) -> Row<'a> {
    row(R::KEY, needs, move |client| code(client.call(&request)))
}

#[test]
fn on_a_brokers_listener() {
    let mut broker = Guarded::start();
    let address = broker.address;
    walk(&mut broker, address);
}

#[test]
fn on_a_controllers_listener() {
    let mut broker = Guarded::start();
    let address = broker.controller_address;
    walk(&mut broker, address);
}

fn walk(broker: &mut Guarded, address: SocketAddr) {
    let (topic, group) = (broker.admin.topic(1), broker.admin.group());
    assert_eq!(broker.admin.commit(&group, &topic, 0, Commit::at(0)), Ok(()));
    let scene = Scene {
        topic,
        group,
        transactional_id: Transactor::new(broker.admin.another(), Protocol::New).id,
        new_name: unique("new"),
        is_controller: address == broker.controller_address,
    };
    let rows: Vec<_> = rows::all(&scene).into_iter().chain(rows_of_nodes::all(&scene)).collect();

    let advertised = Client::connect(address).call_at(0, &ApiVersionsRequest::default()).api_keys;
    let mut served: BTreeSet<_> = advertised.iter().map(|api| api.api_key).collect();
    if broker.implementation == Implementation::Millrace {
        served.extend(rows_of_nodes::keys_for_nodes(&mut Client::connect(address)));
        let missing: Vec<_> = served.iter().filter(|&&key| rows.iter().all(|row| row.key != key)).collect();
        assert!(missing.is_empty(), "the APIs with the keys {missing:?} need a row");
    } else if scene.is_controller {
        // There it is how Kafka's quorum replicates.
        served.remove(&(ApiKey::Fetch as i16));
    }
    let rows = rows.iter().filter(|row| served.contains(&row.key));
    let faults: Vec<_> = rows.flat_map(|row| faults(broker, address, row)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

fn faults(broker: &mut Guarded, address: SocketAddr, Row { key, needs, ask }: &Row) -> Vec<String> {
    let (user, mut faults) = (User::new(), Vec::new());
    let (name, mut client) = (ApiKey::try_from(*key).map_err(|()| key), user.connect(address));
    println!("{name:?}");
    for &(right, on, denial) in needs {
        let answer = outcome(ask(&mut client));
        if answer != Err(denial) {
            faults.push(format!("{name:?} without {right:?} on {on:?} gave {answer:?}"));
        }
        broker.admin.add_acl(user.right(right, on));
    }
    let answer = outcome(ask(&mut client));
    if [On::Cluster, On::Topic(""), On::Group(""), On::TransactionalId("")]
        .iter()
        .any(|on| answer == Err(on.denial()))
    {
        faults.push(format!("{name:?} with {needs:?} gave {answer:?}"));
    }
    faults
}
