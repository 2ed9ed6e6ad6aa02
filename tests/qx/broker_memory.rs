//! Unacked messages stay within the headroom of the queue's node.

use rig::{each_broker_alone, newest_broker};

use crate::user::{User, fill, padded, wait_until_back};

#[test]
fn a_peek_stops_short_of_the_watermark_and_a_move_goes_on_in_rounds() {
    const COUNT: u64 = 40_000;
    each_broker_alone(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 0));
        client.publish(padded("q", COUNT, 500));
        vhost.broker.limit_memory_headroom(120);
        let alarm_count = vhost.broker.count_memory_alarms();
        let peek = user.run("peek q -n all --grep nothing");
        let new_alarm_count = vhost.broker.count_memory_alarms() - alarm_count;
        let delete = user.run("delete q --yes --shared");
        vhost.broker.set_alarm("memory", false);
        peek.exits(4)
            .says("of 40,000, up to the broker memory budget")
            .says("--accept-risk=broker-memory");
        assert_eq!(new_alarm_count, 0);
        delete.exits(0).says("Deleted 40,000");
    });
}

#[test]
fn a_login_that_cannot_see_the_node_gets_a_stated_cap() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 25_000);
        let user = User::at(vhost.user("management", [".*"; 3]));
        user.run("group q").exits(4).says("budget of 128").says("cannot see the node's memory");
        user.run("delete q --where .body.n%10000==0 --yes").exits(4).says("Deleted 3 ");
        user.run("group q --accept-risk=broker-memory").exits(0).says("Read 24,997 of 24,997");
        wait_until_back(&mut client, "q", 24_997);
    });
}
