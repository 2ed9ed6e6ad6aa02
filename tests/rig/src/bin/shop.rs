//! Fills the demo's broker with a small shop's queues. All of the data is made up.
//! `shop run` then plays its applications, until it is killed.

use std::time::{SystemTime, UNIX_EPOCH};

use rig::{Client, Draft, Load, Value, brokers, eventually, table};
use serde_json::json;

const PRODUCTS: [(&str, &str, u64); 6] = [
    ("MUG-350", "Stoneware mug", 1450),
    ("TEA-SEN", "Sencha 煎茶, 100 g", 890),
    ("KET-1L", "Gooseneck kettle", 6400),
    ("FLT-100", "Paper filters", 520),
    ("GRD-HND", "Hand grinder", 8950),
    ("CAF-ETH", "Café Yirgacheffe, 250 g", 1280),
];

/// Scatters `n`, the same way on every run.
fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Written by hand, as producers do: keys in their own order, and prices with two decimals.
fn order(key: &str, id: u64, age: u64) -> Draft {
    let lines: Vec<_> = (0..=scatter(id) % 3)
        .map(|line| (PRODUCTS[(scatter(id + line) % 6) as usize], 1 + scatter(id * 7 + line) % 3))
        .collect();
    let total = money(lines.iter().map(|((.., price), quantity)| price * quantity).sum());
    let items = lines.iter().map(|((sku, name, price), quantity)| {
        format!(
            r#"{{"sku":"{sku}","name":"{name}","quantity":{quantity},"price":{}}}"#,
            money(*price)
        )
    });
    let body = format!(
        r#"{{"orderId":{id},"total":{total},"currency":"EUR","customer":{{"id":"c-{:05}","country":"{}"}},"express":{},"coupon":null,"items":[{}]}}"#,
        scatter(id + 1) % 90_000,
        ["DE", "FR", "NL", "SE", "PT"][(scatter(id + 2) % 5) as usize],
        id.is_multiple_of(7),
        items.collect::<Vec<_>>().join(","),
    );
    Draft::new(key, body)
        .via("shop")
        .property("content_type", "application/json")
        .property("message_id", format!("{:08x}-{id}", scatter(id)))
        .property("correlation_id", format!("order-{id}"))
        .property("app_id", "checkout")
        .timestamp(now() - age)
        .header("__TypeId__", "shop.orders.OrderPlaced")
        .header(
            "traceparent",
            format!("00-{:016x}{:016x}-{:016x}-01", scatter(id), scatter(id + 9), scatter(id + 5))
                .as_str(),
        )
}

/// An order as Spring AMQP republishes it when its consumer gives up.
fn failed_order(id: u64, age: u64) -> Draft {
    let (class, message, place) = match scatter(id + 3) % 100 {
        0..58 => (
            "java.util.concurrent.TimeoutException",
            format!("payment gateway did not answer within {} ms", 3000 + scatter(id) % 900),
            "PaymentClient.charge(PaymentClient.java:88)",
        ),
        58..83 => (
            "shop.stock.OutOfStockException",
            format!("order {id}: only {} left in warehouse {}", scatter(id) % 2, 1 + id % 4),
            "Stock.reserve(Stock.java:41)",
        ),
        83..96 => (
            "java.lang.NullPointerException",
            "Cannot invoke \"Address.postcode()\" because \"shipping\" is null".into(),
            "Invoice.addressee(Invoice.java:112)",
        ),
        _ => (
            "org.postgresql.util.PSQLException",
            format!("duplicate key value violates unique constraint \"invoice_pkey\": (id)=({id})"),
            "InvoiceStore.insert(InvoiceStore.java:57)",
        ),
    };
    let trace = format!(
        "{class}: {message}\n\tat shop.billing.{place}\n\tat shop.billing.OrderListener.onOrder(OrderListener.java:34)\n"
    );
    order("error.order.placed", id, age)
        .header("x-exception-message", message.as_str())
        .header("x-exception-stacktrace", trace.as_str())
        .header("x-original-exchange", "shop")
        .header("x-original-routingKey", "order.placed")
        .header(
            "x-death",
            Value::Array(vec![table(&[
                ("queue", "orders.billing".into()),
                ("reason", "rejected".into()),
                ("count", 2.into()),
                ("exchange", "shop".into()),
                ("routing-keys", Value::Array(vec!["order.placed".into()])),
                ("time", Value::tagged(b'T', &(now() - age).to_be_bytes())),
            ])]),
        )
}

