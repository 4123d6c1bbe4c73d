use super::*;
use crate::quorum::bootstrap::{BootstrapDecision, BootstrapError, ListedController, decide};
use crate::wire::messages::meet_controller::Introduction;

/// What node `asker` makes of three empty voters, once `change` has been made to their answers.
fn decision(
    asker: usize,
    change: impl FnOnce(&mut [Option<Introduction>; 3]),
) -> Result<BootstrapDecision, BootstrapError> {
    let empty =
        |id| Introduction { member: member(id), listed: vec!["all three".into()], ..Default::default() };
    let mut answers = [1, 2, 3].map(|id| Some(empty(id)));
    change(&mut answers);
    let me = answers[asker - 1].clone().unwrap();
    let controller =
        |(id, answer)| ListedController { node_id: Some(id), address: member(id).endpoint(), answer };
    decide(&me, &(1..).zip(answers).map(controller).collect::<Vec<_>>())
}

fn node(answers: &mut [Option<Introduction>; 3], id: usize) -> &mut Introduction {
    answers[id - 1].as_mut().unwrap()
}

#[test]
fn the_lowest_id_bootstraps_the_quorum_once_every_log_is_known_to_be_empty() {
    let found =
        |cluster_id| Ok(BootstrapDecision::Bootstrap { voters: (1..=3).map(member).collect(), cluster_id });
    assert_eq!(decision(1, |_| ()), found(None));
    assert_eq!(
        decision(1, |all| node(all, 3).cluster_id = Some("given".into())),
        found(Some("given".into()))
    );
    assert_eq!(decision(2, |_| ()), Ok(BootstrapDecision::Wait));
    assert_eq!(decision(1, |all| all[2] = None), Ok(BootstrapDecision::Wait));
    assert_eq!(
        decision(1, |all| (all[1], node(all, 3).has_log) = (None, true)),
        Ok(BootstrapDecision::Follow)
    );
}

#[test]
fn partitions_are_never_disowned_by_a_new_quorum() {
    assert_eq!(decision(1, |all| node(all, 2).has_partitions = true), Ok(BootstrapDecision::Wait));
    assert_eq!(decision(2, |all| node(all, 2).has_partitions = true), Ok(BootstrapDecision::LogLost));
}

#[test]
fn a_disagreement_names_both_sides() {
    let error =
        |change: &dyn Fn(&mut [Option<Introduction>; 3])| decision(1, change).unwrap_err().to_string();
    let lists = error(&|all| node(all, 3).listed = vec!["only me".into()]);
    assert!(
        lists.contains("node 1 lists the controllers [all three], but node 3 lists [only me]"),
        "{lists}"
    );
    let clusters = error(&|all| {
        (node(all, 2).cluster_id, node(all, 3).cluster_id) = (Some("a".into()), Some("b".into()))
    });
    assert_eq!(clusters, r#"node 2 belongs to cluster "a", but node 3 to cluster "b""#);
    assert!(
        error(&|all| node(all, 3).member.node_id = 7).contains("node 3 at node-3:0, but node 7 is there")
    );
}

#[test]
fn bootstrap_servers_form_a_quorum_of_whoever_is_there() {
    let decide = |me: Member, found: &[Member]| {
        let introduce = |member: &Member| Introduction { member: member.clone(), ..Default::default() };
        let controller = |it: &Member| ListedController {
            node_id: None,
            address: it.endpoint(),
            answer: Some(introduce(it)),
        };
        decide(&introduce(&me), &found.iter().map(controller).collect::<Vec<_>>())
    };
    let alone = BootstrapDecision::Bootstrap { voters: vec![member(5)], cluster_id: None };
    assert_eq!(decide(member(5), &[member(5), member(5)]), Ok(alone));
    assert_eq!(decide(member(1), &[member(5)]), Ok(BootstrapDecision::Wait));
    assert!(matches!(decide(member(5), &[member(5), on_disk(5, 9)]), Err(BootstrapError::SameId { .. })));
}
