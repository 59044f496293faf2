// A restless visitor of the chat page, and a witness of what the page shows. Both run in the page itself, so that one
// action can follow another before the first is stored.

/** Defines `window.visitor`, whose actions take a number that picks their target, and tell if there was one. */
export function installVisitor() {
  const pick = (selector, number) => {
    const all = document.querySelectorAll(selector);
    return all[number % all.length];
  };
  const click = (selector) => (number) => {
    const target = pick(selector, number);
    target?.click();
    return !!target;
  };
  async function submit(field, text) {
    field.value = text;
    field.dispatchEvent(new Event("input"));
    await Promise.resolve();
    field.form.requestSubmit();
    return true;
  }
  /** The log is in sessionStorage, which is written at once and outlasts a reload. */
  const note = (...fact) => sessionStorage.setItem(JSON.stringify(["fact", ...fact]), "");
  const idOf = (link) => link.hash.slice(1);

  window.confirm = () => true;
  // Once the model has loaded, its replies go on only as far as the action "wait" lets them.
  window.gate.isShut = () => !!document.querySelector(".current.on");
  window.visitor = {
    send: (_, text) => !document.querySelector("#stop") && submit(document.querySelector("#message"), text),
    async edit(number, text) {
      if (!click("[aria-label=Edit]")(number)) return false;
      await Promise.resolve();
      return submit(pick(".editor textarea", 0), text);
    },
    regenerate: click("[aria-label=Regenerate]"),
    page: click(".pager [aria-disabled=false]"),
    stop: click("#stop"),
    startNew: click("#new-chat"),
    // The newest chats are the likeliest to be open in the other tab too.
    open: (number) => click("#conversations a")(number % 2),
    delete(number) {
      const link = pick("#conversations a", number % 3);
      if (link) note("deleting", idOf(link));
      link?.nextElementSibling.click();
      return !!link;
    },
    wait: (number) => (window.gate.pass(1 + (number % 24)), true),
  };

  let listed = [];
  new MutationObserver(() => {
    const chat = location.hash.slice(1);
    for (const message of document.querySelectorAll(".message:not(.writing, :has(.unstored, .editor))")) {
      const text = message.querySelector(":scope > p, .content").textContent;
      const question = message.previousElementSibling?.querySelector(":scope > p")?.textContent;
      if (message.matches(".user")) note("sent", chat, text);
      else if (text && question) note("answered", chat, question, text);
    }
    const ids = Array.from(document.querySelectorAll("#conversations a"), idOf);
    for (const id of listed) if (!ids.includes(id)) note("gone", id);
    for (const id of ids) if (JSON.stringify(["fact", "gone", id]) in sessionStorage) note("back", id);
    listed = ids;
  }).observe(document, { subtree: true, childList: true, characterData: true, attributes: true });
}

/** What the witnesses in these tabs have seen: for each kind of fact, the lists of its particulars. */
export async function factsIn(tabs) {
  const keys = await Promise.all(tabs.map((tab) => tab.evaluate(() => Object.keys(sessionStorage))));
  const facts = { sent: [], answered: [], deleting: [], gone: [], back: [] };
  for (const key of new Set(keys.flat())) {
    if (!key.startsWith('["fact"')) continue;
    const [, kind, ...particulars] = JSON.parse(key);
    facts[kind].push(particulars);
  }
  return facts;
}