/// A shipping worker that has hung beside one that works, a thumbnailer that chokes, and traffic.
fn keep_running(port: u16) -> ! {
    let (load, app) = (Load::default(), |name| Client::connect(port, "/", name));
    let mut hung = app("invoicer-2");
    hung.consume("invoices", 25, false);
    load.work(app("invoicer-1"), "invoices", 5, 120);
    load.choke(app("thumbnailer"), "thumbnails");
    let (mut checkout, mut id) = (app("checkout"), 60_000);
    load.repeat(200, move || {
        id += 1;
        checkout.publish([order("invoice.due", id, 0)]);
    });
    loop {
        std::thread::park();
    }
}

fn main() {
    let broker = brokers().remove(0);
    if std::env::args().nth(1).is_some_and(|mode| mode == "run") {
        keep_running(broker.port);
    }
    let mut shop = Client::connect(broker.port, "/", "shop");
    shop.declare_exchange("shop", "topic");
    let of_type = |kind: &str| vec![("x-queue-type", Value::from(kind))];
    let dead_letters_to = |queue: &str| {
        vec![("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", queue.into())]
    };
    for (queue, key, settings) in [
        ("orders.billing", "order.placed", dead_letters_to("orders.dlq")),
        ("orders.dlq", "error.#", vec![]),
        ("orders.shipping", "order.paid", vec![("x-single-active-consumer", Value::Bool(true))]),
        ("payments", "payment.*", of_type("quorum")),
        ("audit", "#.paid", of_type("stream")),
        ("emails", "email.*", dead_letters_to("emails.dlq")),
        ("emails.dlq", "none", vec![]),
        ("invoices", "invoice.*", vec![]),
        ("thumbnails", "image.*", vec![("x-max-priority", 5.into())]),
    ] {
        shop.declare(queue, &settings);
        shop.bind(queue, "shop", key);
    }

    shop.publish((0..20_000).map(|n| failed_order(31_000 + n, 3 * 3600 - n / 2)));
    shop.publish((0..1250).map(|n| order("order.placed", 51_000 + n, 1250 - n)));
    shop.publish((0..60).map(|n| order("invoice.due", 59_000 + n, 60 - n)));
    shop.publish((0..340).map(|n| order("order.paid", 50_000 + n, 3400 - n * 10)));
    shop.publish((0..480).map(|n| {
        let body = json!({"paymentId": format!("pay_{:08x}", scatter(n)), "orderId": 50_400 + n, "method": "card", "cents": 500 + scatter(n) % 20_000});
        Draft::new("payment.requested", body.to_string()).via("shop").property("content_type", "application/json").timestamp(now() - 480 + n)
    }));
    shop.publish((0..12).map(|n| {
        let png = [
            &b"\x89PNG\r\n\x1a\n"[..],
            &(0..2000).map(|at| scatter(n * 2000 + at) as u8).collect::<Vec<_>>(),
        ]
        .concat();
        Draft::new("image.resize", png)
            .via("shop")
            .property("content_type", "image/png")
            .priority((n % 5) as u8)
    }));
    shop.publish((0..40).map(|n| {
        let text = format!("Subject: Your order {} is on its way\r\n\r\nHello,\r\n\tit left our warehouse today.\r\n", 50_000 + n);
        Draft::new("email.shipped", text).via("shop").property("content_type", "text/plain").timestamp(now() - 600 + n)
    }));
    for _ in 0..15 {
        shop.get("emails", false);
    }
    shop.nack_all(false);

    // The list's counts come from statistics, which take a few seconds to start.
    eventually("the broker has statistics", || {
        let queues = broker.api("GET", &["queues", "/"], &serde_json::Value::Null);
        let is_counted = |queue: &serde_json::Value| queue["messages"].as_u64() > Some(0);
        queues.as_array()?.iter().all(is_counted).then_some(())
    });
    shop.close();
}
