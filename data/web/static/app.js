// Keeps a page live, and sends its forms without leaving it. Every page works without this.
"use strict";

const $ = (id) => document.getElementById(id);
const main = $("main");
const inChat = !!$("composer");

// Changing the page in place

// What the server sends does not know what is unfolded, ticked or typed.
const OWN = new Set(["open", "data-held", "data-sending"]);

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.matches("[data-held], [data-sending], #composer")) return;
  for (const { name } of [...old.attributes])
    if (!OWN.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  const named = new Map([...old.children].map((node) => [node.id, node]));
  let at = old.firstChild;
  const drop = () => {
    const node = at;
    at = at.nextSibling;
    if (!holds(node)) node.remove();
  };
  for (const node of wanted) {
    while (at?.id && !ids.has(at.id)) drop();
    let match = node.id ? named.get(node.id) : !at?.id && at?.nodeName === node.nodeName && at;
    // Moving a node would take its focus away, so what stands before it goes instead.
    if (match && node.id) while (at && at !== match && !(at.id && ids.has(at.id))) drop();
    if (match && match === at) at = at.nextSibling;
    else old.insertBefore(match || node, at);
    if (match) morph(match, node);
  }
  while (at) drop();
}

// A form that someone has typed in stays, even once its question is closed.
const holds = (node) => node.matches?.("[data-held]") || node.querySelector?.("[data-held]");

document.addEventListener("input", ({ target }) => {
  if (target.form && target.form.id !== "composer") target.form.dataset.held = "";
});

const atEnd = () => document.documentElement.scrollHeight - scrollY - innerHeight < 80;
const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

function show(page, follow = inChat && (atEnd() || !$("end"))) {
  const focused = document.activeElement;
  const near = focused.closest(".ask") || main;
  morph(main, page.getElementById("main"));
  if (!focused.isConnected) (near.isConnected ? near : main).focus({ preventScroll: true });
  document.title = page.title;
  count(seen().inbox);
  if (follow && $("end")) toEnd();
  plan();
}

function count(number) {
  if (number === undefined) return;
  Object.assign($("count"), { textContent: number, hidden: !number });
  document.title = (number ? `(${number}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}

// Fetching. One request at a time, so that an old page never overwrites a newer one.

let queue = Promise.resolve();
let pulse, timer, fetched = Date.now(), rest = 300;
const inTurn = (work) => (queue = queue.then(work, work));
const seen = () => JSON.parse(main.dataset.pulse);

async function load(url, options = {}) {
  const csrf = document.querySelector("[name=csrf]").value;
  const response = await fetch(url, { ...options, headers: { "X-CSRF-Token": csrf } });
  $("signed-out").hidden = response.status !== 401;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { ok: response.ok && !!page.getElementById("main"), page };
}

function plan() {
  clearTimeout(timer);
  const { follows, every } = main.dataset;
  const stale = pulse && follows.split(" ").some((part) => pulse[part] !== seen()[part]);
  if (document.hidden || !(stale || +every)) return;
  timer = setTimeout(refresh, fetched + Math.max(rest, stale ? 0 : every * 1000) - Date.now());
}

function refresh() {
  inTurn(async () => {
    const known = pulse, began = Date.now();
    const { ok, page } = await load(main.dataset.refresh).catch(() => ({}));
    fetched = Date.now();
    rest = ok ? Math.min(300 + 5 * (fetched - began), 10000) : 2000; // a slow server is asked less
    if (ok && pulse === known) pulse = null; // the page is at least as new as this
    if (ok) show(page);
    else plan();
  });
}

// Sending

const random = () => crypto.getRandomValues(new Uint32Array(2)).join("");
let once = random(); // kept after a failure, so that sending again starts nothing twice

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || new URL(form.action).pathname !== location.pathname) return;
  event.preventDefault();
  if ("sending" in form.dataset) return;
  form.dataset.sending = "";
  const body = new FormData(form, event.submitter);
  inTurn(() => send(form, body));
});

async function send(form, body) {
  body.set("once", once);
  const { ok, page } = await load(main.dataset.refresh, { method: "POST", body }).catch(() => ({}));
  delete form.dataset.sending;
  $("unsent").hidden = !!ok || !$("signed-out").hidden;
  $("unsent").lastChild.textContent =
    page?.getElementById("problem")?.textContent ?? $("unsent").dataset.text;
  if (!ok) return;
  once = random();
  delete form.dataset.held;
  if (form.id === "composer") {
    $("text").value = $("text").value.replace(body.get("text"), "");
    if (body.getAll($("files").name).includes($("files").files[0])) {
      $("files").value = $("chosen").textContent = ""; // else they were chosen meanwhile
    }
  }
  const toast = page.getElementById("notice").firstElementChild;
  $("notice").replaceChildren(...(toast ? [toast] : []));
  if (toast && "fades" in toast.dataset) setTimeout(() => toast.remove(), 5000);
  show(page, inChat && (body.has("text") || atEnd()));
  form.querySelector("[aria-invalid]")?.focus();
}

document.addEventListener("click", (event) => {
  // The second half of a double click could land on a question that has only just appeared.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  if (event.target.closest("[data-dismiss]")) {
    event.preventDefault();
    $("notice").replaceChildren();
  }
});

if (inChat) {
  const text = $("text");
  text.setSelectionRange(text.value.length, text.value.length);
  text.addEventListener("keydown", (event) => {
    // 229 is the Enter that ends a word in an input method, in Safari.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    if (text.value.trim() || $("files").value) text.form.requestSubmit();
  });
  $("files").addEventListener("change", () => {
    $("chosen").textContent = [...$("files").files].map((file) => file.name).join(", ");
  });
  if ($("end") && !location.hash.startsWith("#m-")) toEnd();
  if (matchMedia("(hover: hover)").matches) text.focus({ preventScroll: true }); // no phone keyboard
}

// Listening. A browser allows six connections to a host, so the tab that was last looked at
// holds the one stream, and passes on what it hears.

const tabs = new BroadcastChannel("nodbot");
let source, since, takeOver, complain;

function hear(news) {
  clearTimeout(complain);
  $("offline").hidden = true;
  pulse = news;
  count(news.inbox);
  plan();
}

function lead() {
  standDown();
  since = Date.now() + Math.random();
  tabs.postMessage({ since });
  source = new EventSource("/events");
  source.onmessage = ({ data }) => {
    expect(40000);
    tabs.postMessage({ since, news: JSON.parse(data) });
    hear(JSON.parse(data));
  };
  source.onerror = () => {
    clearTimeout(complain);
    complain = setTimeout(() => ($("offline").hidden = !$("signed-out").hidden), 800);
    if (source.readyState !== EventSource.CLOSED) return;
    if (main.dataset.refresh) refresh(); // a refusal, and the page will say which
    expect(5000);
  };
}

function standDown() {
  source?.close();
  source = null;
  expect(40000);
}

// The server speaks at least every 15 seconds. After a longer silence, this tab tries.
function expect(within) {
  clearTimeout(takeOver);
  takeOver = setTimeout(lead, within + Math.random() * 300);
}

tabs.onmessage = ({ data }) => {
  if (data.news) hear(data.news);
  if (data.gone) return source || expect(document.hidden ? 600 : 0);
  if (!source || data.since > since) standDown();
};

addEventListener("pageshow", lead);
addEventListener("pagehide", () => {
  if (source) tabs.postMessage({ gone: true });
  standDown();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !source) lead();
  plan();
});
plan();
