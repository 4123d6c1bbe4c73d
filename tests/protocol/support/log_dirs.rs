//! Finding and moving partitions among log directories.

use describe_log_dirs_response::DescribeLogDirsResult;

use super::*;

impl Client {
    /// Every directory, with those of these partitions that it holds.
    #[track_caller]
    pub fn log_dirs(&mut self, topic: &Topic, partitions: &[i32]) -> Vec<DescribeLogDirsResult> {
        let topic = new!(describe_log_dirs_request::DescribableLogDirTopic {
            topic: text(&topic.name),
            partitions: partitions.to_vec(),
        });
        let response = self.call(&new!(DescribeLogDirsRequest { topics: Some(vec![topic]) }));
        assert_eq!(outcome(response.error_code), Ok(()));
        response.results
    }

    #[track_caller]
    pub fn move_replica(&mut self, topic: &Topic, partition: i32, path: &str) -> Result<(), ResponseError> {
        use alter_replica_log_dirs_request::*;
        let topics =
            vec![new!(AlterReplicaLogDirTopic { name: text(&topic.name), partitions: vec![partition] })];
        let dirs = vec![new!(AlterReplicaLogDir { path: text(path), topics })];
        let response = self.call(&new!(AlterReplicaLogDirsRequest { dirs }));
        outcome(only(only(response.results).partitions).error_code)
    }
}
