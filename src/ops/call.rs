//! An RPC request, and its reply.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Session;
use super::send::{Dispatcher, ReturnMeaning, Target};
use super::transfer::ChangeError;
use super::transfer::Description;
use crate::broker::amqp::{Arrival, Connection, Subscription};
use crate::message::{Message, Properties};

/// It needs no queue, and so no permission to declare one.
const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

pub fn describe(target: &Target, request: &Message) -> Description {
    Description {
        headline: format!("Send a request to {target}"),
        count: 1,
        samples: vec![super::transfer::describe(request)],
        ..Description::default()
    }
}

/// Sets `reply_to`, and a `correlation_id` and an `expiration` unless the request has them.
pub async fn call(
    session: &Session,
    target: &Target,
    request: &Message,
    patience: Duration,
    cancel: &CancellationToken,
) -> Result<Message, ChangeError> {
    session.local.allow_changes()?;
    let own_id = format!("qx-{}", super::unique_name());
    // A request that nobody waits for any more should not be carried out hours later.
    let (asked, expiration) = (request.properties(), patience.as_millis().max(1).to_string());
    let id = asked.correlation_id.unwrap_or(own_id.as_bytes());
    let properties = Properties {
        reply_to: Some(DIRECT_REPLY_TO.as_bytes()),
        correlation_id: Some(id),
        expiration: asked.expiration.or(Some(expiration.as_bytes())),
        ..asked
    };
    let request = Message::new(b"", request.routing_key(), &properties.encode(), request.body())
        .map_err(ChangeError::failed)?;

    let mut dispatcher = Dispatcher::new(session, "", true);
    let exchange = async {
        let addressed = dispatcher
            .address(&[(target, &request)])
            .await
            .remove(0)
            .map_err(ChangeError::failed)?;
        // Its own, since an alarm would block it, and a reply comes on the channel that asked.
        let connection =
            Connection::open(&session.endpoint, "qx call").await.map_err(ChangeError::failed)?;
        let (channel, mut inbox) = connection.channel().await.map_err(ChangeError::failed)?;
        channel
            .consume(
                &DIRECT_REPLY_TO.parse().map_err(ChangeError::failed)?,
                1,
                0,
                Subscription::Replies,
            )
            .await
            .map_err(ChangeError::failed)?;
        if !channel.can_publish(&addressed.message) {
            return Err(ChangeError::failed("the request's headers are too large to publish"));
        }
        channel.publish([&addressed.message]);
        let mut others = 0;
        let reply = async {
            loop {
                match inbox.next().await {
                    Ok(Arrival::Delivery(reply))
                        if reply.message.properties().correlation_id == Some(id) =>
                    {
                        return Ok(reply.message);
                    }
                    Ok(Arrival::Returned(_))
                        if addressed.return_meaning != ReturnMeaning::Unroutable => {}
                    Ok(Arrival::Returned(_)) => {
                        return Err(ChangeError::Failed(format!(
                            "{target} routed the request to no queue"
                        )));
                    }
                    Ok(_) => others += 1,
                    Err(error) => return Err(ChangeError::failed(error)),
                }
            }
        };
        // A silent connection is given up sooner than a caller may want to.
        let keep_alive = async {
            while channel.round_trip().await.is_ok() {
                tokio::time::sleep(Duration::from_secs(15)).await;
            }
            std::future::pending().await
        };
        let reply = tokio::select! {
            reply = tokio::time::timeout(patience, reply) => reply,
            never = keep_alive => never,
        };
        connection.close().await;
        let mismatched = if others > 0 {
            format!("; {others} came with another correlation_id")
        } else {
            String::new()
        };
        reply.unwrap_or_else(|_| {
            Err(ChangeError::Failed(format!("timed out: no reply within {patience:?}{mismatched}")))
        })
    };
    let reply = cancel.run_until_cancelled(exchange).await;
    dispatcher.finish().await;
    reply.unwrap_or(Err(ChangeError::failed("cancelled")))
}
