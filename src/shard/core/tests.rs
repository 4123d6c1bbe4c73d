use super::testing::TestCore;
use super::*;
use crate::wire::ErrorCode;

struct Double(Vec<(PartitionId, i32)>);

impl Ask for Double {
    type Reply = Vec<Result<i32, ErrorCode>>;
}

#[test]
fn each_owner_gets_one_message_and_the_answers_keep_the_order_of_the_request() {
    let test = TestCore::new(&[]);
    let topic = Uuid::from_random(1 << 20, 1);
    let image = Image::default().with_topic("t", topic, 4);
    let placement = Arc::new(Placement::default().next(&image, 1, 2));
    let throttles = test.core.throttles();
    test.core.install(CoreMetadata { image: Arc::new(image), broker_epoch: Some(1), placement, throttles });

    let item = |index| Ok((PartitionId { topic, index }, index));
    let items = vec![item(0), item(1), Err(ErrorCode::TopicAuthorizationFailed), item(2), item(3)];
    let answers = test.core.ask_owners(&*test.mailbox, items, Double);
    let mut asked = Vec::new();
    while let Some((core, Double(items), reply)) = test.mailbox.take::<Double>() {
        asked.push((core.0, items.len()));
        reply.send(items.into_iter().map(|(_, number)| Ok(2 * number)).collect());
    }
    // The core's own part comes last, so that the other is at work meanwhile.
    assert_eq!(asked, [(1, 2), (0, 2)]);
    let expected = vec![Ok(0), Ok(2), Err(ErrorCode::TopicAuthorizationFailed), Ok(4), Ok(6)];
    assert_eq!(test.sim.block_on(answers), Ok(expected));
}
