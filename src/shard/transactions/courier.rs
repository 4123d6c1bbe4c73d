//! Carries one core's parcels to other brokers. Those that meet all connections busy share the next request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::client::Connection;
use crate::metadata::BrokerId;
use crate::shard::{Responder, Shard};
use crate::wire::Request;

/// An answer can take long, as when a partition lacks replicas. With several, that delays few others.
const CONNECTIONS: usize = 8;
const PARCELS_PER_REQUEST: usize = 256;

/// One item of a request between brokers. The response has its receipts in the same order.
pub trait Parcel: Sized + 'static {
    type Request: Request;
    type Receipt;

    fn pack(parcels: Vec<Self>) -> Self::Request;
    fn unpack(response: <Self::Request as Request>::Response) -> Vec<Self::Receipt>;
}

pub struct Couriers<P: Parcel>(RefCell<BTreeMap<BrokerId, Rc<RefCell<Route<P>>>>>);

struct Route<P: Parcel> {
    waiting: Vec<(P, Responder<P::Receipt>)>,
    idle: Vec<Connection>,
    carriers: usize,
}

impl<P: Parcel> Default for Couriers<P> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<P: Parcel> Couriers<P> {
    /// Sends `parcel` now. `None` means that it may or may not have arrived.
    pub fn send(
        &self,
        shard: &Rc<Shard>,
        to: BrokerId,
        parcel: P,
    ) -> impl Future<Output = Option<P::Receipt>> + use<P> {
        let new = || Rc::new(RefCell::new(Route { waiting: Vec::new(), idle: Vec::new(), carriers: 0 }));
        let route = self.0.borrow_mut().entry(to).or_insert_with(new).clone();
        let (reply, receipt) = Responder::new();
        let Route { waiting, carriers, .. } = &mut *route.borrow_mut();
        if waiting.is_empty() && *carriers < CONNECTIONS {
            *carriers += 1;
            shard.spawn(carry(shard.clone(), to, route.clone()));
        }
        waiting.push((parcel, reply));
        async { receipt.await.ok() }
    }
}

async fn carry<P: Parcel>(shard: Rc<Shard>, to: BrokerId, route: Rc<RefCell<Route<P>>>) {
    loop {
        let (parcels, replies): (Vec<_>, Vec<_>) = {
            let waiting = &mut route.borrow_mut().waiting;
            waiting.drain(..waiting.len().min(PARCELS_PER_REQUEST)).unzip()
        };
        if parcels.is_empty() {
            return route.borrow_mut().carriers -= 1;
        }
        let deadline = shard.runtime.now() + 2 * shard.config.transaction.log.write_timeout;
        let receipts = shard.runtime.before(deadline, deliver(&shard, to, &route, parcels)).await.flatten();
        if receipts.is_none() {
            route.borrow_mut().idle.clear();
        }
        replies
            .into_iter()
            .zip(receipts.into_iter().flatten())
            .for_each(|(reply, receipt)| reply.send(receipt));
    }
}

async fn deliver<P: Parcel>(
    shard: &Shard,
    to: BrokerId,
    route: &RefCell<Route<P>>,
    parcels: Vec<P>,
) -> Option<Vec<P::Receipt>> {
    let idle = route.borrow_mut().idle.pop();
    let mut connection = match idle {
        Some(connection) => connection,
        None => shard.dial_broker(to).await.ok()?,
    };
    let response = connection.call(&P::pack(parcels)).await.ok()?;
    route.borrow_mut().idle.push(connection);
    Some(P::unpack(response))
}
