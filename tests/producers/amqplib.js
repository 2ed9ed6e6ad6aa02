// Publishes one order under each of Node's compressions. Usage: amqplib.js URL
const zlib = require("zlib");

(async () => {
  const connection = await require("amqplib").connect(process.argv[2]);
  const channel = await connection.createConfirmChannel();
  const body = Buffer.from(JSON.stringify({ orderId: 48213, note: "gift wrap, ".repeat(9) }));
  const headers = { small: 5, large: 2 ** 40, ratio: 1.5, raw: Buffer.from([255, 0]), none: null };
  channel.sendToQueue("orders", body, { headers, timestamp: 1700000000123 });
  channel.sendToQueue("orders", zlib.gzipSync(body), { contentEncoding: "gzip" });
  channel.sendToQueue("orders", zlib.deflateSync(body), { contentEncoding: "deflate" });
  channel.sendToQueue("orders", zlib.deflateRawSync(body), { contentEncoding: "deflate" });
  channel.sendToQueue("orders", zlib.brotliCompressSync(body), { contentEncoding: "br" });
  channel.sendToQueue("orders", zlib.brotliCompressSync(body));
  await channel.waitForConfirms();
  await connection.close();
})();
