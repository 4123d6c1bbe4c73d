//! Spreads each new image to every core, which then makes what it runs match it.

use std::rc::Rc;
use std::sync::Arc;

use super::placement::Placement;
use super::{Ask, Responder, Shard, Stopped};
use crate::metadata::Image;

pub struct Install {
    image: Arc<Image>,
    placement: Arc<Placement>,
}

impl Ask for Install {
    type Reply = ();

    fn handle(self, shard: &Rc<Shard>, reply: Responder<()>) {
        shard.image.replace(self.image);
        shard.placement.replace(self.placement);
        reply.send(());
    }
}

impl Shard {
    /// Returns once every core routes by `image`. Only one core may publish.
    pub async fn publish(self: &Rc<Self>, image: Arc<Image>) -> Result<(), Stopped> {
        let placement =
            Arc::new(self.placement.borrow().next(&image, self.config.node_id, self.cores().len()));
        self.ask_all(|| Install { image: image.clone(), placement: placement.clone() }).await.map(drop)
    }
}
