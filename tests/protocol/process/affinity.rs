//! A producer's connection moves to the core that owns what it writes to.

use crate::support::*;

#[test]
fn a_producer_moves_to_its_partitions_core_and_keeps_its_order() {
    let millrace = Millrace::start();
    let topic = millrace.client().topic(3);
    let crossings = || millrace.metric("millrace_cross_core_messages_sent_total").iter().sum::<f64>();
    // Whichever core the connections start on, each core owns one of the partitions.
    for partition in 0..3 {
        let mut client = millrace.client();
        let mut write = |rounds: std::ops::Range<i64>| {
            for round in rounds {
                let request = produce_request(&topic, [(partition, Batch::of(["x"]).encode())]);
                let pending: Vec<_> = (0..5).map(|_| client.send(&request)).collect();
                for (sent, offset) in pending.into_iter().zip(5 * round..) {
                    assert_eq!(client.receive(sent).responses[0].partition_responses[0].base_offset, offset);
                }
            }
        };
        write(0..220);
        let before = crossings();
        write(220..260);
        assert!(crossings() - before < 100.0, "200 requests still crossed cores");
    }
}
