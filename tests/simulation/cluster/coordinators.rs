//! A group's coordinator that has been replaced, and does not know.

use std::time::Duration;

use super::Cluster;
use super::stage::check;
use crate::runtime::sim::{Cut, NetworkCut};
use crate::simulation::history::Commit;
use crate::simulation::node::host;
use crate::simulation::workload::committer;
use crate::simulation::workload::routing::Connections;
use crate::wire::ErrorCode;

const GROUP: usize = 0;

impl Cluster<'_> {
    /// Clients still reach it.
    fn cut_off_from_other_nodes(&self, id: i32) -> Vec<Cut> {
        let others = self.layout.shape.nodes().into_iter().filter(|other| *other != id);
        let pairs = others.flat_map(|other| [(id, other), (other, id)]);
        pairs.map(|(from, to)| self.sim.cut(&host(from), &host(to), NetworkCut::Silent)).collect()
    }

    async fn coordinator(&self) -> i32 {
        loop {
            if let Ok(id) = committer::find_coordinator(&mut Connections::new(&self.clients), GROUP).await {
                return id;
            }
        }
    }

    async fn commit_at(&self, broker: i32, offset: i64) {
        let commit =
            async |connection: &mut _| committer::commit(&self.clients, GROUP, offset, connection).await;
        self.clients.persist_at(|| broker, commit).await;
    }

    async fn fetches_at(&self, broker: i32) -> bool {
        let fetch = async |connection: &mut _| committer::fetch(&self.clients, GROUP, connection).await;
        Connections::new(&self.clients).visit(broker, fetch).await.is_ok()
    }
}

#[test]
fn a_coordinator_that_is_cut_off_gives_out_no_offset_that_its_successor_has_replaced() {
    check(&[], async |cluster| {
        let deposed = cluster.coordinator().await;
        cluster.commit_at(deposed, 1).await;
        assert!(cluster.fetches_at(deposed).await);

        let _cuts = cluster.cut_off_from_other_nodes(deposed);
        let mut successor = deposed;
        while successor == deposed {
            cluster.let_things_settle().await;
            successor = cluster.coordinator().await;
        }
        cluster.commit_at(successor, 2).await;
        assert!(!cluster.fetches_at(deposed).await);
        // Clients look for another coordinator after this code, but not after one that says that it is loading.
        for _ in 0..3 {
            cluster.clients.runtime.sleep(Duration::from_secs(2)).await;
            let ask =
                async |connection: &mut _| committer::ask_offset(&cluster.clients, GROUP, connection).await;
            let answer = cluster.clients.persist_at(|| deposed, ask).await;
            assert_eq!(answer.error_code, ErrorCode::CoordinatorNotAvailable);
        }
        assert!(cluster.fetches_at(successor).await);
        let history = cluster.clients.history.borrow();
        assert!(matches!(history.commits[&GROUP].last(), Some(Commit::Fetched(2))));
    });
}
