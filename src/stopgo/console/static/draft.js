// Keeps a half-written reason in this tab, across a reload or a new sign-in, until it is recorded.

const reason = document.querySelector("textarea[name=why]");
const key = `reason ${location.pathname}`;
const tidy = (text) => text.replace(/\s+/g, " ").trim();
const draft = sessionStorage.getItem(key) ?? "";
const recorded = [...document.querySelectorAll(".vote blockquote")].map((quote) => tidy(quote.textContent));

if (recorded.includes(tidy(draft))) sessionStorage.removeItem(key);
else if (reason) reason.value ||= draft;
reason?.addEventListener("input", () => sessionStorage.setItem(key, reason.value));
