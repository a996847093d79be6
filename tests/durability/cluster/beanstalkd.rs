//! beanstalkd's protocol, through the nodes of a cluster.

use super::nodes::{Cluster, PATIENT};

#[tokio::test]
async fn a_reservation_and_a_waiting_reserve_outlive_the_leader() {
    let mut cluster = Cluster::of_three(&PATIENT).await;
    let [leader, one, two] = cluster.roles(1).await;
    let mut producer = cluster.nodes[&leader].beanstalk().await;
    let (mut holder, mut waiter) =
        (cluster.nodes[&one].beanstalk().await, cluster.nodes[&two].beanstalk().await);
    let body = "x".repeat(50_000);
    let id = producer.put("3000000000 1000 1000", &body).await;
    assert!(waiter.ask("peek-delayed").await == format!("FOUND {id} {body}"));
    assert!(holder.ask(&format!("reserve-job {id}")).await == format!("RESERVED {id} {body}"));
    waiter.send(b"reserve\r\n").await.unwrap();
    let sql = cluster.connect(one).await;
    sql.eventually("SELECT count(*) FROM workers", "2").await;

    cluster.node(leader).stop("KILL");
    assert_eq!(holder.ask(&format!("touch {id}")).await, "TOUCHED");
    assert_eq!(holder.ask(&format!("bury {id} 4000000000")).await, "BURIED");
    assert_eq!(holder.ask("kick 1").await, "KICKED 1");
    assert!(waiter.reply().await == format!("RESERVED {id} {body}"));
    let stats = holder.stats(&format!("stats-job {id}"), "pri reserves buries kicks").await;
    assert_eq!(stats, "4000000000 2 1 1");
    assert_eq!(waiter.ask(&format!("delete {id}")).await, "DELETED");
    assert_eq!(sql.run("SELECT status FROM jobs").await, "completed");
    cluster.check();
}
