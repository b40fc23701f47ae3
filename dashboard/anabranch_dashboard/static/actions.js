// Buttons that change something through the API, and the message that offers to undo it.
"use strict";

class Actions {
  constructor(api, changed) {
    Object.assign(this, { api, changed, toast: document.getElementById("toast") });
    this.toast.querySelector("[data-close]").addEventListener("click", () => (this.toast.hidden = true));
  }

  // It lies over the page, so it is seen wherever the page is scrolled to. An error stays until it is closed.
  say(words, { failed = false, undo = null } = {}) {
    const button = this.toast.querySelector("[data-undoes]");
    this.toast.querySelector("span").textContent = words;
    this.toast.classList.toggle("failed", failed);
    this.toast.hidden = false;
    button.hidden = !undo;
    button.onclick = async () => {
      button.hidden = true;
      if (await this.call(...undo)) this.say("Undone.");
    };
    clearTimeout(this.timer);
    if (!failed) this.timer = setTimeout(() => (this.toast.hidden = true), undo ? 30_000 : 8_000);
  }

  // The answer's body, or null if it was refused.
  async call(request, body) {
    const [method, path] = request.split(" ");
    const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
    const reply = await fetch(`${this.api}/${path}`, { method, ...content }).catch(() => null);
    const answer = (await reply?.json().catch(() => null)) ?? {};
    if (reply?.ok) {
      this.changed();
      return answer;
    }
    if (reply?.status === 401) Anabranch.signedOut();
    const cause = reply?.status === 401 ? "You are signed out, so nothing was changed." : answer.detail;
    this.say(cause ?? "The service did not answer. Try again.", { failed: true });
    return null;
  }

  async press(button) {
    const { request, body, done, undo } = button.dataset;
    if (this.busy) return;
    this.busy = true;
    const typed = button.form && Object.fromEntries(new FormData(button.form));
    const answer = await this.call(request, body && { ...JSON.parse(body), ...typed });
    this.busy = false;
    if (!answer) return;
    button.closest("[popover]")?.hidePopover();
    const [back, content] = JSON.parse(undo ?? "[]");
    this.say(done, { undo: back && [back.replace("{id}", answer.id), content] });
  }
}
