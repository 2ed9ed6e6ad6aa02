//! Messages in the shapes that each framework's source writes.

use crate::decode::Lens;
use crate::message::{Field, FieldArray, Message, Properties, TableBuilder};

/// `deaths` are queues and reasons, newest first.
pub fn message(
    headers: &[(&str, &str)],
    deaths: &[(&str, &str)],
    kind: &str,
    body: &str,
) -> Message {
    let (mut table, mut entries) = (TableBuilder::default(), Vec::new());
    headers
        .iter()
        .for_each(|(key, value)| _ = table.push(key.as_bytes(), Field::String(value.as_bytes())));
    for (queue, reason) in deaths {
        let mut death = TableBuilder::default();
        death
            .push(b"queue", Field::String(queue.as_bytes()))
            .push(b"reason", Field::String(reason.as_bytes()))
            .push(b"time", Field::Timestamp(1_700_000_000));
        Field::Table(death.table()).write(&mut entries);
    }
    if let Some((first, _)) = deaths.last() {
        table
            .push(b"x-death", Field::Array(FieldArray(&entries)))
            .push(b"x-first-death-queue", Field::String(first.as_bytes()));
    }
    let properties = Properties {
        headers: Some(table.table()),
        kind: Some(kind.as_bytes()).filter(|kind| !kind.is_empty()),
        ..Properties::default()
    };
    Message::new(b"", b"key", &properties.encode(), body.as_bytes()).unwrap()
}

/// `framework | headline | origin | type | trace`.
fn read(queue: &str, message: &Message) -> String {
    let lens = Lens { queue: queue.into(), ..Lens::default() };
    let Some(failure) = lens.inspect(1, message).failure().cloned() else { return "none".into() };
    let [origin, kind, trace] =
        [&failure.origin, &failure.kind, &failure.trace].map(|part| part.as_deref().unwrap_or("-"));
    format!("{} | {} | {origin} | {kind} | {trace}", failure.framework, failure.headline())
}

#[test]
fn the_origin_is_the_queue_whose_consumer_failed() {
    for (deaths, expected) in [
        (&[][..], "none"),
        (&[("work", "rejected"), ("later", "expired")], "RabbitMQ | rejected | work | - | -"),
        (&[("parked", "expired"), ("work", "rejected")], "RabbitMQ | rejected | work | - | -"),
        (&[("work", "delivery_limit")], "RabbitMQ | delivery_limit | work | - | -"),
        (&[("work", "expired"), ("work.delay", "expired")], "RabbitMQ | expired | work | - | -"),
        (&[("work.delay", "expired")], "RabbitMQ | expired | - | - | -"),
    ] {
        assert_eq!(read("dlq", &message(&[], deaths, "", "")), expected);
    }
}

#[test]
fn each_framework_is_read_by_its_own_convention() {
    const STAMP: &str = r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\ErrorDetailsStamp";
    let by_headers = |headers: &[(&str, &str)]| message(headers, &[], "", "{}");
    let php = r#"O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{s:9:\"\0ErrorDetailsStamp\0exceptionClass\";s:5:\"App\\E\";s:9:\"\0S\0exceptionMessage\";s:4:\"boom\";}s:45:\"\0Symfony\\Component\\Messenger\\Envelope\0message\";O:7:\"App\\Pay\":0:{}}"#;
    for (queue, message, expected) in [
        (
            "errors",
            by_headers(&[
                ("x-exception-message", "boom"),
                ("x-exception-stacktrace", "at x"),
                ("x-original-exchange", "shop"),
                ("__TypeId__", "a.Order"),
            ]),
            "Spring AMQP | boom | - | a.Order | at x",
        ),
        (
            "errors",
            by_headers(&[
                ("x-exception-stacktrace", "a.E\nat x"),
                ("x-original-exchange", ""),
                ("x-original-routingKey", "work"),
            ]),
            "Spring AMQP | a.E | work | - | a.E\nat x",
        ),
        (
            "pay_error",
            by_headers(&[
                ("MT-Reason", "fault"),
                ("MT-Fault-Message", "boom"),
                ("MT-Fault-ExceptionType", "System.E"),
                ("MT-Fault-InputAddress", "rabbitmq://host/shop/billing?bind=true"),
                ("MT-Fault-MessageType", "A.Pay"),
            ]),
            "MassTransit | E: boom | billing | A.Pay | -",
        ),
        (
            "pay_skipped",
            by_headers(&[("MT-Reason", "dead-letter")]),
            "MassTransit | dead-letter | pay | - | -",
        ),
        (
            "error",
            by_headers(&[
                ("NServiceBus.FailedQ", "Sales"),
                ("NServiceBus.ExceptionInfo.Message", "boom"),
                ("NServiceBus.ExceptionInfo.StackTrace", "at x"),
                ("NServiceBus.EnclosedMessageTypes", "A.Pay, A, Version=1"),
            ]),
            "NServiceBus | boom | Sales | A.Pay | at x",
        ),
        (
            "error",
            message(
                &[],
                &[],
                "EasyNetQ.SystemMessages.Error, EasyNetQ",
                r#"{"Queue":"work","Exception":"E: boom\r\n at x","BasicProperties":{"Type":"A.Pay, A"}}"#,
            ),
            "EasyNetQ | E: boom | work | A.Pay | E: boom\r\n at x",
        ),
        (
            "error",
            by_headers(&[
                ("rbs2-error-details", "E: boom\nat x"),
                ("rbs2-source-queue", "work"),
                ("rbs2-msg-type", "A.Pay, A"),
            ]),
            "Rebus | E: boom | work | A.Pay | E: boom\nat x",
        ),
        (
            "dead",
            message(&[("task", "shop.pay"), ("lang", "py")], &[("celery", "rejected")], "", "[]"),
            "Celery | rejected | celery | shop.pay | -",
        ),
        (
            "work.XQ",
            message(
                &[],
                &[("work", "rejected")],
                "",
                r#"{"queue_name":"work","actor_name":"pay","options":{"traceback":"at x\nKeyError: 1\n"}}"#,
            ),
            "Dramatiq | KeyError: 1 | work | pay | at x\nKeyError: 1",
        ),
        (
            "failed",
            by_headers(&[
                (
                    STAMP,
                    r#"[{"exceptionMessage":"old"},{"exceptionMessage":"boom","exceptionClass":"App\\E"}]"#,
                ),
                ("type", r"App\Pay"),
            ]),
            r"Symfony Messenger | E: boom | - | App\Pay | -",
        ),
        ("failed", message(&[], &[], "", php), r"Symfony Messenger | E: boom | - | App\Pay | -"),
        (
            "work-error",
            by_headers(&[(
                "retry_info",
                r#"{"error_message":"boom","error_class":"E","backtrace":["a","b"]}"#,
            )]),
            "Kicks | E: boom | work | - | a\nb",
        ),
    ] {
        assert_eq!(read(queue, &message), expected);
    }
}
