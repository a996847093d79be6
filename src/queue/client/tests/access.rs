use super::*;

fn verifier(number: u8) -> Verifier {
    Verifier { iterations: 1, salt: vec![number], stored_key: [0; 32], server_key: [0; 32] }
}

fn user(name: &str, role: Option<Role>) -> User {
    let roles = role.map_or(Roles::default(), |role| Roles::default().with(role, true));
    User { verifier: Some(verifier(1)), roles, ..User::new(name.into(), now()) }
}

async fn put_user(client: &mut Client, user: User) -> Result<()> {
    let mut changes = client.policy_changes(Kind::User).await?;
    changes.put(Policy::User(user.into()))?;
    client.change_policies(&changes, &purpose(), 1).await
}

/// With the admin `root`, and a client of it.
async fn server_with_admin() -> (Server, Client) {
    let server = Server::start().await;
    put_user(&mut server.connect().0, user("root", Some(Role::Admin))).await.unwrap();
    let (root, _) = log_in(&server, "root");
    (server, root)
}

fn log_in(server: &Server, name: &str) -> (Client, Mailbox) {
    server.try_connect(name, Proof::Password(verifier(1))).unwrap()
}

#[tokio::test]
async fn once_there_are_users_a_client_needs_the_current_password() {
    let (server, _) = server_with_admin().await;
    for (name, proof) in [
        ("root", Proof::None),
        ("root", Proof::Password(verifier(2))),
        ("nobody", Proof::Password(verifier(1))),
    ] {
        assert_eq!(server.try_connect(name, proof).err(), Some(Error::BadLogin));
    }
}

#[tokio::test]
async fn each_call_needs_its_role() {
    let (server, mut root) = server_with_admin().await;
    root.enqueue(jobs(10), now()).await.unwrap();
    let (receipt, last) = (take(&mut root).await, read(&mut root, 10).await.unwrap());
    for (role, allowed) in [
        (None, ""),
        (Some(Role::Reader), "view view_of result"),
        (Some(Role::Producer), "view view_of result at_once enqueue with"),
        (Some(Role::Worker), "view view_of result take settle subscribe"),
        (
            Some(Role::Admin),
            "view view_of result at_once enqueue with take settle subscribe edit policy backup",
        ),
    ] {
        let name = format!("user_{}", role.map_or("none", Role::name));
        put_user(&mut root, user(&name, role)).await.unwrap();
        let (client, _mailbox) = &mut log_in(&server, &name);
        let results = [
            ("view", client.view(Extras::default()).await.err()),
            ("view_of", client.view_of([JobId(1)].into(), Vec::new()).await.err()),
            ("result", client.await_result(JobId(1), Duration::ZERO).await.err()),
            ("at_once", client.enqueue_at_once(jobs(1)).err()),
            ("enqueue", client.enqueue(jobs(1), now()).await.err()),
            ("with", client.enqueue_with(jobs(1), now(), OnDuplicate::Skip).await.err()),
            ("take", try_take(client, 1).await.err()),
            ("settle", settle(client, receipt, ACK).await.err()),
            ("subscribe", client.subscribe(subscription(0)).await.err()),
            ("edit", set_status(client, last.clone(), Status::Cancelled).await.err()),
            ("policy", put_user(client, user("another", None)).await.err()),
            ("backup", client.backup(&purpose()).await.err()),
        ];
        for (call, error) in results {
            match error {
                None => assert!(allowed.split(' ').any(|it| it == call), "{name} could {call}"),
                Some(Error::Forbidden(_) | Error::NotServerAdmin) => {
                    assert!(!allowed.split(' ').any(|it| it == call), "{name}: {call}")
                }
                Some(other) => panic!("{name}: {call}: {other}"),
            }
        }
    }
}

#[tokio::test]
async fn a_role_that_is_taken_away_stops_a_commit_and_ends_a_worker() {
    let (server, mut root) = server_with_admin().await;
    let (producer, worker) = (user("p", Some(Role::Producer)), user("w", Some(Role::Worker)));
    for user in [&producer, &worker] {
        put_user(&mut root, user.clone()).await.unwrap();
    }
    let ((mut producing, _), (mut working, mut mailbox)) =
        (log_in(&server, "p"), log_in(&server, "w"));
    producing.begin();
    producing.enqueue(jobs(1), now()).await.unwrap();
    for user in [producer, worker] {
        put_user(&mut root, User { roles: Roles::default(), ..user }).await.unwrap();
    }
    assert_eq!(producing.commit().await, Err(Error::Forbidden(Role::Producer)));
    assert_eq!(poll_fn(|cx| mailbox.poll_arrival(cx)).await, Err(Error::Stopped));
    assert_eq!(working.start_request(None), Err(Error::Stopped));
}

#[tokio::test]
async fn a_user_may_change_its_own_password_and_nothing_else() {
    let (server, mut root) = server_with_admin().await;
    let ada = user("ada", Some(Role::Reader));
    put_user(&mut root, ada.clone()).await.unwrap();
    let (mut client, _) = log_in(&server, "ada");
    let promoted = User { roles: Roles::ADMIN, ..ada.clone() };
    assert_eq!(put_user(&mut client, promoted).await, Err(Error::NotServerAdmin));
    assert_eq!(put_user(&mut client, User { verifier: Some(verifier(2)), ..ada }).await, Ok(()));
    assert!(server.try_connect("ada", Proof::Password(verifier(2))).is_ok());
}

#[tokio::test]
async fn an_admin_must_remain() {
    let (server, mut root) = server_with_admin().await;
    let demoted =
        User { roles: Roles::default(), ..User::clone(server.queue.users().user("root").unwrap()) };
    assert_eq!(put_user(&mut root, demoted).await, Err(Error::LastAdmin));
    let mut changes = root.policy_changes(Kind::User).await.unwrap();
    changes.remove("root".into());
    assert_eq!(root.change_policies(&changes, &purpose(), 1).await, Err(Error::DropsOwnUser));
    assert_eq!(
        put_user(&mut root, user("worker", None)).await,
        Err(Error::UserName("worker".into()))
    );
}

#[tokio::test]
async fn only_an_admin_sees_or_stops_what_another_user_does() {
    let (server, mut root) = server_with_admin().await;
    put_user(&mut root, user("ada", Some(Role::Reader))).await.unwrap();
    let (mut ada, _) = log_in(&server, "ada");
    root.activity().request = "a receipt".into();
    ada.activity().request = "a report".into();
    let seen = |client: &mut Client| {
        let clients = client.login().clients().into_iter();
        clients.map(|(who, doing)| format!("{}: {}", who.user, doing.request)).collect::<Vec<_>>()
    };
    assert_eq!(seen(&mut root), ["root: a receipt", "ada: a report"]);
    assert_eq!(seen(&mut ada), ["root: ", "ada: a report"]);
    let (roots, adas) = (root.identity().number, ada.identity().number);
    assert_eq!(ada.login().end(roots, &purpose()).await, Err(Error::Forbidden(Role::Admin)));
    assert_eq!(root.login().end(adas, &purpose()).await, Ok(true));
    assert_eq!(ada.view(Extras::default()).await.err(), Some(Error::Stopped));
}
