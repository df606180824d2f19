// Tencent's own client, doing what the bot does. It prints one JSON line for each thing it saw.
const { WSClient } = require("@wecom/aibot-node-sdk");

const [wsUrl, botId, secret] = process.argv.slice(2);
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const client = new WSClient({ wsUrl, botId, secret, logger, heartbeatInterval: 200 });
const saw = (what, value = true) => console.log(JSON.stringify({ [what]: value }));
const markdown = (content) => ({ msgtype: "markdown", markdown: { content } });
const card = (text) => ({
  card_type: "button_interaction",
  task_id: "task-1",
  main_title: { title: "Ship it?" },
  button_list: [{ text, key: "yes" }],
});

client.on("authenticated", () => saw("subscribed"));
client.on("error", (error) => saw("error", error.message));
client.on("event.disconnected_event", () => saw("evicted"));
client.on("message.text", async (frame) => {
  const { chatid, from, text } = frame.body;
  await client.reply(frame, markdown(`${from.userid} said ${text.content}`));
  await client.sendMessage(chatid, markdown("A push"));
  await client.sendMessage(chatid, { msgtype: "template_card", template_card: card("Yes") });
  await client
    .sendMessage(chatid, { msgtype: "text", text: { content: "plain" } })
    .catch((ack) => saw("refused", ack.errcode));
});
client.on("event.template_card_event", async (frame) => {
  await client.updateTemplateCard(frame, card("Done"));
  saw("clicked", frame.body.event.template_card_event.event_key);
});
client.on("message.file", async ({ body }) => {
  const { buffer, filename } = await client.downloadFile(body.file.url, body.file.aeskey);
  const { media_id } = await client.uploadMedia(buffer, { type: "file", filename });
  await client.sendMediaMessage(body.from.userid, "file", media_id);
});
client.connect();
