//! Runs work that decompresses clients' batches on helper threads.

use super::Core;
use crate::runtime::Work;
use crate::wire::batch::unless_heavy;

impl Core {
    /// Starts `job` as `light` work at once. If it meets a heavy batch, it starts again as `heavy` work, but
    /// only when it is awaited. A partition awaits its checks in order, so partitions take turns there.
    pub fn offload_codec<T, F>(
        &self,
        light: Work,
        heavy: Work,
        mut job: F,
    ) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnMut() -> T + Send + 'static,
    {
        let runtime = self.runtime.clone();
        let tried = runtime.offload(light, move || unless_heavy(&mut job).ok_or(job));
        async move {
            match tried.await {
                Ok(output) => output,
                Err(job) => runtime.offload(heavy, job).await,
            }
        }
    }
}
